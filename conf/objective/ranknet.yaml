name: ranknet
