"""A module for each command, and the runner that they share."""
