name: softrank
