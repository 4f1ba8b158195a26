name: listmle
