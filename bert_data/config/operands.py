"""The typed right-hand sides of `--where` conditions, and how each compares with a value."""

import datetime
import re
import struct
import unicodedata
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple
from uuid import UUID

from bert_data.config.value_parsing import (
    PLAIN_NUMBER,
    DateOrder,
    DecimalSeparator,
    ParsedDate,
    parse_boolean,
    parse_dates,
    parse_number,
    parse_time,
)

_FLOAT32_DIGITS = 6
_ISO_MONTH = re.compile(r"([1-9][0-9]{3})-(0[1-9]|1[0-2])")
_NULL_MARKERS = frozenset(("", "n/a", "#n/a", "<na>", "null", "nan", "nat", "\\n"))
# These are also valid text, so they mark a missing value only where text is not expected.
_PLACEHOLDERS = _NULL_MARKERS | {"na", "n.a.", "none", "-", "--", "\u2013", "\u2014", "?", "."}

# For each interpretation of a value: -1, 0 or 1 as it is below, equal to or above the operand.
Orderings = list[int]


class Notation(NamedTuple):
    """How a file writes numbers and dates. None means that the user has not said."""

    decimal_separator: DecimalSeparator | None = None
    date_order: DateOrder | None = None


class Operand(ABC):
    type_name: ClassVar[str]
    mismatch_hint: ClassVar[str] = "correct the value, or quote the condition's to compare as text"
    ambiguity_hint: ClassVar[str] = ""
    is_ordered: ClassVar[bool] = True

    def is_missing(self, value: Any) -> bool:
        """Return whether `value` stands for no value, and so satisfies no comparison."""
        return value is None or (isinstance(value, str) and value.lower() in _PLACEHOLDERS)

    @abstractmethod
    def compare(self, value: Any, notation: Notation) -> Orderings:
        """Compare a normalized `value`. The result is empty if its type is incomparable."""


@dataclass(frozen=True)
class NumberOperand(Operand):
    type_name = "a number"
    ambiguity_hint = "write a percent sign in the condition exactly if all the values have one"

    exact: Decimal
    as_float: float
    as_float32: float  # A float32 column holds 0.7 as 0.69999999, which must count as 0.7.
    is_percent: bool

    @classmethod
    def from_text(cls, text: str) -> NumberOperand:
        digits = text.removesuffix("%")
        exact = Decimal(digits)
        as_float32 = float(exact)
        if len(exact.normalize().as_tuple().digits) <= _FLOAT32_DIGITS and not digits.isdigit():
            with suppress(OverflowError):
                [as_float32] = struct.unpack("=f", struct.pack("=f", as_float32))
        return cls(exact, float(exact), as_float32, is_percent=digits != text)

    def compare(self, value: Any, notation: Notation) -> Orderings:
        is_percent = False
        if isinstance(value, str):
            value, is_percent = _parse_numeric_text(value, notation)
        if isinstance(value, float):
            if not self.is_percent:
                return [0 if value == self.as_float32 else _order(value, self.as_float)]
            value = Decimal(str(value))
        elif not isinstance(value, int | Decimal):
            return []
        if is_percent == self.is_percent:
            return [_order(value, self.exact)]
        # The side without a percent sign is either a percentage or a fraction.
        scaled = self.exact * 100 if is_percent else self.exact / 100
        return [_order(value, self.exact), _order(value, scaled)]


