"""Checking, hashing and copying UTF-8, which may be invalid or cut in mid-character."""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bytes_between, copy_bytes, lowest_one
from bert_data.native.jit import inline, kernel
from bert_data.readers.documents import CARRIAGE_RETURN, LINE_FEED

BASE = 0x9E3779B97F4A7C15
REPLACEMENT = 0xFFFD
_FIRST_STAND_IN = min(CARRIAGE_RETURN + LINE_FEED)
_OTHER_SPACES = (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)

# The commonest characters that NFC never changes, moves, or composes with an earlier one.
STABLE_RANGES = (
    (0x0000, 0x02FF),  # Latin
    (0x0388, 0x0482),  # Greek and Cyrillic
    (0x048A, 0x058F),  # more Cyrillic, and Armenian
    (0x05D0, 0x060F),  # Hebrew
    (0x061B, 0x064A),  # Arabic
    (0x066A, 0x066F),
    (0x0671, 0x06D5),
    (0x1E00, 0x1EFF),  # Vietnamese
    (0x2002, 0x20CF),  # punctuation and currencies
    (0x2100, 0x2125),  # symbols
    (0x212C, 0x2328),
    (0x232B, 0x27FF),
    (0x3000, 0x3029),  # wide punctuation
    (0x3041, 0x3096),  # Hiragana
    (0x30A0, 0x9FFF),  # Katakana, lone jamo and ideographs
    (0xAC00, 0xD7A3),  # Hangul
    (0xFF01, 0xFFEF),  # wide and half-width forms
)
_is_stable = np.zeros(0x10000, bool)
for _first, _last in STABLE_RANGES:
    _is_stable[_first : _last + 1] = True
_STABLE_BITS = np.packbits(_is_stable, bitorder="little")

# Two polynomials in BASE, whose nth term is for the nth byte that is not whitespace.
DIGEST = np.dtype(
    [
        ("bytes", np.uint64),  # of those bytes
        ("gaps", np.uint64),  # of 1 for each that follows whitespace, and 0 for the others
        ("length", np.uint64),  # the number of terms
    ]
)

# Those bytes are gathered in a buffer, since a dot product with the powers is far quicker than
# Horner's rule.
_WINDOW, _GATHERED = 64, 1024
BUFFER_BYTES = _GATHERED + 2 * _WINDOW
_POWERS = np.array([pow(BASE, n, 1 << 64) for n in range(BUFFER_BYTES)], np.uint64)


@inline
def read_character(text: Array, at: int, stop: int) -> tuple[int, int]:
    """The code point at `at`, and its width. A stand-in for a line end reads as a line feed."""
    lead = int(np.int64(text[np.uint64(at)]))
    if lead < 0x80:
        return lead, 1
    if lead >= _FIRST_STAND_IN:
        return 0x0A, 1
    if 0xE0 <= lead < 0xF0 and at + 3 <= stop:
        second, third = text[np.uint64(at + 1)] & 0x3F, text[np.uint64(at + 2)] & 0x3F
        return int(np.int64((lead & 0x0F) << 12 | second << 6 | third)), 3
    width = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if lead < 0xC0 or at + width > stop:
        return REPLACEMENT, 1
    code = lead & 0x7F >> width
    for following in range(at + 1, at + width):
        code = code << 6 | text[np.uint64(following)] & 0x3F
    return min(code, 0x10FFFF), width


@inline
def _is_space(code: int) -> bool:
    if code < 0x80:
        return code == 0x20 or 0x09 <= code <= 0x0D or 0x1C <= code <= 0x1F
    if code > 0x3000:
        return False
    return 0x2000 <= code <= 0x200A or code in _OTHER_SPACES


@inline
def _is_left_alone_by_nfc(code: int) -> bool:
    return code <= 0xFFFF and _STABLE_BITS[code >> 3] >> (code & 7) & 1 != 0


@inline
def _width_if_tidy(text: Array, at: int, line_start: int) -> int:
    """The width of a character beyond ASCII, or 0 if it may be invalid, composed or stripped."""
    lead = text[at]
    if not 0xC2 <= lead <= 0xEF or lead == 0xE0 or text[at + 1] & 0xC0 != 0x80:
        return 0
    code, width = read_character(text, at, len(text))
    if text[at + width - 1] & 0xC0 != 0x80 or not _is_left_alone_by_nfc(code):
        return 0
    is_at_an_end = at == line_start or text[at + width] == 0x0A
    return 0 if is_at_an_end and _is_space(code) else width


