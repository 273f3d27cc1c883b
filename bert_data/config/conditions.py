"""The conditions of `--where`, such as `score > 3`. They are parsed, and never evaluated."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from bert_data.config.operands import (
    BooleanOperand,
    DateOperand,
    Notation,
    NullOperand,
    NumberOperand,
    Operand,
    TextOperand,
    TimeOperand,
    normalize_value,
)
from bert_data.config.value_parsing import PLAIN_NUMBER, parse_dates, parse_number, parse_time
from bert_data.errors import UsageError

_EXAMPLES = 'as in "score >= 3", "lang in ko,en" or "meta.title != \'Q and A\'"'
# The orderings that satisfy each operator. `!=` negates the result of `=`.
_ORDERINGS = {"=": {0}, "!=": {0}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}
_QUOTED = r""""[^"]*"|'[^']*'|`[^`]*`"""
# A symbol wins over `in`, which a name may hold: `price in usd > 3`.
_WITH_SYMBOL = re.compile(
    rf"""((?:{_QUOTED})\s*|(?:[^=!<>"'`]|\b'\b)+)(==|!=|<=|>=|=|<|>)(.*)""", re.DOTALL
)
_WITH_IN = re.compile(rf"({_QUOTED}|.+?)\s((?i:in))(?=[\s(\[])(.*)", re.DOTALL)
_ITEM = re.compile(rf"\s*((?:{_QUOTED})\s*|[^,]*)(?:,|\Z)")
_MORE_THAN_A_VALUE = re.compile(r"""^[=~!"'`]|[<>]|\s(?i:and|or)\s|\s!?=|&&|\|\||\s[&|]\s""")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)([T ].+)?)?")
_KEYWORDS = {"true": BooleanOperand(True), "false": BooleanOperand(False), "null": NullOperand()}


class ComparisonError(Exception):
    """A record's `value` cannot be compared with a condition's `operand`."""

    def __init__(self, value: Any, operand: Operand, is_ambiguous: bool) -> None:
        self.value = value
        self.operand = operand
        self.is_ambiguous = is_ambiguous  # Otherwise it has the wrong type.


class Condition(NamedTuple):
    field: str
    operator: str  # `in` is `=` with several operands
    operands: tuple[Operand, ...]

    def reads_column(self, name: str) -> bool:
        """Return whether `field` is the column `name` or a path into it, in any case."""
        return f"{fold_field_name(self.field)}.".startswith(f"{fold_field_name(name)}.")

    def evaluate(self, values: Sequence[Any], notation: Notation) -> bool | None:
        """Evaluate the condition on a field's `values`, of which a list yields several.

        One value must match or, for `!=`, none may be equal. Return None if all are missing.
        Raise ComparisonError if the result depends on a value that cannot be compared.
        """
        result = error = None
        for value in values:
            try:
                is_match = self._match_value(normalize_value(value), notation)
            except ComparisonError as value_error:
                error = error or value_error
                continue
            if is_match:
                return self.operator != "!="
            if is_match is not None:
                result = self.operator == "!="
        if error:
            raise error
        return result

    def _match_value(self, value: Any, notation: Notation) -> bool | None:
        accepted = _ORDERINGS[self.operator]
        result = ambiguous = mismatched = None
        for operand in self.operands:
            if operand.is_missing(value):
                continue
            orderings = operand.compare(value, notation)
            if not orderings and value != []:  # An empty list has no item that matches.
                mismatched = operand
            elif accepted.isdisjoint(orderings):
                result = False
            elif accepted.issuperset(orderings):
                return True
            else:
                ambiguous = operand
        if ambiguous:
            raise ComparisonError(value, ambiguous, is_ambiguous=True)
        if mismatched and result is None:
            raise ComparisonError(value, mismatched, is_ambiguous=False)
        return result


def fold_field_name(name: str) -> str:
    """Normalize a field's name for matching in any case."""
    return unicodedata.normalize("NFC", name).strip().casefold()


@cache
def parse_condition(text: str) -> Condition:
    """Parse FIELD OP VALUE. An error's cause reads on from the text."""
    parts = _WITH_SYMBOL.fullmatch(text.strip()) or _WITH_IN.fullmatch(text.strip())
    if not parts or not (field := _unquoted(parts[1].strip())):
        raise UsageError("is not FIELD OP VALUE", f"OP is =, !=, <, <=, >, >= or in, {_EXAMPLES}")
    symbol, rest = parts[2].lower(), parts[3].strip()
    if symbol == "in" and parts[1].lower().endswith(" not"):
        raise UsageError("has `not in`", f'give "{field[:-4]} != VALUE" once for each value')
    if symbol == "in" and rest[:1] + rest[-1:] in ("()", "[]"):
        rest = rest[1:-1].strip()
    items = _ITEM.findall(rest)[:-1] or [""]  # The last match is the empty one at the end.
    if symbol != "in" and (len(items) > 1 or rest.endswith(",")):
        raise UsageError(
            f"has a comma, and {symbol} takes one value",
            f"write a number as 1000.5, use `in` for several, or quote text, {_EXAMPLES}",
        )
    is_equality = symbol[0] not in "<>"
    operands = tuple(
        operand for item in items for operand in _parse_operands(item.strip(), is_equality)
    )
    if not (is_equality or operands[0].is_ordered):
        raise UsageError(f"has {rest}, which has no order", f'write "{field} = {rest}"')
    return Condition(field, "=" if symbol in ("==", "in") else symbol, operands)


def _parse_operands(literal: str, is_equality: bool) -> list[Operand]:
    """Parse one VALUE into an operand for each type that it is compared as."""
    if not literal:
        raise UsageError("lacks a value", f"write FIELD OP VALUE, {_EXAMPLES}")
    if not re.fullmatch(_QUOTED, literal) and _MORE_THAN_A_VALUE.search(literal):
        raise UsageError(
            f"has {literal!r} where one value should be",
            f"give each condition by itself, and quote a value like that, {_EXAMPLES}",
        )
    if PLAIN_NUMBER.fullmatch(literal.removesuffix("%")):
        return [NumberOperand.from_text(literal)]
    if keyword := _KEYWORDS.get(literal.lower()):
        return [keyword]
    text = unicodedata.normalize("NFC", _unquoted(literal)).strip()
    text_operand = TextOperand(text, is_equality)
    if temporal_operand := _parse_temporal_operand(text):
        is_also_text = is_equality and text != literal  # Quoted text may only resemble a date.
        return [temporal_operand, text_operand] if is_also_text else [temporal_operand]
    is_localized = not PLAIN_NUMBER.fullmatch(text) and (parse_number(text) or parse_dates(text))
    if is_localized and not is_equality:
        raise UsageError(
            f"has {literal}, which would be ordered as text",
            f"write a number as 1000.5 and a date as 2020-01-31, {_EXAMPLES}",
        )
    return [text_operand]


def _parse_temporal_operand(text: str) -> Operand | None:
    if match := _ISO_DATE.fullmatch(text):
        year, month, day, time = match.groups()
        with suppress(ValueError):
            instant = datetime.datetime.fromisoformat(f"{year}-{month}-{day or '01'}{time or ''}")
            return DateOperand(instant if time else instant.timetuple()[: 3 if day else 2])
    time = parse_time(text)
    return None if time is None else TimeOperand(time)


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text
