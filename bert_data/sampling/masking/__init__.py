"""Masking: chooses the tokens that a model must predict, and hides them."""
