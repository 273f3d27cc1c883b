"""A module for each input format, named as in `settings.INPUT_FORMATS`."""
