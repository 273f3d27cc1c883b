"""Cleaned text: the documents that stay, written back out with all their fields."""
