"""What the judgments leave open: grades for unjudged documents, and which of them to judge next."""
