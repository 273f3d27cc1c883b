"""From what the user typed to the files to read, each with its format."""
