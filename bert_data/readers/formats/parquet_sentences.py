"""A Parquet table whose text has a sentence on each line."""

from bert_data.readers.formats.parquet import ParquetTable


class ParquetTableOfSentences(ParquetTable):
    needs_splitting = False


FORMAT = ParquetTableOfSentences()
