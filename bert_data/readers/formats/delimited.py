"""The rows of a CSV or TSV file, as spreadsheets and scripts write them.

A quoted field may span lines, so a stray quote could swallow the rows after it. The `csv` module
cannot go back for them, and ends a row at any CR. This parser reads ahead, and can put lines back.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from bert_data.readers.decoding import MAX_LINE_BYTES
from bert_data.readers.formats.rows import RowFault

# Each row comes with the line that it starts on. A broken one comes as its fault.
SplitRows = Iterator[tuple[int, list[str] | RowFault]]

_WITHIN_QUOTES = re.compile(r'(?:[^"]++|"")*+')
_PADDED_QUOTED_FIELD = re.compile(rf' *+"({_WITHIN_QUOTES.pattern})" *+')
# A number, a date or a code such as r17. Prose seldom has one right before a comma.
_ID = re.compile(r" ?(?=[!-~]*?\d)[!-~]++")
_DECIMAL_COMMA = re.compile(r"\d,\d")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Text may have this many commas on each of this many lines, and so look like rows.
_MOST_FIELDS_BY_CHANCE, _MOST_ROWS_BY_CHANCE = 3, 50
# A file with this many fields of several lines is one whose writer quotes line ends.
_FIELDS_TO_SHOW_QUOTING = 3
_ESCAPE = 'put the field in quotes and write each " within it as ""'


def with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Make each line end LF. A lone CR is one only if the file's first line ends in it."""
    head = []
    first_end = None
    for block in blocks:
        head.append(block)
        if (first_end := re.search(rb"\r?\n|\r", block)) or sum(map(len, head)) > MAX_LINE_BYTES:
            break
    ends_in_cr = first_end is not None and first_end[0] == b"\r"
    for block in chain(head, blocks):
        block = block.replace(b"\r\n", b"\n")
        yield block.replace(b"\r", b"\n") if ends_in_cr else block


def split_rows(
    lines: Iterable[str],
    delimiter: str,
    first_line: int = 1,
    width: int = 0,
    trusts_quotes: bool = False,
    skips_spaces: bool = False,
) -> SplitRows:
    """Split `lines`, which are without their ends, into rows. `width` is the header's, if known.

    With `skips_spaces`, a quoted field may have spaces around it, as in `1, "a, b"`.
    """
    return _Parser(iter(lines), delimiter, width, trusts_quotes, skips_spaces).rows(first_line)


