"""Finding the words of UTF-8, hashing their n-grams, and looking those up or comparing them."""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bytes_between, load8, lowest_one
from bert_data.native.jit import inline, kernel
from bert_data.native.keyed_random import mix
from bert_data.store.text_kernels import read_character

# The kinds of character. A word has the kinds of all its own, and of those up to the next word.
ASCII_LETTER, OTHER_LETTER, DIGIT, MARK, UNSPACED, PUNCTUATION, BAR, LINE_END = (
    1 << bit for bit in range(8)
)

SPACED = ASCII_LETTER | OTHER_LETTER | DIGIT
# Lengths are in twentieths of a word.
WORD = 20

# What a character adds to a word. For each of its folded code points the word's hash is rotated,
# and a number is XORed in, so the hash is the same however those are composed. For an ASCII letter
# the rotation is a byte and the number is the letter, so that eight can be read at once.
CHARACTER = np.dtype(
    [
        ("hash", np.uint64),
        ("rotation", np.uint8),
        ("kind", np.uint8),
        ("length", np.uint8),  # of a word that it starts, or 0 if it starts none
        ("sign", np.uint8),  # of punctuation that changes a number after it, as in -12 or 1.5
    ],
    align=True,
)
PAGE_BITS = 7

NGRAM_BASE = np.uint64(0x9E3779B97F4A7C15)
NO_NGRAM = np.uint64(0)
NOT_FOUND = -1

_ONES = 0x0101010101010101
_TOP_BITS, _LOWER_CASE = np.uint64(0x80 * _ONES), np.uint64(0x20 * _ONES)
_WINDOW = 64
# The low bits of a slot say which of the two documents has its hash.
_IN_FIRST, _IN_SECOND, _IN_BOTH = np.uint64(1), np.uint64(2), np.uint64(3)


@kernel
def mark_pages(text: Array, starts: Array, stops: Array, is_used: Array) -> None:
    """Mark the pages of code points that these slices have, apart from ASCII's."""
    for index in range(len(starts)):
        at, stop = starts[index], stops[index]
        while at < stop:
            if text[np.uint64(at)] < 0x80 and at + _WINDOW <= stop:
                at += lowest_one(bytes_between(text, at, 0x80, 0xFF))
                continue
            code, width = read_character(text, at, stop)
            is_used[code >> PAGE_BITS] = True
            at += width


@inline
def _rotate(value: np.uint64, bits: int) -> np.uint64:
    return value >> np.uint64(bits & 63) | value << np.uint64(64 - bits & 63)


@inline
def _narrow(value: np.uint64) -> np.uint32:
    return np.uint32(value * NGRAM_BASE >> np.uint64(32))


@inline
def _read_ascii_letters(text: Array, at: int, stop: int) -> tuple[int, np.uint64]:
    """Where the ASCII letters from here end, and their hash. Near `stop` it may end early."""
    value = np.uint64(0)
    while at + 8 <= stop:
        eight = load8(text, at) | _LOWER_CASE
        low = eight & ~_TOP_BITS
        from_a, past_z = low + np.uint64(0x1F * _ONES), low + np.uint64(0x05 * _ONES)
        count = lowest_one(np.int64((~from_a | past_z | eight) & _TOP_BITS)) >> 3
        letters = eight << np.uint64(64 - 8 * count & 63) if count else np.uint64(0)
        value = _rotate(value, 8 * count) ^ letters
        at += count
        if count < 8:
            break
    return at, value


@inline
def _read_rest_of_word(
    text: Array, at: int, stop: int, table: Array, value: np.uint64, allowed: int
) -> tuple[int, np.uint64, int, int]:
    """Where a word ends, its hash, and the kinds and the number of its characters from here on.

    `allowed` are the kinds that may come next.
    """
    kinds = size = 0
    while at < stop:
        code, width = read_character(text, at, stop)
        character = table[np.uint32(code)]
        if not character.kind & allowed:
            break
        value = _rotate(value, character.rotation) ^ character.hash
        kinds |= character.kind
        size += character.kind != MARK
        allowed = MARK if kinds & UNSPACED else SPACED | MARK
        at += width
    return at, value, kinds, size


@inline
def _read_gap(text: Array, at: int, stop: int, table: Array) -> tuple[int, np.uint64, int, int]:
    """What stands before the next word: its end, its symbols' hash, its kinds and its last sign."""
    value = np.uint64(0)
    kinds = sign = 0
    while at < stop:
        code, width = read_character(text, at, stop)
        character = table[np.uint32(code)]
        if character.length:
            return at, value, kinds, sign if character.kind == DIGIT else 0
        value = _rotate(value, character.rotation) ^ character.hash
        kinds |= character.kind
        sign = character.sign if character.kind & PUNCTUATION else sign
        at += width
    return at, value, kinds, 0


