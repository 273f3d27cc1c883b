"""Reading a Parquet shard, with pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import import_extra, reading
from bert_data.io import files
from bert_data.sampling.batch import Batch, concatenate
from bert_data.shards.hugging_face import (
    column_names,
    from_hugging_face,
    has_too_many_labels,
    layout_of_columns,
    list_columns,
)
from bert_data.shards.layout import Layout
from bert_data.shards.parquet.writer import CAP_KEY
from bert_data.shards.shard import Parsed, Shard, ShardFault

_TOKENS_AT_ONCE = 1 << 17


def _import_pyarrow() -> tuple[Any, Any]:
    return import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")


class ParquetShard(Shard):
    _footer: Any = None  # cached, so that each look-up fetches only its rows

    @property
    def is_slow_to_seek(self) -> bool:
        return True

    def count(self) -> int:
        return int(self._starts[-1])

    def find_layout(self) -> Layout | None:
        with self._open() as table:
            rows = next(table.iter_batches(1), None)
            if rows is None:
                return None
            first = {
                name: value for name, value in rows.to_pylist()[0].items() if value is not None
            }
            length = len(first.get("input_ids", []))
            cap = int((rows.schema.metadata or {}).get(CAP_KEY, length))
        return layout_of_columns(first, length, cap, self.path)

    def blocks(self, layout: Layout) -> Iterator[Parsed]:
        done = 0
        with self._open() as table:
            size = max(1, _TOKENS_AT_ONCE // layout.max_seq_length)
            for rows in table.iter_batches(size, use_threads=False):
                numbers = np.arange(done, done := done + len(rows))
                yield Parsed(self._to_batch(rows, numbers, layout), numbers, [])

    def take(self, numbers: Array, layout: Layout) -> Batch:
        groups = np.searchsorted(self._starts, numbers, side="right") - 1
        parts = []
        with self._open() as table:
            for group in np.unique(groups):
                wanted = numbers[groups == group]
                rows = table.read_row_group(group, use_threads=False).take(
                    wanted - self._starts[group]
                )
                parts.append(self._to_batch(rows.combine_chunks().to_batches()[0], wanted, layout))
        return concatenate(parts)

    @cached_property
    def _starts(self) -> Array:
        with self._open() as table:
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            return np.cumsum([0, *(group.num_rows for group in groups)])

    @contextmanager
    def _open(self) -> Iterator[Any]:
        arrow, parquet = _import_pyarrow()
        with reading(self.path), files.open_binary(self.path, seeks=True) as file:
            try:
                table = parquet.ParquetFile(
                    file, metadata=self._footer, page_checksum_verification=True, pre_buffer=False
                )
                self._footer = table.metadata
                yield table
            except (arrow.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
                cause = f"it is not a valid Parquet shard ({' '.join(str(error).split())})"
                raise ShardFault(self.path, None, cause) from error

    def _to_batch(self, rows: Any, numbers: Array, layout: Layout) -> Batch:
        def refuse(is_faulty: Array, cause: str) -> None:
            if is_faulty.any():
                raise ShardFault(self.path, int(numbers[is_faulty.argmax()]), cause)

        def integers(values: Any) -> Array:
            return values.to_numpy(zero_copy_only=False).astype(np.int64, casting="same_kind")

        length, cap = layout.max_seq_length, layout.max_predictions_per_seq
        columns = {}
        for name in list_columns(layout):
            if not hasattr(rows[name], "value_lengths"):
                raise TypeError(f"{name} is not a list")
            lengths = rows[name].value_lengths().to_numpy(zero_copy_only=False)
            refuse(lengths != length, f"its {name} does not have {length} values")
            columns[name] = integers(rows[name].flatten()).reshape(-1, length)
        refuse(has_too_many_labels(columns, layout), f"it has over {cap} labels")
        columns |= {name: integers(rows[name]) for name in column_names(layout, "instance")}
        return from_hugging_face(columns, layout)
