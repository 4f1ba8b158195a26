name: exclude
