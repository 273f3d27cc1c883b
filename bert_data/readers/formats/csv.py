"""A table with a header, whose fields are separated by commas, semicolons, tabs or bars."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, pairwise
from operator import itemgetter
from typing import NamedTuple

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.readers.decoding import each_line, transcode, whole_lines
from bert_data.readers.documents import Document
from bert_data.readers.formats.delimited import SplitRows, split_rows, with_line_feeds
from bert_data.readers.formats.rows import RowFault, RowReader, Rows, missing_key
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes

_LINES_TO_FIND_HEADER = 100
_AROUND_NAMES = "\ufeff \xa0\r"


class _Header(NamedTuple):
    """A row near the top of a file, split by one delimiter. It may be the header."""

    line: int
    last_line: int
    delimiter: str
    names: list[str]

    @property
    def filled_cells(self) -> int:
        """The number of named columns. The first always counts: pandas leaves it unnamed."""
        return 1 + sum(map(bool, self.names[1:]))


class DelimitedTable(InputFormat):
    def __init__(self, delimiters: str) -> None:
        self._delimiters = delimiters  # the likeliest first

    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        blocks = with_line_feeds(transcode(input_file, settings, notes, keep_line_ends=True))
        lines = each_line(whole_lines(input_file, blocks))
        head = list(islice(lines, _LINES_TO_FIND_HEADER))
        if not any(map(str.strip, head)):
            return iter(())
        header = self._find_header(input_file, head, settings)
        above = head[: header.line - 1]
        notes.count(
            "rows_above_header", sum(any(_names(it.split(header.delimiter))) for it in above)
        )
        rows = split_rows(
            chain(head[header.last_line :], lines),
            header.delimiter,
            header.last_line + 1,
            len(header.names),
            trusts_quotes=not settings.format_check,
            skips_spaces=f"{header.delimiter} " in head[header.line - 1],
        )
        columns = _columns(input_file, header, settings)
        reader = RowReader(
            input_file, self.unit, settings, notes, may_have_decimal_comma=header.delimiter != ","
        )
        return reader.documents(_with_names(rows, header, columns, notes))

    def _find_header(
        self, input_file: InputFile, head: list[str], settings: CorpusSettings
    ) -> _Header:
        """The first row that names a text key, if only titles are above it."""
        candidates = [
            header
            for delimiter in self._delimiters
            for header in _possible_headers(head, delimiter)
        ]
        wanted = {key.casefold() for key in settings.text_key}
        named = [it for it in candidates if wanted.intersection(map(str.casefold, it.names))]
        header = min(named, key=lambda it: (it.line, -len(it.names)), default=None)
        if header and not _is_within_a_table(header, candidates):
            return header
        above = [it for it in candidates if not header or it.line < header.line]
        first = max(
            above or [_Header(1, 1, "", [])],
            key=lambda it: (len(it.names) > 1, -it.line, len(it.names)),
        )
        fault = missing_key(settings, first.names, max_name_length=40)
        other_fix = (
            f"if line {header.line} is the header, delete the lines above it"
            if header
            else "if this is no table, rename it or read it alone with --input-format sentences"
        )
        raise BertDataError(
            f"{input_file}, line {first.line}: {fault.cause} among the columns",
            f"{fault.fix}, or {other_fix}",
        )


def _possible_headers(head: list[str], delimiter: str) -> Iterator[_Header]:
    rows = [*split_rows(head, delimiter, skips_spaces=True), (len(head) + 1, [])]
    for (line, fields), (next_line, _) in pairwise(rows):
        names = [] if isinstance(fields, RowFault) else _names(fields)
        if names and not names[0].startswith("sep="):  # That is a hint for Excel.
            yield _Header(line, next_line - 1, delimiter, names)


def _names(fields: Sequence[str]) -> list[str]:
    names = [field.strip(_AROUND_NAMES) for field in fields]
    while names and not names[-1]:
        names.pop()
    return names


def _is_within_a_table(row: _Header, candidates: Sequence[_Header]) -> bool:
    """Whether the rows above this one are a table rather than titles, so that it is only data."""
    filled_lines = {it.line for it in candidates if it.delimiter == row.delimiter}
    is_set_apart = row.line - 1 not in filled_lines and row.last_line + 1 in filled_lines
    if is_set_apart and len(row.names) > 1 and not any(map(str.isdigit, row.names)):
        return False
    # A title is narrower than the header, by whichever delimiter splits that.
    widths = {it.delimiter: len(it.names) for it in candidates if it.line == row.line}
    widths = {key: width for key, width in widths.items() if width > 1 or key == row.delimiter}
    return any(
        it.filled_cells >= widths[it.delimiter]
        for it in candidates
        if it.line < row.line and it.delimiter in widths
    )


def _columns(input_file: InputFile, header: _Header, settings: CorpusSettings) -> dict[str, int]:
    """The columns to read, by name. Spreadsheets like capitals, so a key matches in any case."""
    columns = {}
    for key in settings.text_key:
        matches = [column for column, name in enumerate(header.names) if name == key] or [
            column for column, name in enumerate(header.names) if name.casefold() == key.casefold()
        ]
        if len(matches) > 1:
            raise BertDataError(
                f"{input_file}, line {header.line}: two columns are called {key!r}", "rename one"
            )
        if matches:
            columns[key] = matches[0]
    for name in filter(settings.is_condition_field, header.names):
        if header.names.count(name) > 1:
            raise BertDataError(
                f"{input_file}, line {header.line}: two columns are called {name!r}", "rename one"
            )
    # If a text key is missing, any other column may be that key under another name.
    wants_all = len(columns) < len(settings.text_key)
    for column, name in enumerate(header.names):
        if column not in columns.values() and (wants_all or settings.wants_field(name)):
            numbered = (f"{name}_{number}" for number in count(2))
            others = (it for it in numbered if it not in columns and it not in header.names)
            columns[next(others) if name in columns else name] = column
    return dict(sorted(columns.items(), key=itemgetter(1)))


def _with_names(
    rows: SplitRows, header: _Header, columns: dict[str, int], notes: ReadingNotes
) -> Rows:
    names, width = header.names, len(header.names)
    known = set(names)
    for number, fields in rows:
        if isinstance(fields, RowFault):
            yield number, fields
        elif not any(map(str.strip, fields)):
            notes.count("empty_rows", len(fields) > 1)  # A blank line is no row.
        elif len(fields) < width or any(map(str.strip, fields[width:])):
            fix = f"put quotes around a field that holds a {header.delimiter!r} or a line end"
            yield number, RowFault(f"it has {len(fields)} fields, and the header {width}", fix)
        elif (
            width > 1
            and fields[width - 1].strip(_AROUND_NAMES) in known
            and sorted(again := _names(fields)) == sorted(names)
        ):
            notes.count("repeated_headers")  # Files were joined with `cat`.
            if again != names:
                columns = {name: again.index(names[column]) for name, column in columns.items()}
                names = again
        else:
            yield number, {name: fields[column] for name, column in columns.items()}


FORMAT = DelimitedTable(",;\t|")
