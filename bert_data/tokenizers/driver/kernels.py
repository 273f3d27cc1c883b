"""The loop that every family of tokenizer shares: split lines into pre-tokens, and look each up.

A *pre-token* is the text between spaces, with the spaces before it, such as ` (cat),`. Nothing
outside it affects its ids, so the family's own code runs only for those that are not in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bytes_between, count_ones, lowest_one, prefetch
from bert_data.native.jit import inline, kernel
from bert_data.tokenizers.driver.cache_kernels import key_of, look_in, remember, slot_of
from bert_data.tokenizers.driver.text_kernels import BLANK, NEWLINE, decode_utf8
from bert_data.tokenizers.driver.trie_kernels import NO_NODE, NO_VALUE, WORD_START, child, value_at

# In place of a count of ids: plain Python must encode this pre-token.
NEEDS_PYTHON = -1
# In place of the id of a pre-token's final mark: it has none that comes off.
STAYS = -1

# A pre-token's slot is fetched this many pre-tokens ahead, or a look-up would mostly be waiting.
PREFETCH_DISTANCE = 32
UPCOMING = np.dtype([("key", np.uint64, 3), ("slot", np.int32), ("mark", np.int32)], align=True)

_CUTS_AT_ONCE = 16
# Both kernels go this far past the last cut, which saves them a test on each.
CUTS_PADDING = 64 + PREFETCH_DISTANCE


class AddedTokens(NamedTuple):
    """Tokens that are matched first, anywhere in a pre-token. None spans two pre-tokens."""

    trie: Array  # of their bytes
    starts_one: Array  # for each byte; empty if there are none
    adds_space: bool  # whether the text after one gets a space before it
    other_space: int  # unless it starts with a space, or with this character


class Buffers(NamedTuple):
    """One thread's word cache, and the arrays that the kernels write to."""

    cache: Array
    upcoming: Array  # of UPCOMING: a ring, of the pre-tokens whose slots are being fetched
    ids: Array  # int32
    line_ends: Array  # int32 [n, 2]: the ids so far, and the offset of the line's LF
    unknown: Array  # uint8: the words that became [UNK], each followed by LF
    scratch: Array  # int64, a family's working memory for one pre-token


def encode_pre_token(
    tables: Any, text: Array, start: int, stop: int, out: Buffers, count: int, unknown: int
) -> tuple[int, int]:
    """Append a pre-token's ids and unknown words, and return their new counts.

    Each family implements this for its own tables.
    """
    raise NotImplementedError("only kernels can call this")


def stands_alone(tables: Any, text: Array, stop: int) -> bool:
    """Whether the pre-token that ends at `stop` has the same ids whatever follows it.

    Each family implements this for its own tables.
    """
    raise NotImplementedError("only kernels can call this")


@inline
def note_unknown(out: Buffers, unknown: int, text: Array, start: int, stop: int) -> int:
    """Append `text[start:stop]` to the unknown words, and return their new number of bytes."""
    for offset in range(stop - start):
        out.unknown[unknown + offset] = text[start + offset]
    out.unknown[unknown + stop - start] = NEWLINE
    return unknown + stop - start + 1


@inline
def _list_bits(bits: int, base: int, positions: Array, count: int) -> int:
    """Append the position of each set bit. Writing a fixed number at a time saves branches."""
    end = count + count_ones(bits)
    while count < end:
        for index in range(_CUTS_AT_ONCE):
            positions[np.uint64(count + index)] = base + lowest_one(bits)
            bits &= bits - 1
        count += _CUTS_AT_ONCE
    return end


@kernel
def find_cuts(text: Array, size: int, cuts: Array) -> tuple[int, int]:
    """Fill `cuts` with the start of each pre-token, and then the end of the text.

    A line feed is a pre-token by itself. The text must be padded with zeros. Returns the number of
    pre-tokens, and the length of the longest line.
    """
    count = longest = line_start = after_visible = 0
    after_line_end = 1
    for base in range(0, size + 1, 64):
        visible = bytes_between(text, base, BLANK + 1, 0xFF)
        line_ends = bytes_between(text, base, NEWLINE, NEWLINE)
        spaces = bytes_between(text, base, BLANK, BLANK) & (visible << 1 | after_visible)
        count = _list_bits(spaces | line_ends | line_ends << 1 | after_line_end, base, cuts, count)
        after_visible = visible >> 63 & 1
        after_line_end = line_ends >> 63 & 1
        while line_ends:
            line_end = base + lowest_one(line_ends)
            longest = max(longest, line_end - line_start)
            line_start = line_end + 1
            line_ends &= line_ends - 1
    cuts[count : count + PREFETCH_DISTANCE + 1] = size
    return count - 1, longest


@inline
def _bounds_of(cuts: Array, index: int) -> tuple[Any, Any]:
    # An unsigned index spares Numba its test for a negative one.
    return np.int64(cuts[np.uint64(index)]), np.int64(cuts[np.uint64(index + 1)])