@inline
def _is_space_and_letter(text: Array, at: int, stop: int) -> bool:
    if at + 2 > stop:
        return False
    following = np.uint8((text[np.uint64(at + 1)] | 0x20) - 0x61)
    return (text[np.uint64(at)] == 0x20) & (following < 26)


@kernel
def hash_words(
    text: Array,
    starts: Array,
    stops: Array,
    table: Array,
    hashes: Array,
    symbols: Array,
    kinds: Array,
    lengths: Array,
    sizes: Array,
    offsets: Array,
    ends: Array,
) -> None:
    """Fill in the arrays of `Words` for these slices. Two words take three bytes or more."""
    count = 0
    for index in range(len(starts)):
        start, stop = starts[index], stops[index]
        at, before, _, sign = _read_gap(text, start, stop, table)
        around = 2 * np.int64(_narrow(before)) + sign
        while at < stop:
            word, first = np.uint64(count), at
            at, value = _read_ascii_letters(text, at, stop)
            size, kind, length, sign = at - first, ASCII_LETTER, WORD, 0
            if size and _is_space_and_letter(text, at, stop):  # as most English words are
                at += 1
            else:
                allowed = SPACED | MARK if size else SPACED | UNSPACED
                if not size:
                    kind, length = 0, table[np.uint32(read_character(text, at, stop)[0])].length
                at, value, own, rest = _read_rest_of_word(text, at, stop, table, value, allowed)
                at, after, following, sign = _read_gap(text, at, stop, table)
                size, kind = size + rest, kind | own | following
                around += np.int64(_narrow(after))
            hashes[word], symbols[word], kinds[word] = _narrow(value), around, kind
            lengths[word], sizes[word], offsets[word] = length, size, first - start
            around = np.int64(sign)
            count += 1
        ends[index] = count


@inline
def _finish(state: np.uint64) -> np.uint64:
    """The hash of an n-gram from its polynomial. It is never NO_NGRAM."""
    return mix(state) | np.uint64(1)


@kernel
def hash_ngrams(
    words: Array, lengths: Array, ends: Array, span: int, powers: Array, ngrams: Array
) -> None:
    """At each word, hash the shortest n-gram from there that is `span` long, within its text.

    A text that is shorter is one n-gram. `powers` are NGRAM_BASE's, for as many words as one has.
    """
    start = 0
    for index in range(len(ends)):
        state, length, first = np.uint64(0), 0, np.uint64(start)
        for last in range(np.uint64(start), np.uint64(ends[index])):
            state = state * NGRAM_BASE + words[last]
            length += lengths[last]
            while length >= span:
                ngrams[first] = _finish(state)
                state -= words[first] * powers[last - first]
                length -= lengths[first]
                first += np.uint64(1)
        for rest in range(np.int64(first), ends[index]):
            ngrams[rest] = _finish(state) if rest == start else NO_NGRAM
        start = ends[index]


@kernel
def mark_repeats(ngrams: Array, ends: Array, window: int, slots: Array, is_repeat: Array) -> None:
    """Mark the n-grams that repeat one in the same `window` of their text. It misses a few.

    `slots` must be zeros, with room for sixteen times the n-grams in a window.
    """
    first = 0
    for index in range(len(ends)):
        for start in range(first, ends[index], window):
            stop = min(start + window, ends[index])
            size = 16
            while size < 8 * (stop - start):
                size *= 2
            for at in range(start, stop):
                ngram = ngrams[np.uint64(at)]
                # A slot has the place after the latest n-gram in it. Earlier windows' are stale.
                slot = ngram >> np.uint64(1) & np.uint64(size - 1)
                latest = max(slots[slot] - 1, 0)
                is_recent = slots[slot] > start
                is_same = (ngrams[np.uint64(latest)] == ngram) & (ngram != NO_NGRAM)
                is_repeat[np.uint64(at)] = is_recent & is_same
                slots[slot] = at + 1
        first = ends[index]


@kernel
def sum_by_text(values: Array, ends: Array, sums: Array) -> None:
    start = 0
    for index in range(len(ends)):
        total = 0
        for at in range(start, ends[index]):
            total += values[np.uint64(at)]
        sums[index] = total
        start = ends[index]


