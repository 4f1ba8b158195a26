name: rankmse
