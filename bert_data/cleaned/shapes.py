"""The types that rows have in common, for a Parquet schema and for the features of a dataset card.

A shape is plain data, so that a receipt can hold it: the name of a type, `[shape]` for a list, or a
dict of shapes for an object.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse
from typing import Any

Shape = Any

NULL, BOOL, INTEGER, FLOAT, STRING = "null", "bool", "int64", "float64", "string"
LARGE_INTEGER = "large int64"  # beyond those that a float holds exactly
ENCODED = "encoded"  # dates, bytes and so on, which JSON has only as strings
BROKEN_STRING = "broken string"  # with half of a surrogate pair, which only JSON can spell
MIXED = "json"  # values that no one type holds

_SCALARS: dict[type, str] = {bool: BOOL, float: FLOAT}
_WIDER = {
    frozenset([INTEGER, FLOAT]): FLOAT,
    frozenset([INTEGER, LARGE_INTEGER]): LARGE_INTEGER,
    frozenset([STRING, ENCODED]): ENCODED,
    frozenset([STRING, BROKEN_STRING]): BROKEN_STRING,
}
# Objects with more keys than this use them as data.
MOST_FIELDS = 1000
MAX_DEPTH = 30


def shape_of(values: Sequence[Any], depth: int = 0) -> Shape:
    """The narrowest shape that all these values fit."""
    shape: Shape = NULL
    kinds = dict.fromkeys(map(type, values))
    for kind in kinds:
        same = values if len(kinds) == 1 else [it for it in values if type(it) is kind]
        shape = merged(shape, _shape_of_kind(kind, same, depth))
    return shape


def _shape_of_kind(kind: type, values: Sequence[Any], depth: int) -> Shape:
    if kind is type(None):
        return NULL
    if depth > MAX_DEPTH:
        return MIXED
    if kind is int:
        low, high = min(values), max(values)
        if low < -(1 << 63) or high >= 1 << 63:
            return MIXED
        return LARGE_INTEGER if max(-low, high) > 1 << 53 else INTEGER
    if kind in (list, tuple):
        return [shape_of(list(chain.from_iterable(values)), depth + 1)]
    if kind is dict:
        names = dict.fromkeys(chain.from_iterable(values))
        if len(names) > MOST_FIELDS:
            return MIXED
        return {name: shape_of([it.get(name) for it in values], depth + 1) for name in names}
    if kind is str:
        return STRING if _is_unicode(values) else BROKEN_STRING
    return _SCALARS.get(kind, ENCODED)


def _is_unicode(strings: Sequence[str]) -> bool:
    try:
        "".join(filterfalse(str.isascii, strings)).encode()
    except UnicodeEncodeError:
        return False
    return True


def merged(one: Shape, other: Shape) -> Shape:
    """The narrowest shape that the values of both fit."""
    if other in (one, NULL):
        return one
    if one == NULL:
        return other
    if isinstance(one, list) and isinstance(other, list):
        return [merged(one[0], other[0])]
    if isinstance(one, dict) and isinstance(other, dict):
        both = {name: merged(one.get(name, NULL), other.get(name, NULL)) for name in one | other}
        return both if len(both) <= MOST_FIELDS else MIXED
    if isinstance(one, str) and isinstance(other, str):
        return _WIDER.get(frozenset([one, other]), MIXED)
    return MIXED


def paths_of(shape: Shape, wanted: Shape, path: str = "") -> Iterator[str]:
    """The dotted paths of the fields that have the wanted shape."""
    if shape == wanted:
        yield path
    elif isinstance(shape, list):
        yield from paths_of(shape[0], wanted, path)
    elif isinstance(shape, dict):
        for name, inner in shape.items():
            yield from paths_of(inner, wanted, f"{path}.{name}" if path else name)


def is_plain(shape: Shape) -> bool:
    """Whether a shape gives each field's one true type."""
    return not any([*paths_of(shape, each)] for each in (MIXED, ENCODED))


def type_name(shape: str) -> str:
    """The name that Arrow and `datasets` have for a shape that is neither a list nor an object."""
    return {LARGE_INTEGER: INTEGER, ENCODED: STRING, BROKEN_STRING: STRING}.get(shape, shape)
