"""Parquet shards, with the columns that Hugging Face's models take as arguments."""

import glob

from bert_data.io import files
from bert_data.shards.layout import Layout
from bert_data.shards.parquet.reader import ParquetShard
from bert_data.shards.parquet.writer import write_table
from bert_data.shards.shard_format import ShardContent, ShardFormat

# In a row group. More would be written a little faster, but a look-up reads a whole group.
_TOKENS_IN_A_GROUP = 1 << 18


class ParquetFormat(ShardFormat):
    relative_size = 0.45

    def write(self, file: files.NewFile, content: ShardContent, layout: Layout) -> None:
        batches = (it for builder in content.builders for it in builder.batches(_TOKENS_IN_A_GROUP))
        write_table(file, batches, layout)

    def open(self, path: str) -> ParquetShard:
        return ParquetShard(path)

    def how_to_load(self, folder: str, layout: Layout) -> tuple[str, str]:
        pattern = files.join(glob.escape(folder), "train-*.parquet")
        return "load with", f"datasets.load_dataset('parquet', data_files={pattern!r})"


FORMAT = ParquetFormat()
