name: per_query
