name: hard
