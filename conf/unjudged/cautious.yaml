name: cautious
