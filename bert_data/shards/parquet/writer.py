"""Batches to the bytes of a Parquet file: a row group for each, with one data page for each column.

pyarrow's writer spends most of its time on the levels that say where each list ends. Our lists all
have one length, so those are constants, and a page is little more than an array's own bytes.
Ids are stored as indices in a dictionary, since compressing is far quicker at 16 bits each.

The numbers that key each structure are the field ids of `parquet.thrift`.
"""

import math
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.io.files import NewFile
from bert_data.sampling.batch import POSITIONS, TRUE_IDS, WEIGHTS, Batch
from bert_data.sampling.batch_kernels import Predictions
from bert_data.shards.hugging_face import (
    LABELS,
    NOT_PREDICTED,
    column_names,
    list_columns,
    to_hugging_face,
)
from bert_data.shards.layout import FEATURES, Layout
from bert_data.shards.parquet.kernels import RUN_BYTES, build_dictionary, encode_labels
from bert_data.shards.parquet.thrift import Long, Struct, struct, varint

# The labels say which positions are predicted, but not how many might have been.
CAP_KEY = b"bert_data.max_predictions_per_seq"

_MAGIC = b"PAR1"
_INT32, _LIST, _ZSTD = 1, 3, 6
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _DICTIONARY, _RLE = 0, 2, 3
_OPTIONAL, _REPEATED = 1, 2
_INDEX_BITS, _LARGEST_INDEX = 16, 0xFFFF
_HOLDS = {feature.name: feature.holds for feature in FEATURES}


class _Column(NamedTuple):
    """A column of one row group, encoded."""

    name: str
    shape: tuple[int, ...]
    content: list[Any]  # its data page, after the levels
    dictionary: Array | None = None


class _Compressors:
    def __init__(self) -> None:
        settings = zstd.CompressionParameter
        self.for_values = zstd.ZstdCompressor(1)
        # Indices seldom repeat, so looking less hard halves the time and adds 2% to their size.
        options: dict[int, int] = {
            settings.compression_level: 1,
            settings.min_match: 7,
            settings.hash_log: 8,
        }
        self.for_indices = zstd.ZstdCompressor(options=options)


def write_table(file: NewFile, batches: Iterable[Batch], layout: Layout) -> None:
    compressors = _Compressors()
    file.write(_MAGIC)
    groups, rows = [], 0
    for batch in batches:
        columns = list(_encode_columns(batch, layout))
        chunks = [_write_column(file, column, compressors) for column in columns]
        size = sum(4 * math.prod(column.shape) for column in columns)
        groups.append(struct({1: chunks, 2: Long(size), 3: Long(len(batch["input_ids"]))}))
        rows += len(batch["input_ids"])
    cap = struct({1: CAP_KEY, 2: b"%d" % layout.max_predictions_per_seq})
    footer = struct({1: 1, 2: _schema(layout), 3: Long(rows), 4: groups, 5: [cap], 6: b"bert-data"})
    file.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _schema(layout: Layout) -> list[Struct]:
    """Its tree, depth first. All may be null, as in any table that pyarrow writes."""
    lists, numbers = list_columns(layout), column_names(layout, "instance")
    elements = [struct({4: b"schema", 5: len(lists) + len(numbers)})]
    for name in lists:
        elements += [
            struct({3: _OPTIONAL, 4: name.encode(), 5: 1, 6: _LIST}),
            struct({3: _REPEATED, 4: b"list", 5: 1}),
            struct({1: _INT32, 3: _OPTIONAL, 4: b"element"}),
        ]
    return elements + [struct({1: _INT32, 3: _OPTIONAL, 4: name.encode()}) for name in numbers]


def _encode_columns(batch: Batch, layout: Layout) -> Iterator[_Column]:
    """The columns of `to_hugging_face`."""
    for column, name in column_names(layout, "token").items():
        encode = {"ids": _encode_ids, "flags": _encode_flags, "positions": _plain}[_HOLDS[name]]
        yield encode(column, batch[name])
    if layout.max_predictions_per_seq:
        yield _encode_labels(batch, layout)
    for column, name in column_names(layout, "instance").items():
        yield _plain(column, batch[name][:, 0])


def _plain(name: str, values: Array) -> _Column:
    return _Column(name, values.shape, [values])


