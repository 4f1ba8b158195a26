"""The summary as Markdown, HTML, figures and tables. Nothing is measured here."""
