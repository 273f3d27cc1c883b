"""Byte-level BPE: the tokenizers of GPT-2, RoBERTa and CLIP."""
