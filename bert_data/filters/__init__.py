"""Rules that drop or change documents, and holding some out for `eval`."""
