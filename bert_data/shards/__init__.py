"""Writes batches to shard files, and reads them back. Each format is a module here."""
