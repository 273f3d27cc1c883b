"""Mapping look-alike characters to ASCII for the detectors, and their spans back to the line."""

import re
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain

# These are the contents of character classes.
INVISIBLE = "\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_SPACES = "\xa0\u2000-\u200a\u202f\u205f\u3000"
_HYPHENS = "\u2010\u2011\ufe63"
# These are punctuation or letters in prose, so they are mapped only between the digits of a number.
_DASHES = "\u2012-\u2015\u2212\u2500\u30fc\uff70\u3161"
_DOTS = "\xb7\u2027\u30fb\u318d"
SEPARATORS = rf"\- ()./_~（）．－／{_SPACES}{_HYPHENS}{_DASHES}{_DOTS}"

_FULL_WIDTH_OFFSET = ord("Ａ") - ord("A")
_LOOK_ALIKE = re.compile(
    rf"""
    (?=[^\x00-\x7f])
    (?: (?P<digit> \d )
      | (?P<full_width> [Ａ-Ｚａ-ｚ＠．－＋＿／：＝％＆] | （(?=[\d+＋]) | (?<=\d)） )
      | (?P<space> [{_SPACES}] )
      | (?P<hyphen> [{_HYPHENS}] | (?:(?<=[\d)）])|(?<=\d\s)) [{_DASHES}] (?=\s?\d) )
      | (?P<dot> (?<=\d) [{_DOTS}] (?=\d) )
    )
    """,
    re.VERBOSE,
)
_ASCII_SEPARATORS = {"space": " ", "hyphen": "-", "dot": "."}
_VISIBLE_RUN = re.compile(f"[^{INVISIBLE}]+")


class NormalizedLine:
    """A line, and its `text` with look-alikes in ASCII and optionally no invisible characters."""

    def __init__(self, line: str, skips_invisible: bool) -> None:
        self._line = line
        self._offsets: Sequence[int] = range(len(line))  # in `line`, of each character of `text`
        if skips_invisible:
            runs = list(_VISIBLE_RUN.finditer(line))
            self._offsets = array("q", chain.from_iterable(range(*run.span()) for run in runs))
            line = "".join(run[0] for run in runs)
        self.text = line if line.isascii() else _LOOK_ALIKE.sub(_convert_to_ascii, line)

    def replace_spans(self, spans: Iterable[tuple[int, int]], replacement: str) -> str:
        """Return the original line with `replacement` for each of the sorted `spans` of `text`."""
        pieces: list[str] = []
        offset = 0
        for start, stop in spans:
            pieces += self._line[offset : self._offsets[start]], replacement
            offset = self._offsets[stop - 1] + 1
        return "".join([*pieces, self._line[offset:]])


def _convert_to_ascii(match: re.Match[str]) -> str:
    if match["digit"]:
        return str(int(match[0]))
    if match["full_width"]:
        return chr(ord(match[0]) - _FULL_WIDTH_OFFSET)
    return _ASCII_SEPARATORS[str(match.lastgroup)]
