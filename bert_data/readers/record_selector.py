"""Applying the `--where` conditions to the records of one file."""

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from bert_data.config.conditions import ComparisonError, fold_field_name
from bert_data.config.operands import Notation, NumberOperand
from bert_data.config.settings import CorpusSettings
from bert_data.config.value_parsing import parse_dates, parse_number
from bert_data.readers.notes import BadRow, ReadingNotes, WhereStats

_MAX_VALUE_LENGTH = 60  # in a message
_ABSENT = object()

_fold_field_name = lru_cache(4096)(fold_field_name)


class _Assumption(NamedTuple):
    """A condition's result that holds only if `value` has a decimal point."""

    is_match: bool
    value: str


# None means that the value is missing.
_Result = bool | _Assumption | ComparisonError | None


class Undecided(NamedTuple):
    """The result for a record whose selection depends on a value that cannot be compared."""

    cause: str
    fix: str
    is_ambiguous: bool  # Otherwise the value has the wrong type.


class RecordSelector:
    """Evaluates each record by itself, so that the result does not depend on chunking.

    Unless --decimal-separator is given, `1,200` and `1.200` are read with a decimal point. The
    statistics in `notes` let `where_checks` verify that assumption against the whole column.
    `location` holds the file and the range, for the rows that the statistics name.
    """

    def __init__(
        self,
        settings: CorpusSettings,
        notes: ReadingNotes,
        location: BadRow,
        may_have_decimal_comma: bool,
    ) -> None:
        self._settings = settings
        self._conditions = settings.conditions
        self._notation = Notation(settings.decimal_separator, settings.date_order)
        self._selection = notes.selection
        self._location = location
        self._stats = notes.where.setdefault(
            str(location.file), WhereStats.create(len(self._conditions), may_have_decimal_comma)
        )
        self._infers_separator = [
            not settings.decimal_separator
            and any(isinstance(operand, NumberOperand) for operand in condition.operands)
            for condition in self._conditions
        ]

    def select(self, line: int, record: dict[str, Any]) -> bool | Undecided:
        """Return whether `record` satisfies every condition, and count it."""
        self._stats.record_count += 1
        results = [self._evaluate(index, record) for index in range(len(self._conditions))]
        # A condition that certainly fails makes the other results irrelevant.
        is_match = False not in results and self._resolve(line, results)
        if is_match is True:
            self._stats.match_count += 1
        elif is_match is False:
            self._selection.unmatched_rows += 1
        return is_match

    def _evaluate(self, index: int, record: dict[str, Any]) -> _Result:
        condition, stats = self._conditions[index], self._stats.conditions[index]
        value = record.get(condition.field, _ABSENT)
        if value is _ABSENT or isinstance(value, list):
            values = list(_find_values(record, condition.field))
            stats.has_field = stats.has_field or any(value is not _ABSENT for value in values)
            values = [None if value is _ABSENT else value for value in values]
        else:
            values, stats.has_field = [value], True
        try:
            result = condition.evaluate(values, self._notation)
        except ComparisonError as error:
            return error
        if result is None or not self._infers_separator[index]:
            return result
        for value in values:
            if not isinstance(value, str) or not (number := parse_number(value.strip())):
                continue
            if len(number.values) == 1:
                stats.decimal_separators.update(number.values)
            elif number.values["point"] != number.values["comma"]:
                with suppress(ComparisonError):
                    comma_notation = self._notation._replace(decimal_separator="comma")
                    if condition.evaluate(values, comma_notation) == result:
                        continue
                return _Assumption(result, value.strip())
        return result

    def _resolve(self, line: int, results: Sequence[_Result]) -> bool | Undecided:
        """Combine `results`, none of which is False."""
        if None in results:
            self._stats.conditions[results.index(None)].missing_count += 1
            return False
        is_match = True
        for index, result in enumerate(results):
            if isinstance(result, ComparisonError):
                return self._explain_error(index, result)
            if isinstance(result, _Assumption):
                is_match = is_match and result.is_match
                stats = self._stats.conditions[index]
                if not stats.first_assumption:
                    cause = self._describe(index, result.value, "is ambiguous")
                    stats.first_assumption = msgspec.structs.replace(
                        self._location, line=line, cause=cause
                    )
        return is_match

    def _explain_error(self, index: int, error: ComparisonError) -> Undecided:
        operand, value = error.operand, error.value
        if error.is_ambiguous:
            problem, fix = "is ambiguous", operand.ambiguity_hint
        else:
            problem, fix = f"cannot be compared with {operand.type_name}", operand.mismatch_hint
            if isinstance(value, dict):
                fix = "name one of its keys with a dotted path"
            elif isinstance(operand, NumberOperand) and parse_number(str(value)):
                fix = f"check {self._settings.spell('decimal_separator')}"
            elif isinstance(operand, NumberOperand) and parse_dates(str(value)):
                fix = "write the condition's date as 2020-01-31"
        return Undecided(self._describe(index, value, problem), fix, error.is_ambiguous)

    def _describe(self, index: int, value: Any, problem: str) -> str:
        text = reprlib.repr(value) if isinstance(value, dict) else repr(str(value))
        if self._settings.redact:  # A fragment of a record cannot be redacted reliably.
            text = "(hidden by --redact)"
        elif len(text) > _MAX_VALUE_LENGTH:
            text = f"{text[:_MAX_VALUE_LENGTH]}..."
        condition = f"{self._settings.spell('where')} {self._settings.where[index]!r}"
        return f"the value {text} of {self._conditions[index].field!r} {problem} in {condition}"


def _find_values(value: Any, path: str | None) -> Iterator[Any]:
    """Yield the values at a dotted `path`, through any lists, or _ABSENT where it ends early.

    The longest key that matches wins. A key matches in any case, unless one matches exactly.
    """
    if isinstance(value, list) and value:
        for item in value:
            yield from _find_values(item, path)
    elif path is None or value is None or value == []:
        yield value
    elif isinstance(value, dict) and (match := _match_key(value, path)):
        key, remaining_path = match
        yield from _find_values(value[key], remaining_path or None)
    else:
        yield _ABSENT


def _match_key(mapping: dict[str, Any], path: str) -> tuple[str, str] | None:
    """Return the key of `mapping` that `path` starts with, and the rest of `path`."""
    prefixes = _list_prefixes(path)
    key = next((prefix for prefix in prefixes if prefix in mapping), None)
    if key is not None:
        return key, path[len(key) + 1 :]
    for prefix in prefixes:
        for key in mapping:
            if _fold_field_name(key) == _fold_field_name(prefix):
                return key, path[len(prefix) + 1 :]
    return None


@cache
def _list_prefixes(path: str) -> list[str]:
    """List `a.b.c`, `a.b` and `a` for `a.b.c`."""
    names = path.split(".")
    return [".".join(names[:count]) for count in range(len(names), 0, -1)]
