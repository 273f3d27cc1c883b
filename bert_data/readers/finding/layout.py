"""Recognizing by their names the files that are not training text: READMEs, test splits."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from bert_data.readers.input_files import InputFile

_DOCUMENTATION = re.compile(
    r"((?i:readme|licen[cs]e)|(README|LICEN[CS]E)[-_][A-Za-z\d-]+(\.\d)?|COPYING|NOTICE|CITATION)"
    r"(?i:(\.[a-z]{2})?(\.(md|markdown|txt|rst|html|pdf|cff))?)"
)
_SPARK_FILE = re.compile(r"_(SUCCESS|metadata|common_metadata|(started|committed)_\w+)")
_SPARK_FOLDERS = {"_temporary", "_logs", "_delta_log", "_spark_metadata"}
_DATASETS_FILES = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
_DATASETS_STATE = re.compile(r"state\.json|cache-[0-9a-f]{16}\w*\.arrow")


def _split_name(words: str) -> re.Pattern[str]:
    """A name that has one of these words as `datasets` finds it, or that starts `Word.`."""
    return re.compile(rf"(^|[-._ \d])({words})([-._ \d]|$)|^(?i:{words})(\.|$)")


_HELD_OUT_WORDS = "validation|valid|dev|val|test|testing|eval|evaluation"
_TRAIN = _split_name("train|training")
_HELD_OUT = _split_name(_HELD_OUT_WORDS)
_ONLY_HELD_OUT = re.compile(rf"({_HELD_OUT_WORDS})(-\d{{5}}-of-.*|\..*)?", re.IGNORECASE)
_ANY_CASE = re.compile(rf"(?<![a-z])(?:(training|train)|{_HELD_OUT_WORDS})(?=(set|data)?(?![a-z]))")
# `train.py` is a program, and makes no split of the `test/` beside it.
_PROGRAM_SUFFIXES = (".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".log")
_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}")


def documentation(pattern: str, found: Sequence[InputFile]) -> list[InputFile]:
    """The READMEs and licences."""
    return [it for it in unnamed(pattern, found) if _DOCUMENTATION.fullmatch(it.name)]


def metadata(pattern: str, found: Sequence[InputFile]) -> list[InputFile]:
    """The files that `datasets`, Spark and Hadoop keep beside their tables."""
    saved = {file.folder for file in found if file.name in _DATASETS_FILES}
    by_name = [
        file
        for file in unnamed(pattern, found)
        if file.name in _DATASETS_FILES
        or _SPARK_FILE.fullmatch(file.name)
        or (file.folder in saved and _DATASETS_STATE.fullmatch(file.name))
    ]
    folders = _SPARK_FOLDERS.difference(pattern.split("/"))
    return by_name + [file for file in found if folders.intersection(file.folder.split("/"))]


def unnamed(pattern: str, found: Sequence[InputFile]) -> list[InputFile]:
    """The files that the user did not name: those in a folder, or matched by a bare `*`."""
    takes_any_name = set(os.path.basename(pattern.partition("::")[0].rstrip("/"))) == {"*"}
    return [file for file in found if file.within or takes_any_name]


def other_splits(found: Sequence[InputFile]) -> list[InputFile]:
    """The files of a folder's splits other than `train`, if it has that one.

    A file that is named for no split is text like any other, where `datasets` would drop it.
    """
    paths = [_path_from_folder(file) for file in found]
    train_files: Counter[tuple[str, ...]] = Counter()  # below each folder
    train_names = set()  # each with its folder, and without the word that makes it one
    for path in paths:
        if "train" not in "/".join(path[1:]).lower() or path[-1].endswith(_PROGRAM_SUFFIXES):
            continue
        named = (depth for depth in range(1, len(path)) if _TRAIN.search(path[depth]))
        train_files.update(path[:depth] for depth in range(1, max(named, default=0) + 1))
        for depth, name in enumerate(path[1:], 1):
            if rest := _without_split(name, is_train=True):
                train_names.add((path[:depth], rest))
    if not train_files and not train_names:
        return []
    # In these two layouts of `datasets`, a split may have any name.
    sharded = {path[:-1] for path in paths if path[-1].startswith("train-00000-of-")}
    saved = {path[:-1] for path in paths if path[-1] == "dataset_dict.json"}

    def is_other_split(path: tuple[str, ...]) -> bool:
        is_in_train = False
        for depth, name in enumerate(path[1:], 1):
            folder, is_file = path[:depth], depth == len(path) - 1
            if _TRAIN.search(name):
                is_in_train = True
                continue
            if (folder, _without_split(name, is_train=False)) in train_names:
                return True
            # `test` alone is plain. `blood test.txt` is a split only near a file of `train`.
            near = path[:1] if _ONLY_HELD_OUT.fullmatch(name) and not is_in_train else folder
            is_split = (
                _HELD_OUT.search(name)
                or (folder in sharded and is_file and _SHARD.match(name))
                or (folder in saved and not is_file)
            )
            if is_split and train_files[near] > train_files[(*folder, name)]:
                return True
        return False

    return [file for file, path in zip(found, paths, strict=True) if is_other_split(path)]


def _without_split(name: str, is_train: bool) -> str | None:
    """What `1.Training` shares with `2.Validation`, or `trainset.txt` with `testset.txt`.

    None if the name has no word for `train` or, without `is_train`, for another split.
    """
    name = re.sub(r"\d+", "0", name).lower()
    word = _ANY_CASE.search(name)
    if not word or bool(word[1]) != is_train:
        return None
    return f"{name[: word.start()]}*{name[word.end() :]}"


def _path_from_folder(file: InputFile) -> tuple[str, ...]:
    """The folder or archive that the file was found in, and then each name below that."""
    parts = PurePosixPath(file.folder, file.name).parts
    return "/".join(parts[: len(parts) - len(file.within)]), *file.within
