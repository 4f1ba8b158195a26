"""Files or the simulator become one validated, immutable `Dataset`."""
