"""Restoring the space between sentences, for the tokenizers whose tokens include spaces.

Splitting text into lines loses it. Running text has a space before each sentence, except after the
punctuation of Chinese and Japanese.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.tokenizers.driver.text_kernels import insert_byte

_CJK = "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
_CLOSING = "\"'”’)\\]）］」』》〉】"
# Segmented text has a space before its stops, and so between its sentences too.
_UNSPACED_END = re.compile(
    rf"([^ ][。！？｡；：，、]|[{_CJK}][．!?…）」』》])[。！？!?…{_CLOSING}]*\Z"
)
_LONGEST_END = 24  # in bytes
_MAY_END_UNSPACED = np.isin(np.arange(256), [*b"!?\"')]", *range(0x80, 0xC0)])


class Spacing(NamedTuple):
    """The lines of a text that have no space before them, by their numbers."""

    attached: Sequence[int] = ()  # those that directly follow the line before
    opening: Sequence[int] = ()  # those that start a document in an unspaced language


ALL_SPACED = Spacing()


class PrefixSpace(NamedTuple):
    """Where a tokenizer puts a space of its own, so that a first word is like any other."""

    at_start: bool = False
    after_added: bool = False  # after an added token
    unless_before: str = ""  # the characters that count as such a space already


NO_PREFIX = PrefixSpace()


def find_spacing(text: bytes, preceding: str = "") -> Spacing:
    """The spacing of tidy lines. `preceding` is how the line before them ends, if there is one."""
    text = f"{preceding}\n".encode() + text
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    is_blank = np.append(starts == ends, True)
    tails = np.maximum(starts, ends - _LONGEST_END)
    ends_unspaced = _MAY_END_UNSPACED[data[ends - 1]]
    ends_unspaced[ends_unspaced] = [
        _UNSPACED_END.search(text[start:end].decode(errors="ignore")) is not None
        for start, end in zip(tails[ends_unspaced], ends[ends_unspaced], strict=True)
    ]
    # Line n of the text is line n + 1 here.
    attached = np.flatnonzero(ends_unspaced & ~is_blank[1:])
    opening = np.flatnonzero(is_blank[:-2] & ends_unspaced[1:])
    return Spacing(attached.tolist(), opening.tolist())


def after_spaces(text: bytes, spacing: Spacing) -> bytes:
    """Put a space before each sentence that has one in running text, or models learn `end.Next`."""
    return with_prefix_spaces(text, (), [*spacing.attached, *spacing.opening])


def with_prefix_spaces(text: bytes, unless: tuple[bytes, ...], but: Sequence[int] = ()) -> bytes:
    """Put a space before each line, `unless` it starts so, is empty, or has a number in `but`."""
    data, starts = _line_starts(text)
    first_bytes = data[starts]
    is_wanted = first_bytes != ord("\n")
    doubtful = np.flatnonzero(np.isin(first_bytes, [each[0] for each in unless]))
    is_wanted[doubtful] = [not text.startswith(unless, at) for at in starts[doubtful].tolist()]
    is_wanted[np.array(but, np.int64)] = False
    return _with_byte(data, starts[is_wanted], ord(" "))


def with_prefix(text: bytes, numbers: Sequence[int], byte: int) -> bytes:
    """The text with a byte before the lines of these numbers."""
    if not numbers:
        return text
    data, starts = _line_starts(text)
    return _with_byte(data, np.sort(starts[np.array(numbers)]), byte)


def _with_byte(data: Array, places: Array, byte: int) -> bytes:
    out = np.empty(len(data) + len(places), np.uint8)
    insert_byte(data, places, byte, out)
    return out.tobytes()


def _line_starts(text: bytes) -> tuple[Array, Array]:
    data = np.frombuffer(text, np.uint8)
    return data, np.append(0, np.flatnonzero(data == ord("\n")) + 1)[:-1]
