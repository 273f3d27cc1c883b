"""An Arrow table with a document in each row: a stream, as `datasets` saves one, or a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError, import_extra
from bert_data.readers.dataset_file import DatasetFile
from bert_data.readers.documents import Document
from bert_data.readers.formats.columnar import columns_for, numbered_rows, open_table
from bert_data.readers.formats.rows import RowReader
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes

_FILE_MAGIC = b"ARROW1"


class ArrowTable(InputFormat):
    unit = "row"

    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        with _open_batches(input_file) as (schema, batches):
            columns = columns_for(input_file, schema, settings)
            rows = numbered_rows(batch.select(columns) for batch in batches)
            yield from RowReader(input_file, self.unit, settings, notes).documents(rows)

    def schema(self, input_file: InputFile) -> Any:
        with _open_batches(input_file, is_read_whole=False) as (schema, _):
            return schema


@contextmanager
def _open_batches(
    input_file: InputFile, is_read_whole: bool = True
) -> Iterator[tuple[Any, Iterator[Any]]]:
    """A table's schema, and its rows in batches."""
    if isinstance(input_file, DatasetFile):
        yield input_file.schema, input_file.tables()
        return
    ipc = import_extra("pyarrow.ipc", "parquet")
    with open_table(input_file, "Arrow") as file:
        is_stream = file.read(len(_FILE_MAGIC)) != _FILE_MAGIC
        file.seek(0)
        options = ipc.IpcReadOptions(use_threads=False)
        table = (ipc.open_stream if is_stream else ipc.open_file)(file, options=options)
        batches = table if is_stream else map(table.get_batch, range(table.num_record_batches))
        yield table.schema, batches
        if is_read_whole and is_stream and file.read(1):
            raise BertDataError(
                f"{input_file}: goes on after the end of its Arrow stream, as files that were "
                "joined do",
                "name the files that it was made of",
            )


FORMAT = ArrowTable()
