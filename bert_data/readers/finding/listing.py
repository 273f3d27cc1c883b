"""Listing the files of a path, folder, glob or URL."""

import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

from bert_data.errors import BertDataError, UsageError, reading
from bert_data.io import files, hub_urls, remote
from bert_data.io.dataset_inputs import DatasetInput, named_input
from bert_data.io.files import STANDARD_INPUT, StrPath
from bert_data.readers.dataset_file import DatasetFile
from bert_data.readers.input_files import InputFile


class Dataset(Protocol):
    """A `datasets.Dataset`, to a type checker."""

    def with_format(self) -> Any: ...


Inputs = StrPath | Dataset | Iterable[StrPath | Dataset]

_HIDDEN_ON_WINDOWS = {"desktop.ini", "Thumbs.db"}


class FoundFiles(NamedTuple):
    """What a file, folder, glob or archive holds. Hidden files and links are never opened."""

    files: list[InputFile]
    hidden: Sequence[str] = ()
    links: Sequence[str] = ()  # in an archive


def as_paths(inputs: Inputs) -> list[str]:
    """The inputs as a list of paths, in which a Dataset is a DatasetInput."""
    named = named_input(inputs)
    listed: Iterable[StrPath] = (
        [named] if isinstance(named, str | os.PathLike) else map(named_input, named)
    )
    paths = [os.fspath(each) for each in listed]
    if not paths:
        raise UsageError("no input", "name at least one file, folder or glob")
    if not all(paths):
        raise UsageError("a path is empty", "check for a shell variable that is not set")
    return paths


def find_input_files(
    inputs: Inputs, skip: Callable[[str], bool] = lambda path: False
) -> list[InputFile]:
    """Expand files, folders, globs and URLs. They keep their order; each one's files are sorted.

    `skip` filters what folders and globs yield. A file that is named outright is always read.
    """
    input_files = []
    for pattern in as_paths(inputs):
        if isinstance(pattern, DatasetInput):
            raise UsageError(f"{pattern}: this reads files, not a Dataset", "name a file or folder")
        found = [it for it in expand(pattern).files if it.path == pattern or not skip(it.path)]
        if not found:
            raise nothing_found(pattern)
        input_files += found
    return input_files


def expand(pattern: str, match_hidden: bool = False) -> FoundFiles:
    """The files that one input holds, sorted. With `match_hidden`, `*` matches a leading dot."""
    if isinstance(pattern, DatasetInput):
        return FoundFiles([DatasetFile.of(pattern)])
    visible: dict[str, _Found] = {}
    hidden = set()
    with reading(pattern):
        for found in _find(pattern):
            is_match_hidden = not match_hidden and _is_hidden_match(found.match, pattern)
            if is_match_hidden or any(map(is_hidden, found.within)):
                hidden.add(found.path)
            # A recursive glob matches a file and also the folders above it. The nearest counts.
            elif len(found.within) <= len(visible.setdefault(found.path, found).within):
                visible[found.path] = found
    input_files = [visible[path].input_file() for path in sorted(visible)]
    return FoundFiles(input_files, sorted(hidden - visible.keys()))


def nothing_found(pattern: str) -> BertDataError:
    if files.is_folder(pattern):
        return BertDataError(f"{pattern}: the folder holds no input files", "check the path")
    if glob.has_magic(pattern.partition("?")[0] if remote.is_web(pattern) else pattern):
        return BertDataError(f"{pattern}: no file matches", "check the pattern")
    return BertDataError(f"{pattern}: no such file or folder", "check the path")


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name in _HIDDEN_ON_WINDOWS


class _Found(NamedTuple):
    path: str
    match: tuple[str, ...] = ()  # the parts of the path that a glob matched
    within: tuple[str, ...] = ()  # the parts below the folder that was named or matched
    size: int | None = None  # at a URL
    location: str = ""  # where to read it, if not at its path

    def input_file(self) -> InputFile:
        if files.is_url(self.path) or self.path == STANDARD_INPUT:
            return InputFile(self.path, self.size, within=self.within, location=self.location)
        with reading(self.path):
            status = os.stat(self.path)
        is_stream = self.path.startswith(("/dev/stdin", "/dev/fd/"))
        size = status.st_size if stat.S_ISREG(status.st_mode) and not is_stream else None
        return InputFile(self.path, size, within=self.within)


def _is_hidden_match(match: Sequence[str], pattern: str) -> bool:
    """Whether a wildcard matched a hidden name. As in a shell, `.*` asks for such names."""
    for name in filter(is_hidden, match):
        typed = pattern.partition("::")[0].split("/")
        if not any(part == name or (part[:1] == "." and fnmatchcase(name, part)) for part in typed):
            return True
    return False


def _find(pattern: str) -> Iterator[_Found]:
    if hub_urls.is_hub(pattern):
        return _find_on_hub(pattern)
    return _find_remote(pattern) if files.is_url(pattern) else _find_local(pattern)


def _find_on_hub(url: str) -> Iterator[_Found]:
    with remote.storage(url) as (system, _):
        snapshot = hub_urls.snapshot(url, system)
    for found in _find_remote(snapshot.pin(url)):
        yield found._replace(path=snapshot.unpin(found.path), location=found.path)


def _find_local(pattern: str) -> Iterator[_Found]:
    is_named = pattern == STANDARD_INPUT or os.path.exists(pattern)
    for start, match in [(pattern, ())] if is_named else _glob(pattern):
        if start == STANDARD_INPUT or not os.path.isdir(start):
            yield _Found(start, match)
        else:
            for within in _files_under(start, frozenset(), _is_hidden_match(match, pattern)):
                yield _Found(os.path.join(start, *within), match, within)


def _glob(pattern: str) -> list[tuple[str, tuple[str, ...]]]:
    """Match a pattern. Folders that exist are taken literally, so `corpus [v2]/*.txt` works."""
    root = next((parent for parent in Path(pattern).parents if parent.is_dir()), None)
    if root is None:
        return []
    rest = str(Path(pattern).relative_to(root))
    matches = glob.glob(rest, root_dir=root, recursive=True, include_hidden=True)
    return [(str(root / each), Path(each).parts) for each in matches]


def _files_under(
    folder: str, ancestors: frozenset[str], is_folder_hidden: bool
) -> Iterator[tuple[str, ...]]:
    if is_folder_hidden:  # Its files are only counted, so what cannot be listed does no harm.
        for parent, _, names in os.walk(folder):
            yield from ((*Path(parent).relative_to(folder).parts, name) for name in names)
    elif (real := os.path.realpath(folder)) not in ancestors:  # A link may lead back up.
        for name in os.listdir(folder):
            if os.path.isdir(path := os.path.join(folder, name)):
                inner = _files_under(path, ancestors | {real}, is_hidden(name))
                yield from ((name, *parts) for parts in inner)
            else:
                yield (name,)


def _find_remote(url: str) -> Iterator[_Found]:
    named = remote.details(url)
    if named and named["type"] == "file":
        yield _Found(url, size=named["size"])
        return
    chain = "".join(url.partition("::")[1:])  # as in zip://*.txt::corpus.zip
    with remote.storage(url) as (system, inner):
        matches = {inner: named} if named else system.glob(inner, detail=True)
        for start, info in matches.items():
            match = () if named else PurePosixPath(start).parts
            is_folder = info["type"] == "directory"
            listing = system.find(start, detail=True) if is_folder else {start: info}
            for path, details in listing.items():
                if not remote.is_folder_marker(path):
                    within = PurePosixPath(path).relative_to(start).parts
                    yield _Found(
                        system.unstrip_protocol(path) + chain, match, within, details["size"]
                    )