@dataclass(frozen=True)
class DateOperand(Operand):
    """A month, a day or an instant. A value is truncated to that precision."""

    type_name = "a date"
    mismatch_hint = (
        "check --date-order, write the value as 2020-01-31, or compare Unix time with a number"
    )
    ambiguity_hint = "give the order of day, month and year with --date-order dmy, mdy or ymd"

    bound: tuple[int, ...] | datetime.datetime  # (year, month), (year, month, day), or an instant

    def compare(self, value: Any, notation: Notation) -> Orderings:
        if isinstance(value, datetime.date):
            return [self._order_date(ParsedDate.from_date(value))]
        if not isinstance(value, str | int):
            return []
        if month := _ISO_MONTH.fullmatch(str(value)):  # It starts on its first day.
            return [self._order_date(ParsedDate(int(month[1]), int(month[2]), 1))]
        return list(map(self._order_date, parse_dates(str(value), notation.date_order)))

    def _order_date(self, date: ParsedDate) -> int:
        if isinstance(self.bound, tuple):
            return _order(date[: len(self.bound)], self.bound)
        return _order_in_same_zone(date.to_datetime(), self.bound)


@dataclass(frozen=True)
class TimeOperand(Operand):
    type_name = "a time of day"

    time: datetime.time

    def compare(self, value: Any, notation: Notation) -> Orderings:
        time = parse_time(value) if isinstance(value, str) else value
        return [_order_in_same_zone(time, self.time)] if isinstance(time, datetime.time) else []


@dataclass(frozen=True)
class BooleanOperand(Operand):
    type_name = "a boolean"
    is_ordered = False

    boolean: bool

    def compare(self, value: Any, notation: Notation) -> Orderings:
        boolean = parse_boolean(str(value))
        return [] if boolean is None else [_order(boolean, self.boolean)]


@dataclass(frozen=True)
class NullOperand(Operand):
    type_name = "null"
    ambiguity_hint = "if it is text, compare with '' and not null; if it is null, with 'NA'"
    is_ordered = False

    def is_missing(self, value: Any) -> bool:
        return False

    def compare(self, value: Any, notation: Notation) -> Orderings:
        if value == "NA":  # R's null, and Namibia's code
            return [0, 1]
        is_marker = isinstance(value, str) and value.lower() in _NULL_MARKERS
        return [0 if is_marker or value is None or value == [] else 1]


@dataclass(frozen=True)
class TextOperand(Operand):
    type_name = "text"
    mismatch_hint = "write the condition's value as a plain number, as 2020-01-31, or as true"

    text: str
    is_equality: bool  # Text differs from any number, but `score > high` has no meaning.

    def is_missing(self, value: Any) -> bool:
        return value is None or (value == "" and not self.is_equality)

    def compare(self, value: Any, notation: Notation) -> Orderings:
        if isinstance(value, str | UUID):
            return [_order(unicodedata.normalize("NFC", str(value)), self.text)]
        if isinstance(value, bool):
            boolean = parse_boolean(self.text)
            return [] if boolean is None else [_order(value, boolean)]
        if not isinstance(value, int | float | Decimal):
            return []
        if self.is_equality and isinstance(value, int):
            return [_order(str(value), self.text)]  # '7' is the id 7, and '007' is not.
        if PLAIN_NUMBER.fullmatch(self.text):
            return NumberOperand.from_text(self.text).compare(value, notation)
        return [1] if self.is_equality else []


def normalize_value(value: Any) -> Any:
    """Decode bytes, strip the whitespace around text, and convert NaN to None."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.strip()
    return None if value != value else value  # noqa: PLR0124


def _parse_numeric_text(text: str, notation: Notation) -> tuple[Decimal | int | None, bool]:
    """Return the number in `text`, and whether it has a percent sign."""
    if not (number := parse_number(text)):
        return parse_boolean(text), False
    separator = notation.decimal_separator or ("point" if "point" in number.values else "comma")
    return number.values.get(separator), number.is_percent


def _order(value: Any, operand: Any) -> int:
    return (value > operand) - (value < operand)


def _order_in_same_zone[Time: (datetime.datetime, datetime.time)](value: Time, bound: Time) -> int:
    """Order two times. A naive `value` is in UTC, and a naive `bound` in the value's zone."""
    zone = value.tzinfo or datetime.UTC
    return _order(value.replace(tzinfo=zone), bound.replace(tzinfo=bound.tzinfo or zone))
