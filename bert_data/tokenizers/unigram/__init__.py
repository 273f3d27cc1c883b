"""Unigram with Metaspace: the tokenizers of XLM-R, ALBERT and T5."""
