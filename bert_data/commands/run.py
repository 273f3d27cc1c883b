"""A TOML file with a table for each command to run, and maybe a stream to train on."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Any, NamedTuple

from bert_data.config import settings
from bert_data.config.options import check_options, option_names
from bert_data.config.phases import PHASE_TABLE, STREAM_TABLE, Run, read_phases
from bert_data.config.recipes import with_recipe
from bert_data.config.toml_files import (
    SOURCE_TABLE,
    check_tables,
    locate,
    locate_all,
    read_sources,
    read_toml,
)
from bert_data.errors import UsageError, suggest
from bert_data.io import files
from bert_data.store.saved_inputs import find_stores
from bert_data.tokenizers.files.hub import may_be_a_model

# Each command, in the order they run: its options, and the paths that it needs.
_COMMANDS = {
    "clean": (settings.CLEAN, ("inputs", "output_dir")),
    "prepare": (settings.PREPARE, ("inputs", "output")),
    "build_vocab": (settings.BUILD_VOCAB, ("inputs", "output_dir")),
    "encode": (settings.ENCODE, ("inputs", "vocab", "output_dir")),
    "create_pretraining": (settings.CREATE_PRETRAINING, ("inputs", "vocab", "output_dir")),
}
_PATH_OPTIONS = ("vocab", "output", "output_dir", "work_dir", "mask_weights")


@dataclass(frozen=True)
class Step:
    command: str
    arguments: dict[str, Any]


class Config(NamedTuple):
    steps: list[Step]
    has_stream: bool


def read_config(path: str) -> Config:
    """What to run. The whole file is checked first, so that a late typo costs no hours."""
    tables = read_toml(path)
    has_stream = STREAM_TABLE in tables or PHASE_TABLE in tables
    tables = {name: tables[name] for name in tables if name not in (STREAM_TABLE, PHASE_TABLE)}
    base = os.path.dirname(path)
    sources = {}
    if SOURCE_TABLE in tables:
        sources["sources"] = check_tables(tables.pop(SOURCE_TABLE), path, base)
    for name, table in tables.items():
        if name in _COMMANDS and isinstance(table, list):
            raise UsageError(
                f"{path}: [[{name}]] makes a list, and a command runs once",
                f"write [{name}] with single brackets, and list all its files in `inputs`, or in "
                "[[source]] tables",
            )
        if name not in _COMMANDS or not isinstance(table, dict):
            raise UsageError(
                f"{path}: {name!r} is not a command's table",
                suggest(name, [*_COMMANDS, SOURCE_TABLE, STREAM_TABLE, PHASE_TABLE]),
            )
    if not tables and not has_stream:
        raise UsageError(f"{path}: nothing to run", "add a table such as [create_pretraining]")

    steps: list[Step] = []
    inherited: dict[str, Any] = sources
    for command in filter(tables.__contains__, _COMMANDS):
        made = [step.arguments["output_dir"] for step in steps if "output_dir" in step.arguments]
        try:
            arguments = _arguments(command, tables[command], inherited, base, made)
        except UsageError as error:
            raise error.within(f"{path}, [{command}]") from error
        steps.append(Step(command, arguments))
        # One file of sentences has neither sources nor splits, so it does not stand in for them.
        if command != "prepare" or not (sources or "clean" in tables):
            inherited = _passed_on(steps[-1])
    if has_stream:  # It takes its weights from any [[source]] tables.
        _check_stream(path, steps)
    elif sources and not any(step.arguments.get("sources") is sources["sources"] for step in steps):
        raise UsageError(
            f"{path}: no command reads the [[source]] tables",
            "take `inputs` out of one that should",
        )
    return Config(steps, has_stream)


def _check_stream(path: str, steps: Sequence[Step]) -> None:
    """Check all that can be known of the file's stream before its store is made."""
    run = Run.read(path)
    arguments = {step.command: step.arguments for step in steps}
    made = arguments.get("encode", {}).get("output_dir")
    names = _sources_of_store(arguments) if run.inputs == [made] else None
    try:
        for phase in read_phases(run.defaults, run.phases):
            for name in phase.shares or ():
                if names and name not in names:
                    raise UsageError(f"there is no source {name!r}", suggest(name, names))
        for store in run.inputs:
            if not (made and _names_folder(store, made)) and not find_stores(store):
                raise UsageError(
                    f"{store} is not a token store, and no stage makes it one",
                    "correct `inputs`, or add an [encode] table",
                )
    except UsageError as error:
        raise error.within(f"{path}, [{STREAM_TABLE}]") from error


