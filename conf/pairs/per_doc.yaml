name: per_doc
