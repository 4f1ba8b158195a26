name: listnet