def _sources_of_store(arguments: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The sources that `encode` is to store. Empty unless tables name them."""
    reader, clean = arguments["encode"], arguments.get("clean")
    if clean and reader.get("inputs") == [clean["output_dir"]]:
        reader = clean
    return [table["name"] for table in reader.get("sources", ())]


def _names_folder(pattern: str, folder: str) -> bool:
    """Whether a path or glob names a folder, which need not exist yet."""
    pattern, folder = os.path.realpath(pattern), os.path.realpath(folder)
    return pattern == folder or fnmatch(folder, pattern)


def _arguments(
    command: str,
    table: Mapping[str, Any],
    inherited: Mapping[str, Any],
    base: str,
    made: Collection[str],
) -> dict[str, Any]:
    groups, paths = _COMMANDS[command]
    own = [*paths, "sources"] if command != "prepare" else paths
    known = [*own, *option_names(groups)]
    for key in table:
        if key not in known:
            raise UsageError(f"unknown key {key!r}", f"{suggest(key, known)}")

    arguments = dict(table)
    for key in table.keys() & _PATH_OPTIONS:
        arguments[key] = locate(key, table[key], base)
    if "vocab" in table and _is_a_models_name(table["vocab"], arguments["vocab"], made):
        arguments["vocab"] = table["vocab"]
    for key in table.keys() & {"inputs", "exclude"}:
        arguments[key] = locate_all(key, table[key], base)
    if "sources" in table:
        arguments["sources"] = read_sources(locate("sources", table["sources"], base))
    if table.keys() & {"inputs", "sources"} or (command == "prepare" and "sources" in inherited):
        # How to read the earlier command's inputs says nothing about these.
        inherited = {key: inherited[key] for key in inherited if key == "vocab"}
    arguments = {**inherited, **arguments}

    if "inputs" in table and "sources" in table:
        raise UsageError("sources stands in for inputs", "leave one of them out")
    for key in paths:
        if key not in arguments and not _can_do_without(key, command, arguments):
            raise UsageError(f"{key} is missing", f'add {key} = "..."')
    check_options(with_recipe({key: arguments[key] for key in arguments if key not in own}), groups)
    return arguments


def _is_a_models_name(vocab: str, as_a_path: str, made: Collection[str]) -> bool:
    """A path wins, if it exists or an earlier command is to make it."""
    is_made = any(folder in (as_a_path, os.path.dirname(as_a_path)) for folder in made)
    is_a_path = is_made or files.exists(as_a_path) or os.path.exists(vocab)
    return may_be_a_model(vocab) and not is_a_path


def _can_do_without(key: str, command: str, arguments: Mapping[str, Any]) -> bool:
    if key == "inputs":
        return "sources" in arguments
    inputs = [path for table in arguments.get("sources", [arguments]) for path in table["inputs"]]
    return key == "vocab" and command == "create_pretraining" and any(map(find_stores, inputs))


def _passed_on(step: Step) -> dict[str, Any]:
    if step.command == "clean":
        return {"inputs": [step.arguments["output_dir"]]}
    if step.command == "encode":
        limits = {key: step.arguments[key] for key in step.arguments.keys() & {"max_unk_rate"}}
        store = step.arguments["output_dir"]
        return limits | {"inputs": [store], "vocab": store}
    if step.command == "prepare":
        return {
            "inputs": [step.arguments["output"]],
            "input_format": "sentences",
            "nfc": step.arguments.get("nfc", True),
        }
    reading = ["inputs", "sources", *option_names((settings.CorpusSettings,))]
    passed = {key: value for key, value in step.arguments.items() if key in reading}
    return passed | {"vocab": step.arguments["output_dir"]}
