"""Feeding a stream or shards to a model: datasets, `Collator` and `Trainer`."""
