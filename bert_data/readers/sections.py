"""Sections: documents, with the very long ones cut at lines that are picked by their hash.

`build-vocab` weights a word by the sections that it is in, so that text with no blank lines still
gets sensible weights. Its chunks end where sections do, so the weights do not depend on the cuts.
"""

import zlib
from typing import BinaryIO

from bert_data.readers.tidying import tidy_lines

_MEAN_LINES = 1024
_WINDOWS = (64 << 10, 2 << 20)


def mark_sections(text: bytes) -> bytes:
    """Add an empty line after each tidy line that ends a section."""
    return b"\n".join(line + b"\n" if _ends_section(line) else line for line in text.split(b"\n"))


def first_section_end(file: BinaryIO) -> int:
    """How far it is to the end of the next blank line or, failing that, section; 0 if too far."""
    window = b""
    for size in _WINDOWS:
        window += file.read(size)
        lines = window.splitlines(keepends=True)[:-1]  # The last may be cut off.
        for number, line in enumerate(lines):
            if line.isspace():
                return sum(map(len, lines[: number + 1]))
    if len(window) < sum(_WINDOWS):
        return len(window)
    tidied = tidy_lines(b"".join(lines).decode(errors="replace").encode(), nfc=True)
    last = next((number for number, line in enumerate(tidied) if _ends_section(line)), -1)
    return sum(map(len, lines[: last + 1]))


def _ends_section(line: bytes) -> bool:
    return zlib.crc32(line) % _MEAN_LINES == 1
