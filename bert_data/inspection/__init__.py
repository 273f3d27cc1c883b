"""Looking at finished output: instances, statistics, validation and HTML views."""
