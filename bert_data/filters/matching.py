"""Finding equal keys in a corpus of any size, by a join on disk.

Each part of a view writes its keys to a file, in buckets by their values. A task for each bucket
reads that bucket of every file, finds the common keys, and writes those entries grouped by part
again. No task holds more than a bucket, however often one key occurs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.cancellation import stop_if_abandoned
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.store.view import Part, StoreView

KeyFinder = Callable[[Part], tuple[Array, Array]]  # gives keys, and the number of who has each

ENTRIES_IN_A_BUCKET = 1 << 21

# `number` is of the document or sentence that has the key, and `first` of the earliest that has.
_ENTRY = np.dtype([("key", np.uint64), ("number", np.int64)])
_MATCH = np.dtype([("number", np.int64), ("first", np.int64)])
_OFFSET = np.dtype("<i8")


def count_buckets(entries: int) -> int:
    return max(1, -(-entries // ENTRIES_IN_A_BUCKET))


def write_keys(path: Path, keys: Array, numbers: Array, buckets: int) -> HashedFile:
    """Write one part's keys. They must be hashes, so that the buckets come out equal."""
    bucket_of = (keys % np.uint64(buckets)).astype(np.min_scalar_type(buckets))
    order = np.argsort(bucket_of, kind="stable")
    entries = np.empty(len(keys), _ENTRY)
    entries["key"] = keys[order]
    entries["number"] = numbers[order]
    ends = np.cumsum(np.bincount(bucket_of, minlength=buckets))
    return write_groups(path, np.split(entries, ends[:-1]))


class MatchedBucket(NamedTuple):
    file: HashedFile
    repeats: int  # the entries that are not the first with their key


def match_bucket(
    key_files: Sequence[HashedFile], least: int, bucket: int, path: Path
) -> MatchedBucket:
    """Write the entries whose key occurs `least` times or more."""
    shares = (read_group(file, bucket, _ENTRY)["key"] for file in key_files)
    keys = np.sort(np.concatenate([_at_most(least, np.sort(share)) for share in shares]))
    common = occurring(least, keys)
    firsts = np.full(len(common), np.iinfo(np.int64).max)
    repeats = []

    def matches_by_part() -> Iterator[Array]:
        for file in key_files:
            entries = read_group(file, bucket, _ENTRY)
            found, places = find_sorted(entries["key"], common)
            matches = np.empty(len(found), _MATCH)
            matches["number"] = entries["number"][found]
            # The parts come in order, so no later one has an earlier number.
            np.minimum.at(firsts, places, matches["number"])
            matches["first"] = firsts[places]
            repeats.append(int(np.count_nonzero(matches["number"] != matches["first"])))
            yield matches

    file = write_groups(path, matches_by_part())
    return MatchedBucket(file, sum(repeats))


@dataclass(frozen=True)
class Matches:
    """What a join found."""

    buckets: Sequence[MatchedBucket]

    @property
    def repeats(self) -> int:
        return sum(bucket.repeats for bucket in self.buckets)

    def within(self, part_index: int) -> Array:
        """The `number` of each entry of a part whose key is common, and the `first` with it."""
        return np.concatenate([read_group(it.file, part_index, _MATCH) for it in self.buckets])

    def repeats_within(self, part_index: int) -> Array:
        matches = self.within(part_index)
        return matches[matches["number"] != matches["first"]]


def match_keys(
    job: Job, unit: str, view: StoreView, find_keys: KeyFinder, most_keys: int, least: int = 2
) -> Matches:
    """Find the keys that occur `least` times or more. `unit` is their name for progress bars."""
    buckets = count_buckets(most_keys)
    key_files = job.run(f"Hashing {unit}", partial(_hash_part, find_keys, buckets), view.parts)
    match = partial(match_bucket, key_files, least)
    return Matches(job.run(f"Matching {unit}", match, range(buckets)))


def _hash_part(find_keys: KeyFinder, buckets: int, part: Part, path: Path) -> HashedFile:
    return write_keys(path, *find_keys(part), buckets)


def find_sorted(values: Array, ordered: Array) -> tuple[Array, Array]:
    """The places of the values that are in a sorted array, and their places there."""
    if not len(ordered):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    places = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    found = np.flatnonzero(ordered[places] == values)
    return found, places[found]


def distinct(keys: Array) -> Array:
    """Each key once, in order. For hashes, this is several times as fast as `np.unique`."""
    return _at_most(1, np.sort(keys))


def occurring(least: int, ordered: Array) -> Array:
    """The distinct keys that occur at least that often among sorted ones."""
    return _at_most(1, ordered[_is_repeat(least - 1, ordered)])


def _at_most(count: int, ordered: Array) -> Array:
    """Sorted keys, with no more than that many of each."""
    return ordered[~_is_repeat(count, ordered)]


def _is_repeat(count: int, ordered: Array) -> Array:
    """Whether each of some sorted keys has that many of its own before it."""
    is_repeat = np.zeros(len(ordered), bool)
    is_repeat[count:] = ordered[count:] == ordered[:-count]
    return is_repeat


def write_groups(path: Path, groups: Iterable[Array]) -> HashedFile:
    """Write groups end to end, then their offsets, last first, so that a reader needs no count."""
    offsets = [0]
    with files.create(path) as file:
        for group in groups:
            file.write(group.view(np.uint8))
            offsets.append(file.size)
        file.write(np.array(offsets[::-1], _OFFSET))
    return file.hashed


def read_group(file: HashedFile, number: int, dtype: np.dtype) -> Array:
    stop_if_abandoned()
    with file.path.open("rb") as opened:
        opened.seek(-(number + 2) * _OFFSET.itemsize, 2)
        stop, start = np.frombuffer(opened.read(2 * _OFFSET.itemsize), _OFFSET).tolist()
        opened.seek(start)
        return np.frombuffer(opened.read(stop - start), dtype)
