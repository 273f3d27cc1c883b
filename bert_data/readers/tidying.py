"""Stripping lines and composing them to NFC.

One emoji makes Python keep a whole string in four bytes a character, and each step copies it. So a
huge line is taken a piece at a time. A piece starts at a space, across which NFC changes nothing.
"""

import unicodedata
from collections.abc import Callable, Iterator
from typing import AnyStr

import numpy as np

from bert_data.arrays import Array

PIECE_LENGTH = 1 << 20

# Gives the start and stop of at least the lines that tidying changes, and the count of LFs.
LineFinder = Callable[[bytes], tuple[Array, int]]

_LINE_FEED, _CARRIAGE_RETURN, _SPACE, _LAST_ASCII = b"\n\r \x7f"
_ASCII_SPACES = bytes(byte for byte in range(128) if chr(byte).isspace())  # as `str.strip` has them


def tidy_lines(text: bytes, nfc: bool) -> list[bytes]:
    """The lines, stripped and composed to NFC. Raises UnicodeDecodeError on invalid UTF-8."""
    return [_tidy_line(line, nfc) for line in text.splitlines()]


def with_line_feeds(text: bytes) -> bytes:
    """The text with an LF for each CRLF and each lone CR."""
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def count_lines(text: bytes) -> int:
    """The number of line feeds. `bytes.count` is many times slower, and holds the GIL."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _LINE_FEED))


def find_unusual_lines(text: bytes) -> tuple[Array, int]:
    """A `LineFinder` that takes every line with a space at an end, a CR, or more than ASCII."""
    data = np.frombuffer(text, np.uint8)
    stops = np.flatnonzero(data == _LINE_FEED)
    starts = np.append(0, stops[:-1] + 1)
    may_change = np.maximum.reduceat(data, starts) > _LAST_ASCII
    may_change |= (np.minimum(data[starts], data[stops - 1]) <= _SPACE) & (starts < stops)
    may_change[np.searchsorted(stops, np.flatnonzero(data == _CARRIAGE_RETURN))] = True
    return np.stack([starts[may_change], stops[may_change]], axis=1), len(stops)


def tidy_text(text: bytes, nfc: bool, find: LineFinder = find_unusual_lines) -> tuple[bytes, int]:
    """The tidy lines, each ending in LF, and their number.

    Only the lines that `find` gives are looked at: a loop over all keeps other threads waiting.
    """
    if not text:
        return text, 0
    if not text.endswith(b"\n"):
        text += b"\n"
    bounds, count = find(text)
    pieces, done = [], 0
    for start, stop in zip(*bounds.T.tolist(), strict=True):
        line = text[start:stop]
        if b"\r" in line:
            return tidy_text(with_line_feeds(text), nfc, find)
        tidy = _tidy_line(line, nfc)
        if tidy != line:
            pieces += [text[done:start], tidy]
            done = stop
    return b"".join([*pieces, text[done:]]), count


def tidy_paragraph(line: bytes, nfc: bool) -> str:
    """One line, stripped and composed, as a string."""
    if len(line) <= PIECE_LENGTH:
        return _composed(line, nfc).strip()
    return _tidy_line(line, nfc).decode()


def compose(text: bytes) -> bytes:
    """UTF-8 in NFC. Other bytes, such as the line ends of a verbatim document, stay as they are."""
    if text.isascii():
        return text
    pieces = (piece.decode(errors="surrogateescape") for piece in _pieces(text, b" "))
    composed = (unicodedata.normalize("NFC", piece) for piece in pieces)
    return b"".join(piece.encode(errors="surrogateescape") for piece in composed)


def compose_in_place(paragraphs: list[str]) -> None:
    """Compose each paragraph to NFC. A huge one is freed before its new form is made."""
    for number in range(len(paragraphs)):
        if len(paragraphs[number]) <= PIECE_LENGTH:
            paragraphs[number] = unicodedata.normalize("NFC", paragraphs[number])
            continue
        text = bytearray()
        for piece in _pieces(paragraphs[number], " "):
            text += unicodedata.normalize("NFC", piece).encode()
        paragraphs[number] = ""
        paragraphs[number] = text.decode()


def _tidy_line(line: bytes, nfc: bool) -> bytes:
    if line.isascii():
        return line.strip(_ASCII_SPACES)
    if len(line) <= PIECE_LENGTH:
        return _composed(line, nfc).strip().encode()
    text = bytearray()
    end = 0  # of all but the spaces at the end
    for piece in _pieces(line, b" "):
        words = _composed(piece, nfc) if text else _composed(piece, nfc).lstrip()
        if words.strip():
            end = len(text) + len(words.rstrip().encode())
        text += words.encode()
    del text[end:]
    return bytes(text)


def _composed(text: bytes, nfc: bool) -> str:
    # Files joined with `cat` have a byte order mark where each one began.
    words = text.decode().replace("\ufeff", "")
    return unicodedata.normalize("NFC", words) if nfc else words


def _pieces[AnyStr: (bytes, str)](text: AnyStr, space: AnyStr) -> Iterator[AnyStr]:
    start = 0
    while (stop := text.find(space, start + PIECE_LENGTH)) >= 0:
        yield text[start:stop]
        start = stop
    yield text[start:]
