name: yeti
