"""Reads any program's TFRecord file, a block at a time and without TensorFlow."""

import gzip
import io
import sys
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import reading
from bert_data.io import files
from bert_data.readers.compression import Streams
from bert_data.sampling.batch import Batch
from bert_data.shards.layout import FLOAT_NAMES, STORED_NAMES, Layout
from bert_data.shards.shard import Parsed, Sections, Shard, ShardFault, faults_at
from bert_data.shards.tfrecord import reader_kernels as kernels
from bert_data.shards.tfrecord.writer import name_table
from bert_data.shards.tfrecord.writer_kernels import FOOTER_BYTES, HEADER_BYTES

_BLOCK_BYTES = 1 << 20
_VALUES_AT_ONCE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b\x08"
# The index has the offset of one record per this many bytes. A look-up reads on from there.
_BYTES_PER_INDEX_ENTRY = 8 << 10

_FRAME_FAULTS = {
    kernels.BAD_LENGTH_CRC: "its length does not match its checksum",
    kernels.TOO_LONG: f"it is over the limit of {kernels.MAX_RECORD_BYTES >> 20} MB",
}
_RECORD_FAULTS = {
    kernels.BAD_DATA_CRC: "its data does not match its checksum",
    kernels.MALFORMED: "it is not a tf.train.Example",
}


