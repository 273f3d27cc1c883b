"""A manifest: the spec that a run followed, and its results. It is the last file written.

Each command has its own kinds of `RunSpec` and `Results`. In the file, their keys stand side by
side.
"""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar, Self

import msgspec

from bert_data.config.options import Groups, flag, restore_options
from bert_data.config.settings import DEFAULT_SOURCE, READING_OPTIONS, CorpusSettings
from bert_data.config.weights import Weight
from bert_data.errors import BertDataError, reading
from bert_data.io import files
from bert_data.io.files import Count, FileName, FileRecord
from bert_data.version import VERSION

FORMAT_VERSION = 3

_FIX = "move it away, or choose another folder"
_HEAD_BYTES = 256
_LIST_OF_NUMBERS = re.compile(rb"\[\n[\d,\s]+\]")

_log = logging.getLogger(__name__)


class InputRecord(msgspec.Struct, frozen=True):
    """An input of a run. A pipe has neither a size nor a fingerprint."""

    path: str
    bytes: Count | None
    fingerprint: str | None
    format: str | None = None  # of a text file
    is_excluded: bool = False  # whether it is text to keep out


class SourceRecord(msgspec.Struct, frozen=True):
    """A source of a run. Its files are the next `inputs` in the run's list."""

    name: str
    repeat: float
    inputs: Count
    settings: dict[str, Any]  # how its text is read
    share: float | None = None

    @property
    def weight(self) -> Weight:
        return Weight(self.repeat, self.share)

    def __post_init__(self) -> None:
        restore_options(self.settings, (CorpusSettings,))  # So that reading a manifest checks them.


class SkippedFiles(msgspec.Struct, frozen=True):
    """The files that the inputs hold, and that were not read for one reason."""

    count: Count
    first: list[str]


class RunSpec(msgspec.Struct, kw_only=True):
    """Everything that determines a command's output: its settings, inputs and versions."""

    option_groups: ClassVar[Groups] = ()

    format_version: int = FORMAT_VERSION
    bert_data_version: str = VERSION
    # Of Unicode and the libraries that shape the bytes. They explain a file that comes out changed.
    versions: dict[str, str] = {}
    settings: dict[str, Any]
    source_settings: list[SourceRecord] = []
    inputs: list[InputRecord]
    # By reason. These do not affect the output, so they are ignored when specs are compared.
    skipped_files: dict[str, SkippedFiles] = {}

    def __post_init__(self) -> None:
        self.options()  # So that reading a manifest checks these too.

    def options(self) -> dict[str, Any]:
        """The checked settings, with defaults for those that the manifest lacks."""
        return restore_options(self.settings, self.option_groups)

    @property
    def input_paths(self) -> list[str]:
        return [each.path for each in self.inputs if not each.is_excluded]

    @property
    def sources(self) -> list[SourceRecord]:
        """Its sources. A manifest that lists none has one, which is read as its settings say."""
        reading = {name: self.settings[name] for name in READING_OPTIONS if name in self.settings}
        only = SourceRecord(DEFAULT_SOURCE, 1.0, len(self.input_paths), reading)
        return self.source_settings or [only]

    @property
    def is_of_this_release(self) -> bool:
        return self.bert_data_version == VERSION

    @property
    def is_repeatable(self) -> bool:
        """Whether running it again gives the same bytes. With a pipe as input it may not."""
        return all(each.fingerprint for each in self.inputs)

    def upgrades_since(self, earlier: Self) -> Iterator[str]:
        """Describe each library whose version differs from that in an earlier spec."""
        were = {"bert-data": earlier.bert_data_version} | earlier.versions
        are = {"bert-data": self.bert_data_version} | self.versions
        for name in sorted(were.keys() & are.keys()):
            if were[name] != are[name]:
                yield f"{name} was {were[name]}, and is now {are[name]}"

    def changes_since(self, earlier: Self) -> Iterator[str]:
        """Describe each difference from an earlier spec."""
        were, are = (  # Reading options are compared for each source.
            {name: value for name, value in spec.options().items() if name not in READING_OPTIONS}
            for spec in (earlier, self)
        )
        yield from _changed_options(were, are, flag)
        yield from _changed_sources(earlier.sources, self.sources)
        for before, after in zip_longest(earlier.inputs, self.inputs):
            if before is None or after is None:
                yield f"input {(before or after).path} is {'new' if after else 'gone'}"
            elif before.fingerprint != after.fingerprint:
                change = "changed" if before.path == after.path else f"is now {after.path}"
                yield f"input {before.path} {change}"
            elif before.format and after.format and before.format != after.format:
                yield f"input {after.path} was read as {before.format}, and is now {after.format}"
            elif before.is_excluded != after.is_excluded:
                change = "now" if after.is_excluded else "no longer"
                yield f"input {after.path} is {change} excluded"


