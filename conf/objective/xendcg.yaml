name: xendcg
