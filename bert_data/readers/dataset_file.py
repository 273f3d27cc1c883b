"""`DatasetFile`: a `datasets.Dataset`, read in this process as an Arrow file would be."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xxhash

from bert_data.cancellation import stop_if_abandoned
from bert_data.errors import import_extra
from bert_data.io.dataset_inputs import DatasetInput
from bert_data.readers.input_files import InputFile

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class DatasetFile(InputFile):
    dataset: Any = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, input: DatasetInput) -> Self:
        dataset = input.dataset
        # Its size only guides the work. After `select` or `filter`, the table has more rows.
        size = dataset.data.nbytes * len(dataset) // max(1, dataset.data.num_rows)
        key = str(id(dataset))  # Two Datasets may have one name.
        rows = dataset.with_format("arrow")
        return cls(str(input), size, member=key, location=f"{input} {key}", dataset=rows)

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", "arrow")  # --input-format is for the files beside it.

    @property
    def is_local_file(self) -> bool:
        return False

    @property
    def is_only_here(self) -> bool:
        return True

    @property
    def schema(self) -> Any:
        return self.dataset.data.schema

    def tables(self) -> Iterator[Any]:
        """Its rows in their order, a few at a time."""
        return self.dataset.iter(_ROWS_AT_ONCE)

    def _version(self) -> str:
        """A hash of its rows. The library's own fingerprint is of the steps that made them."""
        ipc = import_extra("pyarrow.ipc", "parquet")
        sink = _HashingSink()
        with ipc.new_stream(sink, self.schema.remove_metadata()) as writer:
            for table in self.tables():
                stop_if_abandoned()
                # A copy, since a slice is written with some bytes of its neighbours.
                writer.write_table(table.combine_chunks().take(np.arange(len(table))))
        return sink.digest.hexdigest()


class _HashingSink(io.RawIOBase):
    def __init__(self) -> None:
        self.digest = xxhash.xxh3_64()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return len(data)
