"""Some or all of a set of shards' instances, read as batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.batch import Batch, concatenate
from bert_data.shards.shard_set import KEYS_PER_SHARD, ShardSet

_TAKEN_AT_ONCE = 2048
_PART_SIZE = 32 * _TAKEN_AT_ONCE


@dataclass(frozen=True, eq=False)
class Selection:
    shard_set: ShardSet
    chosen: range | Array | None = None  # None is everything, which can be read without a count.

    @property
    def indices(self) -> range | Array:
        return range(self.shard_set.starts[-1]) if self.chosen is None else self.chosen

    def pick(self, numbers: Array) -> Array:
        """Convert positions in the selection to indices in the whole shard set."""
        return pick(self.indices, numbers)

    def parts(self) -> list[Iterator[Batch]]:
        """The selection in consecutive parts, which threads can read in parallel."""
        if self.chosen is None:
            return [self.shard_set.blocks(number) for number in range(len(self.shard_set.shards))]
        starts = self.part_starts()
        return [self._take(self.chosen[start : start + _PART_SIZE]) for start in starts]

    def part_starts(self) -> list[int]:
        """The position in the selection of each part's first instance."""
        if self.chosen is None:
            return self.shard_set.starts[:-1].tolist()
        return [*range(0, len(self.chosen), _PART_SIZE)]

    def take(self, numbers: Array) -> Batch:
        """The instances at these positions in the selection."""
        return self.shard_set.take(self.pick(numbers))

    def blocks(self) -> Iterator[Batch]:
        return (block for part in self.parts() for block in part)

    def keyed_blocks(self) -> Iterator[tuple[Array, Batch]]:
        """Pairs of a block's `ShardSet.record_keys` and the block."""
        if self.chosen is None:
            for shard, part in enumerate(self.parts()):
                yield from _numbered(part, shard * KEYS_PER_SHARD)
        else:
            for numbers, block in _numbered(self.blocks(), 0):
                yield self.shard_set.record_keys(self.pick(numbers)), block

    def _take(self, indices: range | Array) -> Iterator[Batch]:
        for start in range(0, len(indices), _TAKEN_AT_ONCE):
            yield self.shard_set.take(np.asarray(indices[start : start + _TAKEN_AT_ONCE]))


def pick(indices: range | Array, numbers: Array) -> Array:
    """The indices at some positions, without making an array of a range."""
    return (
        indices.start + indices.step * numbers if isinstance(indices, range) else indices[numbers]
    )


def rebatch(blocks: Iterable[Batch], size: int, drop_remainder: bool) -> Iterator[Batch]:
    """Regroup blocks of any size into batches of `size` instances."""
    pending: list[Batch] = []
    held = 0
    for block in blocks:
        pending.append(block)
        held += len(block["input_ids"])
        if held >= size:
            joined = concatenate(pending)
            whole = held - held % size
            for start in range(0, whole, size):
                yield {name: array[start : start + size] for name, array in joined.items()}
            pending = [{name: array[whole:] for name, array in joined.items()}]
            held -= whole
    if held and not drop_remainder:
        yield concatenate(pending)


def _numbered(blocks: Iterable[Batch], start: int) -> Iterator[tuple[Array, Batch]]:
    for block in blocks:
        stop = start + len(block["input_ids"])
        yield np.arange(start, stop), block
        start = stop