class _Parser:
    def __init__(
        self,
        lines: Iterator[str],
        delimiter: str,
        width: int,
        trusts_quotes: bool,
        skips_spaces: bool,
    ) -> None:
        self._lines = lines
        self._put_back: deque[str] = deque()
        self._delimiter = delimiter
        self._width = width
        self._trusts_quotes = trusts_quotes
        self._skips_spaces = skips_spaces
        self._multiline_rows = 0
        # Between tabs, spreadsheets quote as in CSV, but scripts write quotes as they are.
        self._allows_stray_quotes = delimiter == "\t"

    def rows(self, number: int) -> SplitRows:
        while (line := self._next_line()) is not None:
            if '"' in line:
                spanned = [line]
                yield number, self._row_with_quotes(spanned)
                number += len(spanned)
                continue
            for row in self._rows_between_crs(line) if "\r" in line else [line]:
                yield number, row.split(self._delimiter)
            number += 1

    def _next_line(self) -> str | None:
        return self._put_back.popleft() if self._put_back else next(self._lines, None)

    def _rows_between_crs(self, line: str) -> list[str]:
        """A CR is part of the text unless whole rows stand around it, as in joined files."""
        parts = [part for part in line.split("\r") if part]
        are_rows = self._width > 1 and all(self._has_width(part) for part in parts)
        return parts if are_rows else [line]

    def _row_with_quotes(self, spanned: list[str]) -> list[str] | RowFault:
        """The row that starts with the one line in `spanned`, which is left with all its lines."""
        fields = self._split(spanned, may_span=True)
        if fields is not None and not self._swallows_rows(spanned, fields):
            self._multiline_rows += len(spanned) > 1
            return fields
        count = len(spanned)
        if self._allows_stray_quotes:
            self._keep(spanned, 1)
            return self._split(spanned, may_span=False) or []
        if fields is None:
            self._keep(spanned, self._lines_of_broken_row(spanned))
            return RowFault("its quotes do not pair up", _ESCAPE)
        self._keep(spanned, 1)
        return RowFault(
            f"a quote opens a field of {count:,} lines, which look like rows of their own",
            f"{_ESCAPE}, pass --no-format-check if they really are one field",
        )

    def _keep(self, spanned: list[str], count: int) -> None:
        """Put back all but the first lines."""
        self._put_back.extendleft(reversed(spanned[count:]))
        del spanned[count:]

    def _split(self, spanned: list[str], may_span: bool) -> list[str] | None:
        """The fields of a row, or None if its quotes do not pair up. Adds the lines it reads."""
        fields: list[str] = []
        line = spanned[0]
        start = 0
        while start <= len(line):
            padded = self._skips_spaces and _PADDED_QUOTED_FIELD.match(line, start)
            if padded and line[padded.end() : padded.end() + 1] in ("", self._delimiter):
                fields.append(padded[1].replace('""', '"'))
                start = padded.end() + 1
                continue
            if line.startswith('"', start):
                has_column = not self._width or len(fields) < self._width
                parts, stop = self._up_to_quote(spanned, start + 1, may_span and has_column)
                line = spanned[-1]
                if line[stop : stop + 2] in ('"', '"' + self._delimiter):
                    fields.append("\n".join(parts).replace('""', '"'))
                    start = stop + 2
                    continue
                if len(parts) > 1 or not self._allows_stray_quotes:
                    return None
            stop = line.find(self._delimiter, start)
            stop = len(line) if stop < 0 else stop
            fields.append(line[start:stop])
            start = stop + 1
        return fields

    def _up_to_quote(self, spanned: list[str], start: int, may_span: bool) -> tuple[list[str], int]:
        """The lines of a field up to its first lone quote, and where that is in the last one."""
        parts = []
        size = 0
        line: str | None = spanned[-1]
        while line is not None:
            within = _WITHIN_QUOTES.match(line, start)
            assert within
            parts.append(within[0])
            size += len(within[0]) + 1
            if within.end() < len(line) or not may_span or size > MAX_LINE_BYTES:
                return parts, within.end()
            if (line := self._next_line()) is not None:
                spanned.append(line)
            start = 0
        return parts, len(spanned[-1])

    def _swallows_rows(self, spanned: Sequence[str], fields: Sequence[str]) -> bool:
        """Whether a row of several lines is really several rows, between two stray quotes."""
        if len(spanned) == 1 or self._width < 2:
            return False
        lines = [line for line in spanned if line.strip()]
        if self._allows_stray_quotes:  # Text has no tabs, so their number is proof enough.
            return sum(map(self._has_width, lines)) > max(1, len(lines) / 2)
        is_whole = len(fields) >= self._width and not any(fields[self._width :])
        if is_whole and (self._trusts_quotes or self._has_escaped_quotes(lines, fields)):
            return False
        # Text does have commas, so the lines must also be like the row's other fields.
        ids = [column for column, it in enumerate(fields[: self._width]) if _ID.fullmatch(it)]
        rows = [line for line in lines if self._looks_like(line, fields, ids)]
        if len(rows) <= len(lines) * 2 / 3:
            return False
        if not is_whole:
            return True
        if len(rows) == self._width == 2 and any(map(_DECIMAL_COMMA.search, rows)):
            return False
        telling = [row for row in rows if self._could_not_be_text(row, fields)]
        return len(telling) >= self._rows_to_tell(bool(ids)) or len(rows) > _MOST_ROWS_BY_CHANCE

    def _has_escaped_quotes(self, lines: Sequence[str], fields: Sequence[str]) -> bool:
        """Whether a field of several lines has `""` in it, other than as a row's empty cell."""
        quotes = sum(field.count('"') for field in fields if "\n" in field)
        return quotes > sum(line.split(self._delimiter).count('""') for line in lines[1:-1])

    def _rows_to_tell(self, has_ids: bool) -> int:
        """How many lines like rows show stray quotes. Among many real fields, a few are chance."""
        if self._multiline_rows < _FIELDS_TO_SHOW_QUOTING:
            return 2 if has_ids else 3
        return 3 if has_ids else 9

    def _looks_like(self, line: str, fields: Sequence[str], ids: Sequence[int]) -> bool:
        """Whether a line could be a row like `fields`, which has ids in these columns."""
        cells = line.split(self._delimiter)
        if len(cells) < self._width:
            return False
        pairs = zip(cells[1:], fields[1:], strict=False)
        if any(cell.startswith(" ") and not field.startswith(" ") for cell, field in pairs):
            return False  # In prose, a space follows a comma.
        return any(_ID.fullmatch(cells[column]) for column in ids) if ids else self._has_width(line)

    def _could_not_be_text(self, row: str, fields: Sequence[str]) -> bool:
        """Whether a line that has a row's commas is unlikely to have them by chance."""
        if self._width > _MOST_FIELDS_BY_CHANCE:
            return True
        cells = _THOUSANDS_COMMA.sub("", row).removesuffix('"').split(self._delimiter)
        has_like_lengths = all(
            "\n" in field or len(cell) <= 2 * len(field) + 8
            for cell, field in zip(cells, fields, strict=False)
        )
        return len(cells) >= self._width and all(cells[:2]) and has_like_lengths

    def _lines_of_broken_row(self, spanned: Sequence[str]) -> int:
        """How many of the lines that an unpaired quote reached are its own row's."""
        has_id = _ID.fullmatch(spanned[0].partition(self._delimiter)[0])

        def is_text(line: str) -> bool:
            first, *others = line.split(self._delimiter)
            if 1 + len(others) < self._width:
                return True
            return bool(has_id and others and others[0][:1] == " " and not _ID.fullmatch(first))

        # The quote that ended the search may be the one that opens the next row's field.
        opens_field = re.search(rf'(^|{re.escape(self._delimiter)})"', spanned[-1])
        own = spanned[1:-1] if opens_field else spanned[1:]
        return 1 + len(own) if all(map(is_text, own)) else 1

    def _has_width(self, line: str) -> bool:
        """Whether a line has the header's number of fields, not counting empty ones after them."""
        cells = line.split(self._delimiter)
        return len(cells) >= self._width and not any(cells[self._width :])
