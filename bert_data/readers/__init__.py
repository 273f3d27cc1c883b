"""Files to documents of sentences."""