@kernel
def list_untidy_lines(text: Array, bounds: Array) -> tuple[int, int]:
    """List the start and stop of each line that might be invalid or untidy, or has a CR.

    The text ends in a line feed. Returns the number of those lines, and of all.
    """
    at = count = lines = 0
    while at < len(text):
        start, is_tidy = at, True
        while text[at] != 0x0A:
            if text[at] >= 0x80:
                width = _width_if_tidy(text, at, start)
                is_tidy &= width > 0
            elif text[at] >= 0x20 and at + _WINDOW < len(text):
                width = lowest_one(~bytes_between(text, at, 0x20, 0x7F))
            else:
                width = 1
                is_tidy &= text[at] != 0x0D
            at += max(width, 1)
        if start < at and not (is_tidy and text[start] > 0x20 and text[at - 1] > 0x20):
            bounds[count, 0], bounds[count, 1] = start, at
            count += 1
        at += 1
        lines += 1
    return count, lines


@inline
def _gather_ascii(
    text: Array, at: int, size: int, follows_space: bool, buffer: Array, count: int
) -> tuple[bool, int, np.uint64]:
    """Like `_gather`, for up to a window of printable ASCII. `count` bytes are there already."""
    spaces = bytes_between(text, at, 0x20, 0x20)
    start, of_gaps = 0, np.uint64(0)
    while start < size:
        stop = min(lowest_one(spaces), size)
        copy_bytes(buffer, count, text, at + start, _WINDOW)
        of_gaps += _POWERS[np.uint64(count)] * np.uint64(follows_space & (stop > start))
        count += stop - start
        follows_space = stop < size
        spaces &= spaces - 1
        start = stop + 1
    return follows_space, count, of_gaps


@inline
def _gather(
    text: Array, at: int, stop: int, follows_space: bool, buffer: Array
) -> tuple[int, bool, int, np.uint64, bool]:
    """Copy text without its whitespace, until the buffer is full.

    Returns where it stopped, whether that follows a space, the bytes in the buffer, their
    polynomial of gaps, and whether NFC might change them.
    """
    count, of_gaps, may_compose = 0, np.uint64(0), False
    while at < stop and count < _GATHERED:
        has_room = at + 2 * _WINDOW <= len(text)
        if has_room and 0x20 < text[np.uint64(at)] < 0x80:
            size = min(lowest_one(~bytes_between(text, at, 0x20, 0x7F)), stop - at)
            follows_space, count, gaps = _gather_ascii(text, at, size, follows_space, buffer, count)
            of_gaps += gaps
            at += size
            continue
        code, width = read_character(text, at, stop)
        is_space = _is_space(code)
        if not is_space:
            if has_room:
                copy_bytes(buffer, count, text, at, 4)
            else:
                for each in range(width):
                    buffer[count + each] = text[at + each]
            of_gaps += _POWERS[np.uint64(count)] * np.uint64(follows_space)
            count += width
            may_compose |= not _is_left_alone_by_nfc(code)
        follows_space = is_space
        at += width
    return at, follows_space, count, of_gaps, may_compose


@kernel
def digest_slices(
    text: Array, starts: Array, stops: Array, buffer: Array, digests: Array, may_compose: Array
) -> None:
    """Fill in each slice's digest, and whether NFC might change it."""
    for index in range(len(digests)):
        digest = digests[index]
        digest.bytes = digest.gaps = digest.length = may_compose[index] = 0
        at, follows_space, scale = starts[index], True, np.uint64(1)
        while at < stops[index]:
            at, follows_space, count, of_gaps, is_unstable = _gather(
                text, at, stops[index], follows_space, buffer
            )
            of_bytes = np.uint64(0)
            for each in range(np.uint64(count)):
                of_bytes += buffer[each] * _POWERS[each]
            digest.bytes += scale * of_bytes
            digest.gaps += scale * of_gaps
            digest.length += np.uint64(count)
            may_compose[index] |= is_unstable
            scale *= _POWERS[count]


@kernel
def copy_slices(source: Array, starts: Array, stops: Array, target: Array) -> None:
    """Copy slices of `source` to `target`, end to end."""
    done = 0
    for index in range(len(starts)):
        start, size = starts[index], stops[index] - starts[index]
        for at in range(size):
            target[np.uint64(done + at)] = source[np.uint64(start + at)]
        done += size
