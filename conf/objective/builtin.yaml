name: builtin
