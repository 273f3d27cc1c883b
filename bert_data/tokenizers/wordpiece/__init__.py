"""BERT's tokenizer: the Basic tokenizer, then WordPiece."""
