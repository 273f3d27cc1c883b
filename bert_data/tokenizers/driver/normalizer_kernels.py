"""Normalizing UTF-8 by table, and leaving gaps where a character's neighbours matter."""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bytes_between, copy_bytes, lowest_one
from bert_data.native.jit import inline, kernel
from bert_data.tokenizers.driver.text_kernels import BLANK, NEWLINE, decode_utf8, start_of_character

# The longest replacement that a table can hold, in bytes.
MAX_REPLACEMENT = 16
# Two neighbours affect each other if the first `opens` a bit that the second `joins`.
# Everything opens this one, the start of a line too.
ANYTHING = 1
# Only a character that may take the space after it into its grapheme opens this one.
SPACE_AFTER = 2

ENTRY = np.dtype(
    [("offset", np.uint32), ("size", np.uint8), ("opens", np.uint8), ("joins", np.uint8)],
    align=True,
)


class NormalizerTable(NamedTuple):
    entries: Array  # an ENTRY for each of the first code points, and a last one for all others
    replacements: Array  # uint8, with padding
    keeps_ascii: bool  # whether printable ASCII stays as it is, and joins nothing


@inline
def _entry_of(table: NormalizerTable, code: int) -> Any:
    return table.entries[np.uint64(min(code, len(table.entries) - 1))]


@inline
def _end_of_context(table: NormalizerTable, text: Array, at: int) -> int:
    """The offset of the next line end, or of the next space that starts a new grapheme."""
    opens = SPACE_AFTER
    while text[at] != NEWLINE and (text[at] != BLANK or opens & SPACE_AFTER):
        code, width = decode_utf8(text, at)
        opens = _entry_of(table, code)["opens"]
        at += width
    return at


@inline
def _start_of_context(
    table: NormalizerTable, text: Array, at: int, written: int, floor: int
) -> tuple[int, int]:
    """Go back to the last space, or to `floor`. Returns it, and the bytes written before it."""
    while at > floor and text[at] != BLANK:
        at -= 1
        if text[at] & 0xC0 != 0x80:
            written -= _entry_of(table, decode_utf8(text, at)[0])["size"]
    return at, written


@kernel
def normalize(
    table: NormalizerTable, text: Array, size: int, out: Array, gaps: Array, line_stops: Array
) -> tuple[int, int, int]:
    """Write the text's normal form, except for the spans that the table cannot do.

    Each of those is a row of `gaps`: its start and stop in `text`, and its place in `out`. Returns
    the numbers of bytes, gaps and lines.
    """
    at = written = floor = gap_count = lines = 0
    opens = ANYTHING
    while at < size:
        if table.keeps_ascii and BLANK <= text[at] < 0x7F:
            plain = lowest_one(~bytes_between(text, at, BLANK, 0x7E))
            copy_bytes(out, written, text, at, 64)
            at += plain
            written += plain
            opens = table.entries[text[at - 1]]["opens"]
        elif text[at] == NEWLINE:
            out[written] = NEWLINE
            line_stops[lines] = at
            floor = at = at + 1
            written += 1
            lines += 1
            opens = ANYTHING
        else:
            code, width = decode_utf8(text, at)
            entry = _entry_of(table, code)
            if opens & entry["joins"]:
                start, written = _start_of_context(table, text, at, written, floor)
                floor = at = _end_of_context(table, text, at)
                gaps[gap_count, 0] = start
                gaps[gap_count, 1] = at
                gaps[gap_count, 2] = written
                gap_count += 1
                opens = ANYTHING
            else:
                copy_bytes(out, written, table.replacements, entry["offset"], MAX_REPLACEMENT)
                at += width
                written += entry["size"]
                opens = entry["opens"]
    return written, gap_count, lines


@kernel
def strip_lines(text: Array, starts: Array, stops: Array, left: Array, right: Array) -> None:
    """Move each line's bounds inwards, past the code points that are set in `left` and `right`."""
    for line in range(len(starts)):
        while starts[line] < stops[line]:
            code, width = decode_utf8(text, starts[line])
            if code >= len(left) or not left[code]:
                break
            starts[line] += width
        while starts[line] < stops[line]:
            last = start_of_character(text, stops[line])
            code = decode_utf8(text, last)[0]
            if code >= len(right) or not right[code]:
                break
            stops[line] = last
