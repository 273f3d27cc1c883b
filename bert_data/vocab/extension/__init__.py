"""Adding the tokens that a corpus needs to a pretrained vocabulary, whose ids all stay."""