def _encode_ids(name: str, ids: Array) -> _Column:
    distinct, indices = _by_dictionary(ids)
    if len(distinct) > _LARGEST_INDEX:
        return _plain(name, ids)
    return _Column(name, ids.shape, _bit_packed(indices, ids.size, _INDEX_BITS), distinct)


def _encode_flags(name: str, flags: Array) -> _Column:
    bits = np.packbits(flags.astype(np.uint8), bitorder="little")
    return _Column(name, flags.shape, _bit_packed(bits, flags.size, 1), np.array([0, 1], "<i4"))


def _bit_packed(indices: Array, count: int, width: int) -> list[Any]:
    """A page's content, for indices of this many bits: one run, of whole groups of eight."""
    groups = -(-count // 8)
    padding = bytes(groups * width - indices.nbytes)
    return [bytes([width]), varint(groups << 1 | 1), indices, padding]


def _encode_labels(batch: Batch, layout: Layout) -> _Column:
    rows, length = shape = batch["input_ids"].shape
    distinct, indices = _by_dictionary(batch[TRUE_IDS])
    if len(distinct) > _LARGEST_INDEX:
        return _plain(LABELS, to_hugging_face(batch, layout)[LABELS])
    runs = np.empty(RUN_BYTES * (2 * indices.size + rows), np.uint8)
    predictions = Predictions(batch[POSITIONS], indices, batch[WEIGHTS])
    size = encode_labels(predictions, length, len(distinct), runs)
    dictionary = np.append(distinct, np.int32(NOT_PREDICTED))
    return _Column(LABELS, shape, [bytes([_INDEX_BITS]), runs[:size]], dictionary)


def _by_dictionary(ids: Array) -> tuple[Array, Array]:
    """The distinct ids of a batch, and the lowest 16 bits of each id's index among them."""
    if ids.min() < 0:
        raise ValueError("an id is negative")
    places, distinct = np.zeros((2, ids.max() + 1), np.int32)
    indices = np.empty(ids.shape, np.uint16)
    return distinct[: build_dictionary(ids.ravel(), places, distinct, indices.ravel())], indices


def _write_column(file: NewFile, column: _Column, compressors: _Compressors) -> Struct:
    """Write a column of one row group, and return its entry for the footer."""
    name, count = column.name.encode(), math.prod(column.shape)
    path = [name, b"list", b"element"] if len(column.shape) > 1 else [name]
    start = Long(file.size)
    size, encoding, optional, zstd = 0, _PLAIN, {}, compressors.for_values
    if column.dictionary is not None:
        encoding, optional, zstd = _DICTIONARY, {11: start}, compressors.for_indices
        header = {7: struct({1: len(column.dictionary), 2: encoding})}
        size += _write_page(file, _DICTIONARY_PAGE, header, column.dictionary.tobytes(), zstd)
    first_data_page = Long(file.size)
    header = {5: struct({1: count, 2: encoding, 3: _RLE, 4: _RLE})}
    page = b"".join([_levels(column.shape), *column.content])
    size += _write_page(file, _DATA_PAGE, header, page, zstd)

    fields = {1: _INT32, 2: [encoding, _RLE], 3: path, 4: _ZSTD}
    sizes = {5: Long(count), 6: Long(size), 7: Long(file.size - start), 9: first_data_page}
    return struct({2: start, 3: struct(fields | sizes | optional)})


def _write_page(file: NewFile, kind: int, fields: dict[int, Struct], page: bytes, zstd: Any) -> int:
    """Write a page with its header, and return the size that they have uncompressed."""
    stored = zstd.compress(page, zstd.FLUSH_FRAME)
    checksum = int.from_bytes(zlib.crc32(stored).to_bytes(4), signed=True)
    header = struct({1: kind, 2: len(page), 3: len(stored), 4: checksum, **fields})
    file.write(header + stored)
    return len(header) + len(page)


@lru_cache(maxsize=8)
def _levels(shape: tuple[int, ...]) -> bytes:
    """Say that a list starts with each row's first value, and that nothing is null."""

    def run(level: int, count: int) -> bytes:
        return varint(count << 1) + bytes([level])

    levels = [run(1, shape[0])]
    if len(shape) > 1:
        levels = [(run(0, 1) + run(1, shape[1] - 1)) * shape[0], run(3, math.prod(shape))]
    return b"".join(len(each).to_bytes(4, "little") + each for each in levels)
