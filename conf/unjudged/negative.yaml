name: negative
