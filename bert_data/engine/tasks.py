"""Stages and tasks. A stage maps one function over many items.

Each call is a task. It returns a typed result, which may name files that it wrote. Tasks share
nothing else, so threads and a cluster run the same code. The result is saved in a *receipt*, named
by a hash of the task's code, settings and input. While its files are intact, the task is skipped.
"""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import msgspec
import xxhash

from bert_data.engine.shared_files import FileSlice
from bert_data.io import files
from bert_data.io.files import FileRecord, HashedFile
from bert_data.version import VERSION, source_hash, versions_of

# Called with a stage's name, the tasks done and the tasks in all.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def describe_code(libraries: Iterable[str]) -> str:
    """The versions of bert-data and these libraries, as one line of text."""
    versions = (f"{name} {version}" for name, version in versions_of(libraries).items())
    return f"bert-data {VERSION} ({source_hash()}) with {', '.join(versions)}"


class Task[Item](NamedTuple):
    key: str
    item: Item


@dataclass(frozen=True)
class Stage[Item, Result]:
    """A function to do tasks with, and the folder for their receipts.

    The function gets an item, and a path in the scratch folder that is that task's alone. It may
    write there, or under that name with any suffix. Its result holds a `HashedFile` for each such
    file, and a `FileRecord` for each file that it wrote to the output folder.
    """

    name: str  # for progress bars and messages
    function: Callable[[Item, Path], Result]
    result_type: type[Result]
    scratch: Path
    output_folder: str
    libraries: tuple[str, ...]  # those whose versions may change what it writes

    def task(self, item: Item) -> Task[Item]:
        return Task(hash_identity(self._identity, item), item)

    def perform(self, task: Task[Item]) -> Result:
        """The task's result: from its receipt if that is valid, or else by running it."""
        result = self.recall(task)
        if result is None:
            result = self.function(task.item, self.scratch / task.key)
            self.keep_receipt(task, result)
        return result

    def recall(self, task: Task[Item]) -> Result | None:
        """The result of an earlier run of the task, if its files are intact."""
        try:
            checksum, _, receipt = self._receipt(task).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        if checksum != files.hash_of(receipt).encode():
            return None
        result = msgspec.convert(
            json.loads(receipt),
            self.result_type,
            str_keys=True,
            dec_hook=lambda _, name: self.scratch / name,
        )
        return result if all(map(self._is_intact, files_in(result))) else None

    def has_receipt(self, task: Task[Item]) -> bool:
        return self._receipt(task).exists()

    def keep_receipt(self, task: Task[Item], result: Result) -> None:
        # Only a file's name is saved, so that the folder may be moved.
        values = msgspec.to_builtins(result, str_keys=True, enc_hook=lambda path: path.name)
        receipt = json.dumps(values)
        # Not atomic, and need not be: a torn receipt only means that the task runs again.
        self._receipt(task).write_text(f"{files.hash_of(receipt.encode())}\n{receipt}")

    @cached_property
    def _identity(self) -> str:
        return hash_identity(describe_code(self.libraries), self.function)

    def _receipt(self, task: Task[Item]) -> Path:
        return self.scratch / f"{task.key}.receipt"

    def _is_intact(self, file: HashedFile | FileRecord | FileSlice) -> bool:
        if isinstance(file, FileRecord):
            return files.is_intact(files.join(self.output_folder, file.name), file)
        return file.is_intact()


def return_type[Result](function: Callable[..., Result]) -> type[Result]:
    """What a function, a partial one or a callable object is annotated to return."""
    if isinstance(function, partial):
        return return_type(function.func)
    is_object = not inspect.isroutine(function)
    return get_type_hints(type(function).__call__ if is_object else function)["return"]


def files_in(result: object) -> Iterator[HashedFile | FileRecord | FileSlice]:
    """The files that a task's result names, at any depth."""
    if isinstance(result, HashedFile | FileRecord | FileSlice):
        yield result
    elif isinstance(result, msgspec.Struct):
        yield from files_in(msgspec.structs.astuple(result))
    elif isinstance(result, dict):
        yield from files_in([*result.values()])
    elif isinstance(result, list | tuple):
        for each in result:
            yield from files_in(each)


def hash_identity(*values: object) -> str:
    """A task's cache key: a hash of its actual function and item, so no setting is left out."""
    return xxhash.xxh3_128_hexdigest(json.dumps(_describe(values)).encode())


def _describe(value: Any) -> Any:
    """Plain data that stands for a value.

    An object may say for itself what matters about it, in an `identity` method. Of a dataclass,
    the fields count that `==` compares. A path has no identity: pass a `files.HashedFile`.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(type(value), "identity"):
        return _describe(value.identity())
    if isinstance(value, range):
        return [value.start, value.stop, value.step]
    if isinstance(value, list | tuple):
        return [_describe(each) for each in value]
    if isinstance(value, dict):
        return {key: _describe(each) for key, each in value.items()}
    if isinstance(value, partial):
        return _describe([value.func, value.args, value.keywords])
    if inspect.isclass(value) or (inspect.isfunction(value) and not value.__closure__):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, msgspec.Struct):
        return [type(value).__name__, _describe(msgspec.structs.asdict(value))]
    if dataclasses.is_dataclass(value):
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return [type(value).__name__, _describe({name: getattr(value, name) for name in compared})]
    raise TypeError(f"a task cannot be told from others by its {type(value).__name__}")
