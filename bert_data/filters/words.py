"""Documents as words and n-grams, in any script. Every rule that reads text works from these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array, map_array, windows
from bert_data.cancellation import stop_if_abandoned
from bert_data.filters import kernels
from bert_data.filters.characters import load_tables
from bert_data.filters.kernels import WORD
from bert_data.io.files import HashedFile
from bert_data.store.view import Part

BYTES_AT_ONCE = 1 << 18
# The slices of a longer document overlap, so that no n-gram falls between two.
_OVERLAP = 1 << 13

_BLOOM_BITS_FOR_EACH = 32
_LARGEST_BLOOM_FILTER = 1 << 24  # in words of 64 bits


class Words(NamedTuple):
    """The words of some texts. Each array but the last has an entry for each word."""

    hashes: Array
    symbols: Array  # a hash of the symbols after it, and of a number's sign
    kinds: Array  # those of its characters, and of what stands before the next word
    lengths: Array  # in twentieths of a word
    sizes: Array  # in characters
    offsets: Array  # in bytes, from the start of its text
    ends: Array  # of each text's words

    @classmethod
    def from_slices(cls, text: Array, starts: Array, stops: Array, table: Array) -> Self:
        """The words of these slices of a read-only array of UTF-8."""
        room = int((stops - starts).sum()) * 2 // 3 + len(starts)
        hashes, symbols = np.empty((2, room), np.uint32)
        kinds, lengths = np.empty((2, room), np.uint8)
        sizes, offsets = np.empty((2, room), np.int32)
        words = cls(
            hashes, symbols, kinds, lengths, sizes, offsets, np.empty(len(starts), np.int64)
        )
        kernels.hash_words(text, starts, stops, table, *words)
        return words._indexed(slice(words.ends[-1]), words.ends)

    @property
    def counts(self) -> Array:
        """Each text's length in words."""
        return self.sum(self.lengths) / WORD

    def sum(self, values: Array) -> Array:
        """For each text, the sum of a value that each word has."""
        sums = np.empty(len(self.ends), np.int64)
        kernels.sum_by_text(
            values.view(np.uint8) if values.dtype == bool else values, self.ends, sums
        )
        return sums

    def for_each_word(self, values: Array) -> Array:
        """Each text's value, repeated for each of its words."""
        return np.repeat(values, np.diff(self.ends, prepend=0))

    def has(self, kinds: int) -> Array:
        return self.kinds & np.uint8(kinds) != 0

    def only(self, keep: Array) -> Self:
        return self._indexed(keep, np.cumsum(self.sum(keep)))

    def cut_after(self, is_last: Array) -> Self:
        """The same words, in texts that also end at these."""
        return self._replace(ends=np.union1d(self.ends, np.flatnonzero(is_last) + 1))

    def split_at_changes(self, values: Array) -> Self:
        """The same words, in texts that also end where this value of each word changes."""
        return self.cut_after(values[:-1] != values[1:])

    def with_symbols(self) -> Self:
        """Words that differ where the symbols around them do, as C++ and C#, or -12 and 12."""
        return self._replace(hashes=self.hashes + self.symbols * np.uint32(0x9E3779B1))

    def ngrams(self, words: int) -> Array:
        """At each word, the hash of the n-gram from there that is as long as that many words.

        Near the end of a text that is NO_NGRAM, but a text that is shorter is one n-gram.
        """
        span = words * WORD
        powers = np.cumprod(np.append(np.uint64(1), np.full(span, kernels.NGRAM_BASE)))
        ngrams = np.empty(len(self.hashes), np.uint64)
        kernels.hash_ngrams(self.hashes, self.lengths, self.ends, span, powers, ngrams)
        return ngrams

    def find_ngram_stops(self, words: int) -> Array:
        """For each word, the index after the last word of the n-gram that starts there."""
        cumulative_lengths = np.append(0, np.cumsum(self.lengths, dtype=np.int64))
        stops = np.searchsorted(cumulative_lengths, cumulative_lengths[:-1] + words * WORD)
        return np.minimum(stops, self.for_each_word(self.ends))

    def _indexed(self, index: Array | slice, ends: Array) -> Self:
        return type(self)._make([*(array[index] for array in self[:-1]), ends])


