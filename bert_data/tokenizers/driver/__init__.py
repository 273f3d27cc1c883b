"""The compiled steps that every family shares: normalize, split into pre-tokens, look them up."""
