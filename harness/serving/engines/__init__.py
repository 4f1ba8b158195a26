"""One file an engine: each writes a `Formula` by that engine's rules, and reads its own file back by them."""
