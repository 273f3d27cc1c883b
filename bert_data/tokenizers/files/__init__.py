"""Reading a tokenizer's files, from a folder or from the Hugging Face Hub."""
