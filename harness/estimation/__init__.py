"""What the evidence leaves open: an estimator for each kind of it, and which documents to judge next."""
