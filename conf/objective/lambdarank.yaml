name: lambdarank
