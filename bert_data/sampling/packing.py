"""Packing: several sequences in one instance, each with its own special tokens and positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bert_data.arrays import Array
from bert_data.native.hashing import hash_slices
from bert_data.sampling.batch import Frame
from bert_data.sampling.batch_kernels import SPECIAL_TOKENS_IN_A_SEQUENCE
from bert_data.sampling.packing_kernels import Waiting, fill_instances
from bert_data.sampling.rows import instance_bounds

# Sequences are packed in windows of this many. Each window may leave one instance partly empty.
SEQUENCES_IN_A_WINDOW = 1 << 18


@dataclass(frozen=True)
class PackedFrame(Frame):
    """A `Frame` for packed instances, each of which is planned by several rows."""

    is_packed = True

    def count_instances(self, rows: Array) -> int:
        return len(instance_bounds(rows)) - 1

    def lengths_of(self, rows: Array) -> Array:
        return np.add.reduceat(self.row_lengths(rows), instance_bounds(rows)[:-1])

    def lengths_for_rate(self, rows: Array) -> Array:
        special = SPECIAL_TOKENS_IN_A_SEQUENCE * np.diff(instance_bounds(rows))
        return (self.lengths_of(rows) - special).clip(min=1)

    def divide(self, rows: Array, tokens: int) -> Iterator[Array]:
        firsts = instance_bounds(rows)[: -1 : max(1, tokens // self.length)].tolist()
        return (rows[start:stop] for start, stop in pairwise([*firsts, len(rows)]))


def pack(sequences: Array, frame: Frame, low: int, high: int) -> Array:
    """Pack shuffled rows. The instances are shuffled too, and get keys from `low` up to `high`."""
    order, ends = group_sequences(frame.row_lengths(sequences), frame.length)
    sizes = np.diff(ends, prepend=0)
    shuffle_keys = hash_slices(sequences["key"][order], np.append(0, ends))
    shuffled = np.argsort(shuffle_keys, kind="stable")
    moves = ends[shuffled] - np.cumsum(sizes[shuffled])
    rows = sequences.take(order[np.arange(len(order)) + np.repeat(moves, sizes[shuffled])])
    step = (high - low - 1) // len(ends)
    keys = np.uint64(low) + np.uint64(step) * np.arange(len(ends), dtype=np.uint64)
    rows["key"] = np.repeat(keys, sizes[shuffled])
    return rows


def group_sequences(lengths: Array, capacity: int) -> tuple[Array, Array]:
    """Group sequences into instances. Returns their order, and where each instance ends in it."""
    if not 0 < lengths.min() <= lengths.max() <= capacity < 1 << 16:
        raise ValueError("a sequence is empty, or longer than an instance")
    counts = np.bincount(lengths, minlength=capacity + 1)
    by_length = np.argsort(lengths.astype(np.uint16), kind="stable")
    waiting = Waiting(by_length, np.cumsum(counts) - counts, counts)
    order, ends = np.empty((2, len(lengths)), np.int64)
    return order, ends[: fill_instances(lengths, capacity, waiting, order, ends)]
