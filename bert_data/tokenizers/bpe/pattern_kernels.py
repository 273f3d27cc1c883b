"""The regular expressions that split text into words for byte-level BPE, written out as loops."""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import inline
from bert_data.tokenizers.driver.text_kernels import (
    BLANK,
    CARRIAGE_RETURN_STAND_IN,
    decode_utf8,
)

# The classes of characters. A LONE_DIGIT is one that an earlier step has cut out of the text.
OTHER, LETTER, NUMBER, SPACE, LONE_DIGIT = range(5)

_APOSTROPHE = ord("'")
_S, _T, _M, _D, _R, _V, _E, _L = b"stmdrvel"
_LONG_S_FIRST, _LONG_S_SECOND = "ſ".encode()  # It matches "s" where case is ignored.
_LOWER_CASE = 0x20


@inline
def end_of_gpt2_word(text: Array, start: int, end: int, classes: Array) -> tuple[int, int]:
    r"""Where a word ends, and the class of its characters.

    's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
    """
    contraction = _contraction_length(text, start, end, 0)
    if contraction:
        return start + contraction, LETTER
    at = start + (text[start] == BLANK and start + 1 < end)
    code, width = decode_utf8(text, at)
    kind = classes[code]
    if kind == LONE_DIGIT:
        return (at + width, NUMBER) if at == start else (at, SPACE)
    last, at = _end_of_run(text, at, end, classes, kind)
    return _without_last_space(text, start, last, at, end, classes) if kind == SPACE else at, kind


@inline
def end_of_llama_word(
    text: Array, start: int, end: int, classes: Array, max_digits: int
) -> tuple[int, int]:
    r"""Where a word ends, and the class of its characters. Qwen 2's has one digit, not three.

    (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*
    |\s*[\r\n]+|\s+(?!\S)|\s+
    """
    contraction = _contraction_length(text, start, end, _LOWER_CASE)
    if contraction:
        return start + contraction, LETTER
    code, width = decode_utf8(text, start)
    kind, at = classes[code], start + width
    if kind == NUMBER:
        for _ in range(max_digits - 1):
            code, width = decode_utf8(text, at)
            at += width * (at < end and classes[code] == NUMBER)
        return at, NUMBER
    following = classes[decode_utf8(text, at)[0]] if at < end else SPACE
    if kind == LETTER or (following == LETTER and not _is_line_end(text[start])):
        return _end_of_run(text, at, end, classes, LETTER)[1], LETTER
    if kind == OTHER or (following == OTHER and text[start] == BLANK):
        at = _end_of_run(text, at, end, classes, OTHER)[1]
        while at < end and _is_line_end(text[at]):
            at += 1
        return at, OTHER
    last, at = _end_of_run(text, start, end, classes, SPACE)
    for stop in range(at, start, -1):
        if _is_line_end(text[stop - 1]):
            return stop, SPACE
    return _without_last_space(text, start, last, at, end, classes), SPACE


@inline
def _contraction_length(text: Array, at: int, end: int, case_bit: int) -> int:
    if text[at] != _APOSTROPHE or at + 1 == end:
        return 0
    if case_bit and text[at + 1] == _LONG_S_FIRST and text[at + 2] == _LONG_S_SECOND:
        return 3
    first, second = text[at + 1] | case_bit, text[at + 2] | case_bit if at + 2 < end else 0
    if first == _S or first == _T or first == _M or first == _D:
        return 2
    return 3 * (((first == _R or first == _V) and second == _E) or (first == _L and second == _L))


@inline
def _end_of_run(text: Array, at: int, end: int, classes: Array, kind: int) -> tuple[int, int]:
    """The start and the end of the last character in a run of one class."""
    last = at
    while at < end:
        code, width = decode_utf8(text, at)
        if classes[np.uint64(code)] != kind:
            break
        last, at = at, at + width
    return last, at


@inline
def _without_last_space(
    text: Array, start: int, last: int, stop: int, end: int, classes: Array
) -> int:
    """The end of a word of whitespace, which leaves its last character to a word that follows."""
    is_followed = stop < end and classes[decode_utf8(text, stop)[0]] != LONE_DIGIT
    return last if is_followed and last > start else stop


@inline
def _is_line_end(byte: int) -> bool:
    return byte >= CARRIAGE_RETURN_STAND_IN
