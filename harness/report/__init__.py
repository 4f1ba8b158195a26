"""The summary as Markdown and figures. Nothing is computed here."""
