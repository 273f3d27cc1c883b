"""TOML files, whose paths are relative to the file, and their `[[source]]` tables."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from bert_data.config.settings import READING_OPTIONS, CorpusSettings, SourceSettings
from bert_data.config.weights import Weight, check_shares
from bert_data.errors import UsageError, suggest
from bert_data.io import files
from bert_data.io.dataset_inputs import DatasetInput, named_input
from bert_data.io.files import STANDARD_INPUT, StrPath

# A TOML file, or its tables as dicts.
Sources = StrPath | Sequence[Mapping[str, Any]]

SOURCE_TABLE = "source"

_KEYS = ["name", "inputs", "repeat", "share", *READING_OPTIONS]


def read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(files.read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML ({error})", "correct that line") from error


def format_table(header: str, values: Mapping[str, Any]) -> str:
    """A table as TOML. That has no null, so a key whose value is None is left out."""
    lines = (f"{key} = {_format(value)}" for key, value in values.items() if value is not None)
    return "\n".join([header, *lines, ""])


def _format(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_format(key)} = {_format(value[key])}" for key in value) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_format, value)) + "]"
    # Numbers and strings are as in JSON, except that TOML escapes DEL too.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def locate(key: str, path: object, base: str) -> str:
    """The value of a key as a path from the current folder."""
    if not isinstance(path, str | os.PathLike) or path == "":
        raise UsageError(f"{key} must be a path in quotes, not {path!r}")
    path = os.fspath(path)
    if files.is_url(path) or path == STANDARD_INPUT:
        return path
    files.refuse_impossible_path(path)
    located = os.path.join(base, os.path.expanduser(path))
    # Dropping `..` makes the path easier to read, but would change its meaning after a link.
    short = os.path.normpath(located)
    is_same = not files.is_url(base) and os.path.realpath(short) == os.path.realpath(located)
    return short if is_same else located


def locate_all(key: str, paths: object, base: str) -> list[str]:
    """The value of a key that takes one path or a list."""
    listed = paths if isinstance(paths, list | tuple) else [paths]
    return [
        each if isinstance(each, DatasetInput) else locate(key, each, base)
        for each in map(named_input, listed)
    ]


def read_sources(sources: Sources) -> list[dict[str, Any]]:
    """The checked `[[source]]` tables of a TOML file, or of a list of dicts."""
    if not isinstance(sources, str | os.PathLike):
        return check_tables(sources, "sources", base="")
    path = os.fspath(sources)
    content = read_toml(path)
    for key in content.keys() - {SOURCE_TABLE}:
        raise UsageError(
            f"{path}: holds {key!r}, and --sources takes only [[source]] tables",
            "check the spelling, or give a whole config to `bert-data run`",
        )
    return check_tables(content.get(SOURCE_TABLE, []), path, os.path.dirname(path))


def check_tables(tables: object, where: str, base: str) -> list[dict[str, Any]]:
    """Check `[[source]]` tables, and return them with their inputs found from `base`."""
    if not (
        tables and isinstance(tables, list | tuple) and all(isinstance(t, Mapping) for t in tables)
    ):
        raise UsageError(
            f"{where}: has no list of sources",
            "start each with [[source]], in double brackets, or in Python pass a list of dicts",
        )
    checked: dict[str, dict[str, Any]] = {}
    for number, table in enumerate(tables, 1):
        try:
            located = _check_table(table, base)
            if checked.setdefault(table["name"], located) is not located:
                raise UsageError("another source has that name", "rename one, or join them")
        except UsageError as error:
            raise error.within(f"{where}, source {table.get('name') or number}") from error
    try:
        check_shares(list(map(Weight.of, checked.values())))
    except UsageError as error:
        raise error.within(where) from error
    return list(checked.values())


def _check_table(table: Mapping[str, Any], base: str) -> dict[str, Any]:
    for key in table:
        if key not in _KEYS:
            raise UsageError(f"unknown key {key!r}", suggest(str(key), _KEYS))
    for key in ("name", "inputs"):
        if not table.get(key):
            raise UsageError(f"{key} is missing or empty", f'write {key} = "..."')
    if not isinstance(table["name"], str):
        raise UsageError(f"name must be text in quotes, not {table['name']!r}")
    SourceSettings.pick(table)
    CorpusSettings.pick(table)
    return {**table, "inputs": locate_all("inputs", table["inputs"], base)}
