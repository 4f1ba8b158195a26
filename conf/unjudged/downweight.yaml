name: downweight
