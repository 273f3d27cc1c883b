"""How documents become rows: mixing, pairs, packing, the shuffled plan, and masks."""