@inline
def _next_added_token(
    added: AddedTokens, text: Array, start: int, stop: int
) -> tuple[int, int, int]:
    """The start, stop and id of the first added token: the longest, if several start there."""
    for first in range(start, stop if len(added.starts_one) else start):
        if not added.starts_one[text[first]]:
            continue
        node = WORD_START
        token = NO_VALUE
        end = first
        for at in range(first, stop):
            node = child(added.trie, node, text[at])
            if node == NO_NODE:
                break
            if value_at(added.trie, node) != NO_VALUE:
                token, end = value_at(added.trie, node), at + 1
        if token != NO_VALUE:
            return first, end, token
    return stop, stop, NO_VALUE


@inline
def _encode_uncached(
    tables: Any,
    added: AddedTokens,
    text: Array,
    start: int,
    stop: int,
    out: Buffers,
    count: int,
    unknown: int,
) -> tuple[int, int]:
    needs_space = False
    while start < stop and count != NEEDS_PYTHON:
        token_start, token_stop, token = _next_added_token(added, text, start, stop)
        if start < token_start:
            start -= needs_space  # For a moment, the last token's last byte becomes that space.
            first_byte = text[start]
            text[start] = BLANK if needs_space else first_byte
            count, unknown = encode_pre_token(tables, text, start, token_start, out, count, unknown)
            text[start] = first_byte
        if token != NO_VALUE and count != NEEDS_PYTHON:
            out.ids[count] = token
            count += 1
            code = decode_utf8(text, token_stop)[0]
            needs_space = added.adds_space and code != BLANK and code != added.other_space
        start = token_stop
    return count, unknown


@inline
def _fetch(marks: Array, text: Array, cuts: Array, index: int, out: Buffers) -> None:
    """Note a pre-token's final mark and the key of the rest, and start loading its slot."""
    start, stop = _bounds_of(cuts, index)
    mark = marks[text[np.uint64(max(start, stop - 2))], text[np.uint64(max(start, stop - 1))]]
    key = key_of(text, start, stop - (mark != STAYS))
    entry = out.upcoming[np.uint64(index & PREFETCH_DISTANCE - 1)]
    entry["key"][0], entry["key"][1], entry["key"][2] = key
    entry["slot"], entry["mark"] = slot_of(out.cache, key), mark
    prefetch(out.cache, entry["slot"])


@inline
def _append_mark(mark: int, ids: Array, count: int) -> int:
    ids[np.uint64(count)] = mark
    return count + (mark != STAYS)


@inline
def _encode_cached(
    marks: Array, text: Array, cuts: Array, index: int, out: Buffers, count: int
) -> tuple[int, int, int]:
    """Go on to the first pre-token that is not cached, as no LF is. Also returns its mark."""
    while True:
        entry = out.upcoming[np.uint64(index & PREFETCH_DISTANCE - 1)]
        key, mark = (entry["key"][0], entry["key"][1], entry["key"][2]), entry["mark"]
        new_count = look_in(out.cache, entry["slot"], key, out.ids, count)
        _fetch(marks, text, cuts, index + PREFETCH_DISTANCE, out)
        if new_count < 0:
            return index, count, mark
        index, count = index + 1, _append_mark(mark, out.ids, new_count)


@kernel
def encode_pre_tokens(
    tables: Any,
    added: AddedTokens,
    marks: Array,
    text: Array,
    cuts: Array,
    total: int,
    out: Buffers,
    index: int,
    count: int,
    lines: int,
    unknown: int,
) -> tuple[int, int, int, int]:
    """Encode pre-tokens from `index` on, after `count` ids, `lines` lines and `unknown` bytes.

    Returns the new values of those four. If `index` is then below `total`, the caller must encode
    that pre-token in plain Python and call again.
    """
    for ahead in range(index, index + PREFETCH_DISTANCE):
        _fetch(marks, text, cuts, ahead, out)
    while index < total:
        index, count, mark = _encode_cached(marks, text, cuts, index, out, count)
        start, stop = _bounds_of(cuts, index)
        if text[start] == NEWLINE:
            out.line_ends[lines, 0] = count
            out.line_ends[lines, 1] = start
            lines += 1
        else:
            while text[stop] != NEWLINE and not stands_alone(tables, text, stop):
                index += 1
                stop, mark = cuts[index + 1], STAYS
                _fetch(marks, text, cuts, index + PREFETCH_DISTANCE, out)
            stop -= mark != STAYS
            new_count, new_unknown = _encode_uncached(
                tables, added, text, start, stop, out, count, unknown
            )
            if new_count == NEEDS_PYTHON:
                break
            # An unknown word must be seen, and noted, every time.
            if new_unknown == unknown and stands_alone(tables, text, stop):
                remember(out.cache, text, start, stop, out.ids, count, new_count)
            count, unknown = _append_mark(mark, out.ids, new_count), new_unknown
        index += 1
    return index, count, lines, unknown
