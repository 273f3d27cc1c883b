"""The token store: writing it, opening it, and choosing documents from it."""
