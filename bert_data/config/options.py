"""How an option is declared and checked. The options themselves are in `settings`."""

import math
import numbers
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from bert_data.errors import UsageError, suggest

# Python refuses to print numbers that are much longer.
_MAX_BITS = 10_000
# For each type of option: the values that it accepts, and its name in messages.
_ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str | os.PathLike, "text"),
}


def option(
    default: Any,
    help: str,
    low: float | None = None,
    high: float | None = None,
    *,
    choices: Collection[str] = (),
    filter: str | None = None,
) -> Any:
    """Declare a field of `Settings`.

    `choices` stand in for a `Literal` that a table decides. `filter` is the module in `filters/`
    that the option turns on.
    """
    limits = {"low": low, "high": high, "choices": choices}
    return field(default=default, metadata={"help": help, "filter": filter, **limits})


def flag(name: str) -> str:
    """The command-line flag of an option, such as `--max-seq-length`."""
    return "--" + name.replace("_", "-")


def required_type(annotation: Any) -> Any:
    """`int` for `int | None`, and any other annotation as it is."""
    if get_origin(annotation) in (Union, UnionType):
        return next(kind for kind in get_args(annotation) if kind is not NoneType)
    return annotation


def choices_of(setting: Field[Any]) -> Collection[str]:
    kind = required_type(setting.type)
    return get_args(kind) if get_origin(kind) is Literal else setting.metadata["choices"]


@dataclass(frozen=True)
class Settings:
    """A group of options that checks itself when it is made."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _checked(self.spell(setting.name), getattr(self, setting.name), setting)
            object.__setattr__(self, setting.name, value)
        self.check()

    @staticmethod
    def spell(name: str) -> str:
        """How messages name an option."""
        return flag(name)

    @classmethod
    def offered(cls) -> list[Field[Any]]:
        """The options that a command with this group takes."""
        return list(fields(cls))

    def check(self) -> None:
        """Refuse combinations that make no sense."""

    @classmethod
    def implied(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the options whose default depends on another option."""
        return {}

    def is_set(self, name: str) -> bool:
        """Whether an option differs from its default."""
        return getattr(self, name) != getattr(type(self), name)

    def changed(self) -> list[str]:
        """The names of the options that differ from their defaults."""
        return [setting.name for setting in fields(self) if self.is_set(setting.name)]

    @classmethod
    def pick(cls, options: Mapping[str, Any]) -> Self:
        """The settings of this group, from a mapping that may hold other groups' options too."""
        return cls(
            **{each.name: options[each.name] for each in fields(cls) if each.name in options}
        )


Groups = tuple[type[Settings], ...]


def option_names(groups: Groups) -> list[str]:
    return [setting.name for group in groups for setting in group.offered()]


def check_options(options: Mapping[str, Any], groups: Groups) -> None:
    """Raise if an option is in none of the groups, or has an invalid value."""
    known = option_names(groups)
    for name in options:
        if name not in known:
            raise UsageError(f"unknown option {name!r}", suggest(name, known))
    for group in groups:
        group.pick(options)


def restore_options(stored: Mapping[str, Any], groups: Groups) -> dict[str, Any]:
    """The options that a manifest stores, checked. A missing one gets its default.

    Each is checked by itself, since the release that wrote them may have allowed other
    combinations.
    """
    restored = dict(stored)
    for setting in (setting for group in groups for setting in fields(group)):
        value = stored.get(setting.name, setting.default)
        restored[setting.name] = _checked(flag(setting.name), value, setting)
    for group in groups:
        restored |= group.implied(restored)
    return restored


def _checked(name: str, value: Any, setting: Field[Any]) -> Any:
    if value is None and setting.default is None:
        return None
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        raise UsageError(f"{name} has too many digits")
    if choices := choices_of(setting):
        if not isinstance(value, str) or value not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return value
    value = _as_type(name, value, required_type(setting.type))
    _check_range(name, value, setting.metadata["low"], setting.metadata["high"])
    return value


def _as_type(name: str, value: Any, kind: Any) -> Any:
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        if all(isinstance(item, str | os.PathLike) for item in items):
            return tuple(dict.fromkeys(map(os.fspath, items)))
        expected = "a list of strings"
    else:
        accepted, expected = _ACCEPTED[kind]
        if isinstance(value, accepted) and (kind is bool or not isinstance(value, bool)):
            with suppress(OverflowError):
                return kind(value)
    raise UsageError(f"{name} must be {expected}, not {value!r}")


def _check_range(name: str, value: Any, low: float | None, high: float | None) -> None:
    if low is None or low <= value <= (math.inf if high is None else high):
        return
    valid = f"at least {low}" if high is None else f"from {low} to {high}"
    raise UsageError(f"{name} must be {valid}, not {value}")
