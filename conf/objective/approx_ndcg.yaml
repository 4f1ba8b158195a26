name: approx_ndcg
