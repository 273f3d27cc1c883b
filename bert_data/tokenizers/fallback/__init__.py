"""Encoding with the `tokenizers` library, for the pipelines that no kernel reproduces."""
