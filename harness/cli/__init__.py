"""The commands, their Hydra edge and their terminal output. Only this layer prints."""
