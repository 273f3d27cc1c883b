"""The family whose only tables are the word cache. It lists what that lacks, for the library."""

from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.native.jit import implements, inline, kernel
from bert_data.tokenizers.bpe.pattern_kernels import SPACE
from bert_data.tokenizers.driver.cache_kernels import remember
from bert_data.tokenizers.driver.kernels import (
    Buffers,
    encode_pre_token,
    note_unknown,
    stands_alone,
)
from bert_data.tokenizers.driver.text_kernels import code_before

NOT_CACHED = -1  # in place of a pre-token's ids


class CacheOnly(NamedTuple):
    classes: Array  # for each code point


@inline
def _ends_in_space(tables: CacheOnly, text: Array, stop: int) -> bool:
    return tables.classes[code_before(text, stop)] == SPACE


@implements(encode_pre_token, CacheOnly)
def _encode_pre_token(
    tables: CacheOnly, text: Array, at: int, end: int, out: Buffers, count: int, unknown: int
) -> tuple[int, int]:
    out.ids[count] = NOT_CACHED
    return count + 1, note_unknown(out, unknown, text, at, end)


@implements(stands_alone, CacheOnly)
def _stands_alone(tables: CacheOnly, text: Array, stop: int) -> bool:
    return not _ends_in_space(tables, text, stop)


@kernel
def remember_all(tables: CacheOnly, cache: Array, text: Array, ids: Array, bounds: Array) -> None:
    """Cache some pre-tokens. A row of `bounds` has one's start and stop in `text`, and in `ids`."""
    for row in range(len(bounds)):
        start, stop = bounds[row, 0], bounds[row, 1]
        if not _ends_in_space(tables, text, stop):
            remember(cache, text, start, stop, ids, bounds[row, 2], bounds[row, 3])
