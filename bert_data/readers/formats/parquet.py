"""A Parquet table with a document in each row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bert_data.config.settings import CorpusSettings
from bert_data.errors import import_extra
from bert_data.readers.chunks import FileRange
from bert_data.readers.decoding import BLOCK_BYTES
from bert_data.readers.documents import Document
from bert_data.readers.formats.columnar import ROWS_AT_ONCE, columns_for, numbered_rows, open_table
from bert_data.readers.formats.rows import RowReader, first_key
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes

# A task holds its row groups in memory, so a file with a larger one is streamed instead. The
# limit on rows is for texts that repeat, whose stored size says little.
_LARGEST_GROUP_BYTES, _LARGEST_GROUP_ROWS = 24 << 20, 100_000


@dataclass(frozen=True)
class RowGroup(FileRange):
    """One row group. Its `start` and `stop` count rows."""

    number: int
    stored_bytes: int

    def lines_before(self) -> int:
        return self.start

    @property
    def size(self) -> int:
        return self.stored_bytes


class ParquetTable(InputFormat):
    unit = "row"

    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        return self._read(RowReader(input_file, self.unit, settings, notes), None)

    def ranges(
        self, input_file: InputFile, settings: CorpusSettings, size: int
    ) -> list[FileRange] | None:
        if not input_file.is_plain_file:
            return None
        groups: list[FileRange] = []
        with open_table(input_file, "Parquet") as file:
            table = _open(file)
            wanted = columns_for(input_file, table.schema_arrow, input_file.own_settings(settings))
            for number, group in enumerate(
                map(table.metadata.row_group, range(table.num_row_groups))
            ):
                columns = map(group.column, range(group.num_columns))
                sizes = (
                    it.total_uncompressed_size
                    for it in columns
                    if first_key(it.path_in_schema, wanted)
                )
                start = groups[-1].stop if groups else 0
                groups.append(
                    RowGroup(input_file, start, start + group.num_rows, number, sum(sizes))
                )
        are_small = (
            it.size <= _LARGEST_GROUP_BYTES and it.stop - it.start <= _LARGEST_GROUP_ROWS
            for it in groups
        )
        return groups if all(are_small) else None

    def documents_in(
        self, part: FileRange, settings: CorpusSettings, notes: ReadingNotes
    ) -> tuple[Iterable[Document], int]:
        assert isinstance(part, RowGroup)
        reader = RowReader(part.input_file, self.unit, settings, notes, part)
        return self._read(reader, [part.number]), part.stop - part.start

    def lines_in(self, part: FileRange) -> int:
        return part.stop - part.start

    def schema(self, input_file: InputFile) -> Any:
        with open_table(input_file, "Parquet") as file:
            return _open(file).schema_arrow

    def _read(self, reader: RowReader, groups: list[int] | None) -> Iterator[Document]:
        with open_table(reader.input_file, "Parquet") as file:
            table = _open(file)
            columns = columns_for(reader.input_file, table.schema_arrow, reader.settings)
            batches = table.iter_batches(ROWS_AT_ONCE, groups, columns, use_threads=False)
            yield from reader.documents(numbered_rows(batches))


def _open(file: Any) -> Any:
    parquet = import_extra("pyarrow.parquet", "parquet")
    return parquet.ParquetFile(
        file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
    )


FORMAT = ParquetTable()