@inline
def _bit_of(bits: Array, ngram: np.uint64) -> tuple[np.uint64, np.uint64]:
    """An n-gram's two bits in a Bloom filter, whose size is a power of two, and their place."""
    one, low_six = np.uint64(1), np.uint64(63)
    place = ngram >> np.uint64(16) & np.uint64(len(bits) - 1)
    return place, one << (ngram >> one & low_six) | one << (ngram >> np.uint64(7) & low_six)


@inline
def _may_have(bits: Array, ngram: np.uint64) -> bool:
    place, mask = _bit_of(bits, ngram)
    return bits[place] & mask == mask


@inline
def _place_of(ordered: Array, ngram: np.uint64) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < ngram else (low, middle)
    return low if low < len(ordered) and ordered[low] == ngram else NOT_FOUND


@kernel
def add_to_bloom_filter(bits: Array, ngrams: Array) -> None:
    for at in range(len(ngrams)):
        place, mask = _bit_of(bits, ngrams[at])
        bits[place] |= mask


@kernel
def look_up(bits: Array, ordered: Array, ngrams: Array, places: Array) -> None:
    """Fill in each n-gram's place among the ordered ones. `bits` is a Bloom filter of those."""
    for at in range(len(ngrams)):
        places[at] = _place_of(ordered, ngrams[at]) if _may_have(bits, ngrams[at]) else NOT_FOUND


@kernel
def mark_passages(
    bits: Array,
    ordered: Array,
    words: Array,
    lengths: Array,
    ends: Array,
    openings: Array,
    least: int,
    most: int,
    is_start: Array,
) -> None:
    """Mark the words where one of the ordered n-grams starts, of any span from `least` to `most`.

    `openings` are the n-grams of span `least`, and `bits` must have those of the ordered ones too.
    A text that is shorter than that can only match whole.
    """
    first = 0
    for index in range(len(ends)):
        for start in range(first, ends[index]):
            is_start[start] = False
            if openings[start] == NO_NGRAM or not _may_have(bits, openings[start]):
                continue
            state, length, last = np.uint64(0), 0, start
            while last < ends[index] and length < most:
                state = state * NGRAM_BASE + words[last]
                length += lengths[last]
                last += 1
                if (length >= least or last == ends[index]) and _may_have(bits, _finish(state)):
                    is_start[start] |= _place_of(ordered, _finish(state)) != NOT_FOUND
        first = ends[index]


@kernel
def lower_signatures(
    ngrams: Array, ends: Array, multipliers: Array, offsets: Array, signatures: Array
) -> None:
    """Lower each entry of a document's signature to the least of its permuted n-grams."""
    first = 0
    for document in range(len(ends)):
        signature = signatures[document]
        for at in range(first, ends[document]):
            if ngrams[at] == NO_NGRAM:
                break
            value = np.uint32(ngrams[at] >> np.uint64(32))
            for index in range(len(signature)):
                permuted = np.uint32(value * multipliers[index] + offsets[index])
                signature[index] = min(signature[index], permuted)
        first = ends[document]


@inline
def _mark(slots: Array, ngrams: Array, mark: np.uint64) -> int:
    """Put n-grams in a table whose size is a power of two. Returns how many were new to it."""
    last = np.uint64(len(slots) - 1)
    added = 0
    for at in range(len(ngrams)):
        if ngrams[at] == NO_NGRAM:
            break
        value = ngrams[at] | _IN_BOTH
        slot = (value >> np.uint64(2)) & last
        while slots[slot] and slots[slot] | _IN_BOTH != value:
            slot = (slot + np.uint64(1)) & last
        added += slots[slot] == 0
        slots[slot] |= value ^ _IN_BOTH | mark
    return added


@kernel
def measure_jaccard(ngrams: Array, bounds: Array, slots: Array, similarities: Array) -> None:
    """For each two slices of n-grams, the share of the distinct ones that both have.

    `slots` needs room for four times the n-grams of the largest pair, and one more.
    """
    for pair in range(len(similarities)):
        start, middle, stop = bounds[2 * pair], bounds[2 * pair + 1], bounds[2 * pair + 2]
        size = 1
        while size < 2 * (stop - start):
            size *= 2
        table = slots[:size]
        for slot in range(size):
            table[slot] = 0
        in_either = _mark(table, ngrams[start:middle], _IN_FIRST)
        in_either += _mark(table, ngrams[middle:stop], _IN_SECOND)
        in_both = 0
        for slot in range(size):
            in_both += table[slot] & _IN_BOTH == _IN_BOTH
        similarities[pair] = in_both / max(1, in_either)
