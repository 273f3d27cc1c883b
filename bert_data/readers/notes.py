"""What a reader reports beside the text: skipped rows, and text keys that it never found."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from bert_data.display import share
from bert_data.io.files import Count

_BAD_ROWS_SHOWN = 3
# Rows may use their keys as data, so there is a limit on the names that are remembered.
_MOST_FIELDS = 100
# Among the names in `ReadingNotes.found`, beside the text keys.
PATTERN = "--document-pattern"

Reason = Literal[
    "empty_rows",
    "rows_above_header",
    "repeated_headers",
    "empty_articles",
    "missing_values",
    "entries_without_rows",
    "pattern_lines",
    "invalid_bytes",
    "lone_surrogates",
]
_SINGULAR_AND_PLURAL = {
    "empty_rows": ("row with no text", "rows with no text"),
    "rows_above_header": ("row above a header", "rows above a header"),
    "repeated_headers": ("repeated header", "repeated headers"),
    "empty_articles": ("article with no text", "articles with no text"),
    "missing_values": ("null or missing value", "null or missing values"),
    "entries_without_rows": ("entry without --rows-key", "entries without --rows-key"),
    "pattern_lines": (f"line that matches {PATTERN}", f"lines that match {PATTERN}"),
    "invalid_bytes": ("invalid byte", "invalid bytes"),
    "lone_surrogates": ("half of a surrogate pair", "halves of surrogate pairs"),
}
_NEARLY_ALL = 0.995  # which would be printed as 100%


class BadRow(msgspec.Struct):
    file: int  # its number among the inputs
    line: int  # or row; counted from 1 at the start of the range that was read
    range_start: int
    cause: str


class FieldLengths(msgspec.Struct):
    """How much text a file has, by field, in the rows that lack some of the text keys.

    A long field that only those rows have is probably a missing key under another name.
    """

    missing_keys: set[str] = set()
    named: int = 0  # characters under the text keys
    unnamed: dict[str, int] = {}  # and under each other dotted path
    in_complete_rows: set[str] = set()  # the fields of the rows that have every key

    def add_unnamed(self, path: str, length: int) -> None:
        if path in self.unnamed or len(self.unnamed) < _MOST_FIELDS:
            self.unnamed[path] = self.unnamed.get(path, 0) + length

    def add_complete_row(self, row: Mapping[str, object]) -> None:
        known = self.in_complete_rows
        if len(known) < _MOST_FIELDS and not known.issuperset(row):
            known.update(name for name, value in row.items() if value is not None)

    def add(self, other: FieldLengths) -> None:
        self.missing_keys |= other.missing_keys
        self.named += other.named
        self.in_complete_rows |= other.in_complete_rows
        for path, length in other.unnamed.items():
            self.add_unnamed(path, length)


class ConditionStats(msgspec.Struct):
    """What one `--where` condition found in one file."""

    has_field: bool = False
    missing_count: int = 0  # of the records that were dropped only for lack of a value
    # Each separator that some number in the field is valid for, to the exclusion of the other.
    decimal_separators: set[str] = set()
    # The first record whose selection assumed a decimal point, as with 1,200 or 1.200.
    first_assumption: BadRow | None = None

    def add(self, other: ConditionStats) -> None:
        self.has_field |= other.has_field
        self.missing_count += other.missing_count
        self.decimal_separators |= other.decimal_separators
        self.first_assumption = self.first_assumption or other.first_assumption


class WhereStats(msgspec.Struct):
    """What `--where` found in one file."""

    conditions: list[ConditionStats]  # in the order of the options
    # Whether the delimiter is one that locales with a decimal comma use.
    may_have_decimal_comma: bool
    record_count: int = 0
    match_count: int = 0

    @classmethod
    def create(cls, condition_count: int, may_have_decimal_comma: bool) -> WhereStats:
        return cls([ConditionStats() for _ in range(condition_count)], may_have_decimal_comma)

    def add(self, other: WhereStats) -> None:
        self.record_count += other.record_count
        self.match_count += other.match_count
        for stats, other_stats in zip(self.conditions, other.conditions, strict=True):
            stats.add(other_stats)


class Amount(msgspec.Struct):
    documents: Count = 0
    bytes: Count = 0  # of their text

    def add(self, other: Amount) -> None:
        self.documents += other.documents
        self.bytes += other.bytes


class SelectionCounts(msgspec.Struct):
    """What the options that select and scrub documents did to one source."""

    unmatched_rows: Count = 0  # by --where
    stripped_documents: Count = 0  # that --strip-html changed
    languages: dict[str, Amount] = {}  # of what was read, if they were looked for
    unidentified_bytes: Count = 0  # of the text in which they were not
    other_languages: Amount = msgspec.field(default_factory=Amount)  # by --keep-language
    redactions: dict[str, Count] = {}  # by kind
    partly_redacted: list[str] = []  # the kinds that part of a source's text was not searched for
    is_cut_short: bool = False  # by --max-documents
    bytes_left: Count = 0  # of the text that goes on to the filters
    sampled_languages: dict[str, Amount] = {}  # in some of that, if `languages` leaves much out

    @property
    def share_with_languages(self) -> float:
        """How much of the text `languages` is about. Files of sentences are not looked into."""
        looked_into = sum(amount.bytes for amount in self.languages.values())
        covered = share(looked_into, looked_into + self.unidentified_bytes)
        return 1.0 if covered >= _NEARLY_ALL else covered

    def add(self, other: SelectionCounts) -> None:
        self.unmatched_rows += other.unmatched_rows
        self.stripped_documents += other.stripped_documents
        self.unidentified_bytes += other.unidentified_bytes
        self.bytes_left += other.bytes_left
        self.other_languages.add(other.other_languages)
        self.languages = _added(self.languages, other.languages)
        self.sampled_languages = _added(self.sampled_languages, other.sampled_languages)
        for kind, number in other.redactions.items():
            self.redactions[kind] = self.redactions.get(kind, 0) + number
        self.redactions = dict(sorted(self.redactions.items()))
        self.is_cut_short |= other.is_cut_short


def _added(ours: dict[str, Amount], theirs: Mapping[str, Amount]) -> dict[str, Amount]:
    for code, amount in theirs.items():
        ours.setdefault(code, Amount()).add(amount)
    return dict(sorted(ours.items()))


class ReadingNotes(msgspec.Struct):
    bad_rows: int = 0
    first_bad_rows: list[BadRow] = []
    found: dict[str, bool] = {}
    passed_over: dict[str, int] = {}  # by `Reason`
    # By the file's number, as text since notes are saved as JSON. Only with several text keys.
    field_lengths: dict[str, FieldLengths] = {}
    where: dict[str, WhereStats] = {}  # likewise
    selection: SelectionCounts = msgspec.field(default_factory=SelectionCounts)
    sampled_rows: int = 0
    rows_with_markup: dict[str, int] = {}  # among those, by `Markup.name`

    def skip(self, row: BadRow) -> None:
        self.add(ReadingNotes(1, [row]))

    def count(self, reason: Reason, number: int = 1) -> None:
        """Note that something is passed over."""
        if number:
            self.passed_over[reason] = self.passed_over.get(reason, 0) + number

    def count_markup(self, name: str, row_count: int) -> None:
        self.rows_with_markup[name] = self.rows_with_markup.get(name, 0) + row_count

    def add(self, other: ReadingNotes) -> None:
        self.bad_rows += other.bad_rows
        self.sampled_rows += other.sampled_rows
        for name, count in other.rows_with_markup.items():
            self.count_markup(name, count)
        self.selection.add(other.selection)
        self.first_bad_rows = (self.first_bad_rows + other.first_bad_rows)[:_BAD_ROWS_SHOWN]
        for name, was_found in other.found.items():
            self.found[name] = self.found.get(name, False) or was_found
        for reason, number in other.passed_over.items():
            self.passed_over[reason] = self.passed_over.get(reason, 0) + number
        for file, lengths in other.field_lengths.items():
            self.field_lengths.setdefault(file, FieldLengths()).add(lengths)
        for file, stats in other.where.items():
            empty_stats = WhereStats.create(len(stats.conditions), stats.may_have_decimal_comma)
            self.where.setdefault(file, empty_stats).add(stats)

    def list_located_rows(self) -> list[BadRow]:
        """List the rows that messages may name, whose lines are relative to their ranges."""
        conditions = (stats for file in self.where.values() for stats in file.conditions)
        assumptions = filter(None, (stats.first_assumption for stats in conditions))
        return [*self.first_bad_rows, *assumptions]

    def statistics(self) -> dict[str, Any]:
        """The fields of `ReadingStatistics`."""
        return {
            "skipped_rows": self.bad_rows,
            "passed_over": dict(sorted(self.passed_over.items())),
            "selection": self.selection,
        }


class ReadingStatistics(msgspec.Struct, kw_only=True):
    """What a manifest says of the rows that were not used."""

    skipped_rows: Count = 0
    passed_over: dict[str, Count] = {}
    selection: SelectionCounts = msgspec.field(default_factory=SelectionCounts)


def describe_passed_over(counts: Mapping[str, int]) -> str:
    """Counts by reason, in words: "2 rows with no text, 1 invalid byte"."""
    return ", ".join(
        f"{number:,} {singular if number == 1 else plural}"
        for reason, (singular, plural) in _SINGULAR_AND_PLURAL.items()
        if (number := counts.get(reason))
    )
