"""The plan: one small row for each instance, shuffled by sorting on the rows' random keys.

This is an external merge sort. Each task writes its rows to sorted files. A shard is a range of
keys, so it takes one slice of each file. That gives a global shuffle with no tokens in memory, and
only a bounded number of rows.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array, map_array
from bert_data.engine.job import Job
from bert_data.engine.tasks import hash_identity
from bert_data.io.files import HashedFile
from bert_data.sampling.batch import Frame
from bert_data.sampling.packing import SEQUENCES_IN_A_WINDOW, pack
from bert_data.sampling.rows import MAX_ROWS_IN_MEMORY, ROW, instance_bounds, sorted_by_key

NUM_KEYS = 1 << 64

_SAMPLE_ROWS = 10_000
# With this many instances for each shard, the chance that one gets none is below 10**-22.
_INSTANCES_FOR_NO_EMPTY_SHARD = 64
# No task opens more files than this. If each shard searched them all, the cost would be quadratic.
MAX_OPEN_FILES = 64


class KeyRange(NamedTuple):
    """A range of keys, and the sorted files that hold its rows. They may hold other rows too."""

    low: int
    high: int
    files: Sequence[HashedFile]

    def slices(self) -> list[Array]:
        """The range's rows in each file, memory-mapped."""
        slices = []
        for file in self.files:
            rows = map_array(file.path, ROW)
            # Bounds of another type than the keys' would have NumPy copy every key first.
            start = rows["key"].searchsorted(np.uint64(self.low))
            stop = rows["key"].searchsorted(np.uint64(self.high - 1), side="right")
            slices.append(rows[start:stop])
        return slices

    def rows(self) -> Array:
        """The range's rows, in memory and sorted by key."""
        slices = self.slices()
        # NumPy joins bytes many times faster than records.
        rows = np.concatenate([each.view(np.uint8) for each in slices]).view(ROW)
        return sorted_by_key(rows) if len(slices) > 1 else rows


@dataclass(frozen=True)
class Plan:
    """A split's shuffled rows, on disk."""

    parts: Sequence[KeyRange]  # consecutive
    num_rows: int
    num_instances: int  # fewer than the rows, if they are packed

    def identity(self) -> str:
        return self._hash

    def sample(self) -> Array:
        """The first few thousand rows of the shuffled order."""
        return next(self.rows_between(0, NUM_KEYS // (1 + self.num_rows // _SAMPLE_ROWS)))

    def cut(self, num_shards: int) -> list[int]:
        """The first key of each shard, and then the end.

        The shards get equal ranges of keys. If that would leave one empty, they get equal numbers
        of instances instead.
        """
        bounds = _divide_keys(0, NUM_KEYS, num_shards)
        if self.num_instances >= _INSTANCES_FOR_NO_EMPTY_SHARD * num_shards:
            return bounds
        keys = np.concatenate([np.unique(rows["key"]) for rows in self.rows_between(0, NUM_KEYS)])
        firsts = np.searchsorted(keys, np.array(bounds[:-1], np.uint64))
        if np.diff(firsts, append=len(keys)).all():
            return bounds
        return [*keys[np.arange(num_shards) * len(keys) // num_shards].tolist(), NUM_KEYS]

    def count_between(self, low: int, high: int) -> int:
        return sum(len(rows) for part in self.parts_between(low, high) for rows in part.slices())

    def rows_between(self, low: int, high: int) -> Iterator[Array]:
        """The rows with keys in this range, in their shuffled order, a bounded number at a time."""
        steps = max(1, -(-2 * self.num_rows * (high - low) // (NUM_KEYS * MAX_ROWS_IN_MEMORY)))
        for start, stop in pairwise(_divide_keys(low, high, steps)):
            yield from filter(len, (part.rows() for part in self.parts_between(start, stop)))

    def parts_between(self, low: int, high: int) -> list[KeyRange]:
        """The parts that have keys in this range, each cut down to it."""
        first = bisect_right(self.parts, low, key=attrgetter("high"))
        stop = bisect_left(self.parts, high, key=attrgetter("low"))
        return [
            KeyRange(max(low, part.low), min(high, part.high), part.files)
            for part in self.parts[first:stop]
        ]

    @cached_property
    def _hash(self) -> str:
        return hash_identity(self.parts)


def merge_files(job: Job, split: str, files: Sequence[HashedFile], num_rows: int) -> Plan:
    """Merge sorted files until no range of keys is spread over more than `MAX_OPEN_FILES`.

    A round turns every n files into n that each have an n-th of the keys, so files keep their size.
    """
    parts = [KeyRange(0, NUM_KEYS, files)]
    while len(parts[0].files) > MAX_OPEN_FILES:
        ways = min(MAX_OPEN_FILES, -(-len(parts[0].files) // MAX_OPEN_FILES))
        firsts = range(0, len(parts[0].files), ways)
        narrower = [
            KeyRange(low, high, part.files)
            for part in parts
            for low, high in pairwise(_divide_keys(part.low, part.high, ways))
        ]
        groups = (it._replace(files=it.files[n : n + ways]) for it in narrower for n in firsts)
        merged = iter(job.run(f"Shuffling {split}", _merge, groups))
        parts = [each._replace(files=[next(merged) for _ in firsts]) for each in narrower]
    return Plan(parts, num_rows, num_rows)


def pack_plan(job: Job, split: str, sequences: Plan, frame: Frame) -> Plan:
    """Pack a plan's shuffled sequences into instances, one window in each task."""
    bounds = _divide_keys(0, NUM_KEYS, -(-sequences.num_rows // SEQUENCES_IN_A_WINDOW))
    windows = [sequences.parts_between(low, high) for low, high in pairwise(bounds)]
    packed = job.run(f"Packing {split}", partial(_pack, frame), windows)
    parts = [
        KeyRange(low, high, [file])
        for (low, high), (file, _) in zip(pairwise(bounds), packed, strict=True)
    ]
    return Plan(parts, sequences.num_rows, sum(instances for _, instances in packed))


def _divide_keys(low: int, high: int, count: int) -> list[int]:
    """The bounds of `count` equal ranges from `low` to `high`."""
    return [low + (high - low) * index // count for index in range(count + 1)]


def _merge(group: KeyRange, path: Path) -> HashedFile:
    return HashedFile.write(path, group.rows().view(np.uint8))


def _pack(frame: Frame, window: Sequence[KeyRange], path: Path) -> tuple[HashedFile, int]:
    """A file of a window's packed rows, and the number of instances that they make."""
    rows = np.concatenate([part.rows() for part in window])
    if len(rows):
        rows = pack(rows, frame, window[0].low, window[-1].high)
    return HashedFile.write(path, rows.view(np.uint8)), len(instance_bounds(rows)) - 1