class TextBatch:
    """Slices of a read-only array of UTF-8. Each segmentation is computed on first use."""

    def __init__(self, text: Array, starts: Array, stops: Array) -> None:
        self._slices = text, starts, stops
        self._tables = load_tables(text, starts, stops)

    @classmethod
    def from_texts(cls, texts: Sequence[Array | bytes]) -> Self:
        bounds = np.cumsum([0, *map(len, texts)])
        return cls(np.frombuffer(b"".join(texts), np.uint8), bounds[:-1], bounds[1:])

    @cached_property
    def words(self) -> Words:
        """The words as they are written."""
        return Words.from_slices(*self._slices, self._tables.words)

    @cached_property
    def respaced_words(self) -> Words:
        """The same with each Hangul syllable as a word, so that Korean spacing has no effect."""
        table = self._tables.syllables
        return self.words if table is None else Words.from_slices(*self._slices, table)

    @property
    def segmentations(self) -> list[Words]:
        """Both of those, or one if they are equal."""
        return [self.words] if self._tables.syllables is None else [self.words, self.respaced_words]


class Meter(ABC):
    """Measures the documents of one part by their words."""

    @abstractmethod
    def add(self, indices: Array, batch: TextBatch) -> None:
        """Take the next batch of `read_batches`."""

    @abstractmethod
    def result(self) -> Array:
        """An entry for each document of the part."""


NewMeter = Callable[[Part], Meter]


def measure_part(new_meters: Sequence[NewMeter], part: Part, path: Path) -> list[HashedFile]:
    """Find a part's words once for several meters, and write the result of each."""
    meters = [new_meter(part) for new_meter in new_meters]
    for indices, batch in read_batches(part):
        for meter in meters:
            meter.add(indices, batch)
    results = (meter.result().ravel().view(np.uint8) for meter in meters)
    return [HashedFile.write(f"{path}.{number}", each) for number, each in enumerate(results)]


def read_batches(part: Part) -> Iterator[tuple[Array, TextBatch]]:
    """Yield a part's chosen documents in batches, each with their indices in the part.

    A long document comes in several slices, but never twice at once.
    """
    text = part.open_text()
    bounds, chosen = text.token_bounds(part.documents), np.flatnonzero(part.is_chosen())
    counts = np.maximum(1, -(-(np.diff(bounds)[chosen] - _OVERLAP) // BYTES_AT_ONCE))
    indices = np.repeat(chosen, counts)
    earlier_slices = np.arange(len(indices)) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = bounds[indices] + earlier_slices * BYTES_AT_ONCE
    stops = np.minimum(bounds[indices + 1], starts + BYTES_AT_ONCE + _OVERLAP)
    for batch in batches(stops - starts):
        yield indices[batch], TextBatch(text.ids, starts[batch], stops[batch])


def batches(sizes: Array) -> Iterator[slice]:
    """Consecutive items whose sizes add up to about BYTES_AT_ONCE."""
    firsts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // BYTES_AT_ONCE, prepend=-1))
    for first, end in pairwise([*firsts.tolist(), len(sizes)]):
        stop_if_abandoned()
        yield slice(first, end)


class NgramSet(NamedTuple):
    """Some n-grams, each once and in order, and a Bloom filter that rules out most others."""

    ordered: HashedFile
    bloom_filter: HashedFile

    @classmethod
    def write(cls, path: Path, ordered: Array, bits: Array | None = None) -> Self:
        """`bits` is a filter that has further n-grams already."""
        bits = new_bloom_filter(len(ordered)) if bits is None else bits
        for some in windows(ordered):
            kernels.add_to_bloom_filter(bits, some)
        return cls(HashedFile.write(path, ordered), HashedFile.write(f"{path}.bloom", bits))

    def open(self) -> tuple[Array, Array]:
        """The filter and the n-grams, as the kernels take them."""
        return map_array(self.bloom_filter.path, "uint64"), map_array(self.ordered.path, "uint64")


def new_bloom_filter(most_ngrams: int) -> Array:
    size = 1 << (most_ngrams * _BLOOM_BITS_FOR_EACH // 64).bit_length()
    return np.zeros(min(size, _LARGEST_BLOOM_FILTER), np.uint64)