def _changed_options(
    were: dict[str, Any], are: dict[str, Any], spell: Callable[[str], str]
) -> Iterator[str]:
    for name in are | were:
        if were.get(name) != are.get(name):
            yield f"{spell(name)} was {show(were.get(name))}, and is now {show(are.get(name))}"


def _changed_sources(were: list[SourceRecord], are: list[SourceRecord]) -> Iterator[str]:
    old_names, new_names = ([source.name for source in each] for each in (were, are))
    if old_names != new_names:
        yield f"the sources were {show(old_names)}, and are now {show(new_names)}"
        return
    for before, after in zip(were, are, strict=True):
        old, new = (restore_options(it.settings, (CorpusSettings,)) for it in (before, after))
        if new_names == [DEFAULT_SOURCE] and before.weight == after.weight:
            yield from _changed_options(old, new, flag)
            continue
        old |= before.weight._asdict() | {"number of inputs": before.inputs}
        new |= after.weight._asdict() | {"number of inputs": after.inputs}
        yield from (f"source {after.name}'s {it}" for it in _changed_options(old, new, str))


class Results(msgspec.Struct, kw_only=True):
    """What a run wrote and counted."""

    files: list[FileRecord]
    # Those of `files` that were there already, with the right content. They are not ours.
    borrowed_files: list[FileName] = []

    def all_files(self) -> list[FileRecord]:
        return self.files

    def may_be_edited(self, file: FileRecord) -> bool:
        """Whether a change to this file may be deliberate, rather than damage."""
        return True


@dataclass(frozen=True)
class Manifest[SpecType: RunSpec, ResultsType: Results]:
    spec: SpecType
    results: ResultsType

    def to_json(self) -> bytes:
        spec = msgspec.to_builtins(self.spec)
        for key in "skipped_files", "inputs":  # After the settings, as there may be thousands.
            spec[key] = spec.pop(key)
        text = files.to_json(spec | msgspec.to_builtins(self.results))
        return _LIST_OF_NUMBERS.sub(lambda found: b"".join(found[0].split()), text)

    def to_dict(self) -> dict[str, Any]:
        """The manifest as plain values, which is how the public functions return it."""
        return json.loads(self.to_json())


class ManifestFile:
    """A manifest on disk. `part` decodes and checks the keys that a given struct has."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._content = files.read_json(path, _FIX)
        version = self._content.get("format_version")
        if type(version) is not int or version < 1:
            raise self._damaged("it has no format_version")
        if version > FORMAT_VERSION:
            raise BertDataError(
                f"{path}: its format ({version}) is newer than this bert-data reads",
                "upgrade bert-data",
            )

    def part[StructType: msgspec.Struct](self, kind: type[StructType]) -> StructType:
        try:
            return msgspec.convert(self._content, kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise self._damaged(str(error)) from error

    def _damaged(self, cause: str) -> BertDataError:
        return BertDataError(f"{self.path}: damaged, or not written by bert-data ({cause})", _FIX)


def is_manifest(path: str) -> bool:
    """Whether a file is a manifest or a claim of ours, and not another program's of that name."""
    if not (files.is_url(path) or os.path.isfile(path)):
        return False
    with reading(path):
        return b'"bert_data_version"' in b"".join(files.read_blocks(path, stop=_HEAD_BYTES))


def show(value: object) -> str:
    """An option's value, for a message."""
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
