"""A table whose fields are separated by tabs, unless its header shows otherwise."""

from bert_data.readers.formats.csv import DelimitedTable

FORMAT = DelimitedTable("\t,;|")
