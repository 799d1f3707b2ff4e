"""Steps add a few nodes to a `Builder`, and give their last value. Each module lists its own in `STEPS`."""
