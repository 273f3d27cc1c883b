"""Word counts to a vocabulary."""