class TFRecordShard(Shard):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._indexes: dict[int, _Index] = {}

    @cached_property
    def compression(self) -> str:
        """TensorFlow's name for the compression, or "" for none. It is detected from the bytes."""
        with reading(self.path), files.open_binary(self.path, seeks=True) as file:
            head = file.read(HEADER_BYTES)
        if head.startswith(_GZIP_MAGIC):
            return "GZIP"
        # A record's length may start with the same two bytes, but then it matches its checksum.
        has_zlib_header = head[:1] == b"x" and int.from_bytes(head[:2]) % 31 == 0
        is_record = _find(np.frombuffer(head, np.uint8))[1] != kernels.BAD_LENGTH_CRC
        return "ZLIB" if has_zlib_header and not is_record else ""

    @property
    def is_slow_to_seek(self) -> bool:
        return bool(self.compression)

    def trainer_flags(self, layout: Layout) -> dict[str, Any]:
        return layout.trainer_flags()

    def count(self) -> int:
        return self._sections.records[-1] if self._sections else self._index(0).records

    def find_layout(self) -> Layout | None:
        for records in self._records():
            first = _Records(records.data, records.offsets[:2], records.numbers[:1])
            names = STORED_NAMES
            _, counts, faults = _parse(first, dict.fromkeys(names, 0))
            if faults[0]:
                raise ShardFault(self.path, 0, _RECORD_FAULTS[faults[0]])
            found = {name: n for name, n in zip(names, counts[0].tolist(), strict=True) if n > 0}
            return Layout.of_features(found, self.path)
        return None

    def blocks(self, layout: Layout) -> Iterator[Parsed]:
        # Tiny records under a wide layout must not turn one block into gigabytes.
        most = max(1, _VALUES_AT_ONCE // sum(layout.widths().values()))
        for data, offsets, numbers in self._records():
            for at in range(0, len(numbers), most):
                some = [(self, numbers[at : at + most])]
                yield _to_batch(data, offsets[at : at + most + 1], some, layout)

    def take(self, numbers: Array, layout: Layout) -> Batch:
        return self.take_from([(self, numbers)], layout)

    @classmethod
    def take_from(cls, wanted: Sequence[tuple[Self, Array]], layout: Layout) -> Batch:
        found = [record for shard, numbers in wanted for record in shard._fetch(numbers.tolist())]
        data = np.frombuffer(b"".join(found), np.uint8)
        return _to_batch(data, np.cumsum([0, *map(len, found)]), wanted, layout).valid_batch()

    def _fetch(self, numbers: Sequence[int]) -> Iterator[bytes]:
        """The bytes of some records. Each is found by hopping from the last indexed one."""
        firsts = self._sections.records if self._sections else [0]
        groups: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for number in numbers:
            section = bisect_right(firsts, number) - 1
            starts, _, stride = self._index(section)
            group, hops = divmod(number - firsts[section], stride)
            groups.setdefault((starts.item(group), starts.item(group + 1)), []).append(
                (number, hops)
            )
        for data, members in zip(self._read_ranges(groups), groups.values(), strict=True):
            for number, hops in members:
                start = stop = 0
                for _ in range(hops + 1):
                    length = int.from_bytes(data[stop : stop + 8], "little")
                    start, stop = stop, stop + HEADER_BYTES + length + FOOTER_BYTES
                if stop > len(data):
                    raise ShardFault(self.path, number, "changed since it was opened")
                yield data[start:stop]

    def _read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        if not self.compression:
            return files.read_ranges(self.path, ranges)
        with self._open(seeks=True) as file:
            return [file.read(stop - file.seek(start)) for start, stop in ranges]

    @property
    def _sections(self) -> Sections | None:
        """The sections to index one by one. A local file is quicker to index whole."""
        return self.sections if files.is_url(self.path) else None

    def _index(self, section: int) -> _Index:
        if section in self._indexes:
            return self._indexes[section]
        first = position = count = stride = 0
        stop = None
        if self._sections:
            first, end = self._sections.records[section : section + 2]
            position, stop = self._sections.bytes[section : section + 2]
        starts = []
        for records in self._records(position, stop, first):
            stride = stride or max(1, _BYTES_PER_INDEX_ENTRY // int(records.offsets[1]))
            is_indexed = (records.numbers - first) % stride == 0
            starts.append(position + records.offsets[:-1][is_indexed])
            position += int(records.offsets[-1])
            count += len(records.numbers)
        if self._sections and first + count != end:
            raise ShardFault(self.path, None, "its records are not where the manifest says")
        self._indexes[section] = _Index(np.concatenate([*starts, [position]]), count, stride)
        return self._indexes[section]

    @contextmanager
    def _open(self, seeks: bool = False) -> Iterator[Any]:
        compression = self.compression
        with reading(self.path), ExitStack() as stack:
            file: Any = stack.enter_context(files.open_binary(self.path, seeks))
            try:
                if compression == "ZLIB":
                    file = io.BufferedReader(Streams(file, zlib.decompressobj))
                yield stack.enter_context(gzip.open(file)) if compression == "GZIP" else file
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                cause = f"its {compression.lower()} stream is cut off or damaged ({error})"
                raise ShardFault(self.path, None, cause) from error

    def _records(
        self, start: int = 0, stop: int | None = None, record: int = 0
    ) -> Iterator[_Records]:
        """The records between two offsets, of which the first has the number `record`."""
        rest = b""
        left = sys.maxsize if stop is None else stop - start
        with self._open(seeks=stop is not None) as file:
            if start:
                file.seek(start)
            while block := file.read(min(left, _BLOCK_BYTES)):
                left -= len(block)
                data = np.frombuffer(rest + block, np.uint8)
                offsets, stopped_by = _find(data)
                if count := len(offsets) - 1:
                    yield _Records(data, offsets, np.arange(record, record + count))
                record += count
                if stopped_by != kernels.OUT_OF_DATA:
                    hint = "" if record else ", so this may not be a TFRecord file"
                    raise ShardFault(self.path, record, _FRAME_FAULTS[stopped_by] + hint)
                rest = data[offsets[-1] :].tobytes()
        if rest:
            raise ShardFault(self.path, record, "the file ends in the middle of it")


class _Records(NamedTuple):
    """Whole records: the i-th is `data[offsets[i]:offsets[i + 1]]`."""

    data: Array
    offsets: Array
    numbers: Array  # within the shard


class _Index(NamedTuple):
    starts: Array  # of every `stride`-th record, and then the end of the last
    records: int
    stride: int


def _to_batch(
    data: Array, offsets: Array, wanted: Sequence[tuple[Shard, Array]], layout: Layout
) -> Parsed:
    """Parse whole records into a batch. `wanted` says which records of which shards they are."""
    widths = {layout.stored_name(each): layout.width(each) for each in layout.features()}
    numbers = np.concatenate([numbers for _, numbers in wanted])
    columns, counts, codes = _parse(_Records(data, offsets, numbers), widths)
    batch = dict(zip(layout.widths(), columns, strict=True))
    for name in batch.keys() & FLOAT_NAMES:
        batch[name] = batch[name].astype(np.uint32).view(np.float32)
    is_faulty = (codes != kernels.VALID) | (counts != list(widths.values())).any(axis=1)
    rows = np.flatnonzero(is_faulty)
    faults = faults_at(wanted, rows, [_explain(codes[row], counts[row], widths) for row in rows])
    if faults:
        batch = {name: array[~is_faulty] for name, array in batch.items()}
    return Parsed(batch, numbers[~is_faulty], faults)


def _find(data: Array) -> tuple[Array, int]:
    offsets = np.empty(len(data) // (HEADER_BYTES + FOOTER_BYTES) + 1, np.int64)
    count, stopped_by = kernels.find_records(data, offsets)
    return offsets[: count + 1], stopped_by


def _parse(records: _Records, widths: Mapping[str, int]) -> tuple[list[Array], Array, Array]:
    rows = len(records.numbers)
    bounds = np.cumsum([0, *widths.values()])
    values = np.empty((rows, bounds[-1]), np.int64)
    counts = np.empty((rows, len(widths)), np.int64)
    faults = np.empty(rows, np.int64)
    names = name_table(tuple(widths), FLOAT_NAMES)
    kernels.parse_records(records.data, records.offsets, names, bounds, values, counts, faults)
    return np.split(values, bounds[1:-1], axis=1), counts, faults


def _explain(code: int, counts: Array, widths: Mapping[str, int]) -> str:
    """The message for a record's fault."""
    if code != kernels.VALID:
        return _RECORD_FAULTS[code]
    name, count = next(
        pair for pair in zip(widths, counts, strict=True) if pair[1] != widths[pair[0]]
    )
    if count == kernels.ABSENT:
        return f"it has no {name}"
    if count == kernels.WRONG_TYPE:
        return f"its {name} has the wrong type"
    return f"its {name} has {count} values where {widths[name]} are expected"
