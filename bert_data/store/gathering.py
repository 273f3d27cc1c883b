"""Fetching scattered spans from a store that is larger than memory."""

import mmap
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.cancellation import stop_if_abandoned
from bert_data.engine.threads import usable_memory
from bert_data.store.token_store import TokenStore

# The program itself needs more memory than twice this.
_ALWAYS_FITS = 128 << 20
_READS_IN_FLIGHT = 4096
# Two spans this close are cheaper to fetch as one.
_GAP_BYTES = 16 << 10


class TokenArrays(NamedTuple):
    """What spans point into: a store's own arrays, or what was gathered from them."""

    ids: Array
    word_starts: Array | None  # a bit for each token, if they were asked for
    mask_weights: Array | None = None


def fits_in_memory(store: TokenStore) -> bool:
    """Whether the tokens fit with half left over, since the shards pass through the same cache."""
    size = sum(store.array(name).nbytes for name in ("ids", "mask_weights") if name in store.files)
    if size < _ALWAYS_FITS or not hasattr(mmap, "MADV_WILLNEED"):
        return True
    return size < usable_memory() // 2


def in_place(store: TokenStore, with_words: bool) -> TokenArrays:
    word_starts = store.array("word_starts") if with_words else None
    weights = store.array("mask_weights") if "mask_weights" in store.files else None
    return TokenArrays(store.array("ids"), word_starts, weights)


def gather_in_file_order(
    store: TokenStore, starts: Array, lengths: Array, with_words: bool
) -> tuple[TokenArrays, Array]:
    """Copy spans to memory, and return where each of them starts there.

    Otherwise the system would wait for each span in turn, and read far around it. Instead
    the spans are sorted, and thousands are prefetched before the first is read.
    """
    order = np.argsort(starts)
    # Whole groups of eight tokens are copied, since their word starts share a byte.
    lows, highs = starts[order] // 8, (starts + lengths + 7)[order] // 8
    places = np.cumsum(highs - lows) - (highs - lows)
    moved = np.empty_like(starts)
    moved[order] = 8 * places + starts[order] % 8
    ids = _gather(store, "ids", 8 * lows, 8 * highs)
    word_starts = _gather(store, "word_starts", lows, highs) if with_words else None
    is_weighed = "mask_weights" in store.files
    weights = _gather(store, "mask_weights", 8 * lows, 8 * highs) if is_weighed else None
    return TokenArrays(ids, word_starts, weights), moved


def _gather(store: TokenStore, name: str, lows: Array, highs: Array) -> Array:
    """These ascending ranges of an array, end to end. What lies past its end reads as 0."""
    stored = store.array(name)
    with store.files[name].path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    store.files[name].check_unchanged()
    mapped.madvise(mmap.MADV_RANDOM)
    header = len(mapped) - stored.nbytes
    array = np.frombuffer(mapped, stored.dtype, offset=header)
    gathered = np.zeros((highs - lows).sum(), array.dtype)
    at = 0
    for first in range(0, len(lows), _READS_IN_FLIGHT):
        stop_if_abandoned()
        low, high = (bounds[first : first + _READS_IN_FLIGHT] for bounds in (lows, highs))
        reach = np.maximum.accumulate(high)
        _prefetch(mapped, header + low * array.itemsize, header + reach * array.itemsize)
        for start, stop in zip(low.tolist(), high.tolist(), strict=True):
            span = array[start:stop]
            gathered[at : at + len(span)] = span
            at += stop - start
    gathered.flags.writeable = False  # As the store is, so that the same compiled kernel serves.
    return gathered


def _prefetch(mapped: mmap.mmap, starts: Array, stops: Array) -> None:
    cuts = np.flatnonzero(starts[1:] - stops[:-1] > _GAP_BYTES)
    pages = starts[np.append(0, cuts + 1)] // mmap.PAGESIZE * mmap.PAGESIZE
    for start, stop in zip(pages.tolist(), stops[np.append(cuts, -1)].tolist(), strict=True):
        mapped.madvise(mmap.MADV_WILLNEED, start, stop - start)
