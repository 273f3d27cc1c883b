"""Constants and kernels that all tokenizers share. Their text is valid UTF-8, with padding."""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import inline, kernel
from bert_data.readers.documents import CARRIAGE_RETURN, LINE_FEED

TEXT_PADDING = 128
NEWLINE, BLANK = 0x0A, 0x20
# The bytes that stand for line ends within a line, as in a verbatim document.
LINE_FEED_STAND_IN, CARRIAGE_RETURN_STAND_IN = LINE_FEED[0], CARRIAGE_RETURN[0]

# A flag on the first id of a word with no space or punctuation before it, such as the second
# ideograph of 北京. Whole-word masking of pre-segmented text needs it.
JOINED = 1 << 30
# On average over a line. Segmented Chinese has under one.
MAX_JOINS_IN_A_WORD = 3


@inline
def decode_utf8(text: Array, at: int) -> tuple[int, int]:
    """The code point at `at`, and its width in bytes."""
    lead = int(np.int64(text[at]))
    if lead < 0x80:
        return lead, 1
    second = text[at + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    third = text[at + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, 3
    if lead >= CARRIAGE_RETURN_STAND_IN:
        return NEWLINE if lead == LINE_FEED_STAND_IN else 0x0D, 1
    return (lead & 0x07) << 18 | second << 12 | third << 6 | text[at + 3] & 0x3F, 4


@inline
def start_of_character(text: Array, stop: int) -> int:
    """Where the character that ends at `stop` starts."""
    start = stop - 1
    while text[start] & 0xC0 == 0x80:
        start -= 1
    return start


@inline
def code_before(text: Array, stop: int) -> int:
    return decode_utf8(text, start_of_character(text, stop))[0]


@kernel
def mark_word_starts(
    text: Array, flagged_ids: Array, line_ends: Array, starts_word: Array, is_start: Array
) -> int:
    """Mark the tokens that start a word. Returns how many JOINED flags were ignored.

    They count only in lines whose spaces separate words. In Chinese as it is normally written, they
    would make a whole clause one word.
    """
    first = line_start = ignored = 0
    for line in range(len(line_ends)):
        end, line_stop = line_ends[line, 0], line_ends[line, 1]
        joins = spaces = 0
        for at in range(first, end):
            joins += flagged_ids[at] >= JOINED
            is_start[at] = starts_word[np.uint32(flagged_ids[at] & ~JOINED)]
        if joins:
            for at in range(line_start, line_stop):
                spaces += text[at] == BLANK
            if joins <= MAX_JOINS_IN_A_WORD * spaces:
                for at in range(first, end):
                    is_start[at] &= flagged_ids[at] < JOINED
            else:
                ignored += joins
        first, line_start = end, line_stop
    return ignored


@kernel
def insert_byte(text: Array, places: Array, byte: int, out: Array) -> None:
    """Copy the text, with a byte before each of some ascending places."""
    start = 0
    for count in range(len(places) + 1):
        stop = places[count] if count < len(places) else len(text)
        part, room = text[start:stop], out[start + count :]
        for at in range(len(part)):
            room[at] = part[at]
        if count < len(places):
            room[len(part)] = byte
        start = stop
