"""The last step of every command: writing its files to the output folder, then its manifest."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec

from bert_data.display import counted
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest, Results, RunSpec
from bert_data.engine.output_folder import OutputFolder, State
from bert_data.engine.tasks import return_type
from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.files import FileRecord, NewFile

# Fills the file of the given name.
FileWriter = Callable[[str, NewFile], None]

_log = logging.getLogger(__name__)


class FileGroup[Counts](NamedTuple):
    """Large files that are written by one stage, with a task for each."""

    stage_name: str
    names: Sequence[str]
    write: Callable[[str, NewFile], Counts]  # fills a file, and returns what it counted
    # Files that only describe the output. The manifest lists them last.
    side_files: Mapping[str, FileWriter] = {}

    @property
    def all_names(self) -> list[str]:
        return [*self.names, *self.side_files]


class Written[Counts](msgspec.Struct):
    """A file in the output folder, and what its writer counted."""

    file: FileRecord
    counts: Counts


def publish[SpecType: RunSpec, ResultsType: Results, Counts](
    job: Job,
    output: OutputFolder[SpecType, ResultsType],
    groups: Sequence[FileGroup[Counts]],
    small_files: Mapping[str, bytes],
    summarize: Callable[[list[Written[Counts]]], ResultsType],
    indexes: Mapping[str, Callable[[ResultsType], bytes]] = MappingProxyType({}),
    has_room_for_both: bool = False,
) -> Manifest[SpecType, ResultsType]:
    """Write the files, and then the manifest.

    `summarize` makes the results from the groups' files; the small and side files are added to
    those. `indexes` are small files that are made from the results. `has_room_for_both` is for
    `OutputFolder.claim`.
    """

    def with_indexes(results: ResultsType) -> dict[str, bytes]:
        return {**small_files, **{name: make(results) for name, make in indexes.items()}}

    if output.state is State.DAMAGED:
        return _repair(job, output, groups, with_indexes(output.earlier_manifest().results))
    names = [*indexes, *(name for group in groups for name in group.all_names)]
    output.claim(names, small_files, has_room_for_both)

    large: list[Written[Counts]] = []
    side: list[FileRecord] = []
    for group in groups:
        written = _write(job, output, group, group.all_names)
        large += written[: len(group.names)]
        side += [each.file for each in written[len(group.names) :]]
    results = summarize(large)

    small = []
    for name, content in with_indexes(results).items():
        small.append(FileRecord(name, len(content), files.hash_of(content)))
        if not output.holds(name, content):
            files.write(files.join(output.path, name), content)
    return output.commit(msgspec.structs.replace(results, files=results.files + small + side))


def _repair[SpecType: RunSpec, ResultsType: Results](
    job: Job,
    output: OutputFolder[SpecType, ResultsType],
    groups: Sequence[FileGroup[Any]],
    small_files: Mapping[str, bytes],
) -> Manifest[SpecType, ResultsType]:
    """Write only what is missing or damaged. Each must come out as the manifest has it."""
    output.refuse_to_replace(output.damaged, {})
    names = {*small_files, *(name for group in groups for name in group.all_names)}
    for name, record in output.damaged.items():
        is_other = name in small_files and files.hash_of(small_files[name]) != record.xxh3
        if is_other or name not in names:
            raise _cannot_repair(files.join(output.path, name), _what_changed(output))
    output.make_subfolders(output.damaged)
    for group in groups:
        _write(job, output, group, [name for name in group.all_names if name in output.damaged])
    for name in small_files.keys() & output.damaged:
        files.write(files.join(output.path, name), small_files[name])
    _log.info(f"{output.name}: {counted(len(output.damaged), 'missing or damaged file')} repaired.")
    return output.earlier_manifest()


def _what_changed(output: OutputFolder[Any, Any]) -> str:
    upgrades = "; ".join(output.spec.upgrades_since(output.earlier_manifest().spec))
    return upgrades or "bert-data or a library must have changed since"


def _cannot_repair(path: str, cause: str) -> BertDataError:
    return BertDataError(
        f"{path}: made again, it is not the file that the manifest lists ({cause}), and would mix "
        "two datasets",
        "restore it or the old versions, or pass --overwrite to make all afresh",
    )


@dataclass(frozen=True)
class _FileTask:
    write: Callable[[str, NewFile], Any]
    side_files: Mapping[str, FileWriter]
    folder: str = field(compare=False)
    what_changed: str = field(compare=False)

    def __call__(self, wanted: tuple[str, str | None], scratch: Path) -> Written[Any]:
        """Write the file of a name. Given a hash too, the file appears only if it has that hash."""
        name, xxh3 = wanted
        path = files.join(self.folder, name)
        with files.create(path, staging=scratch.parent) as file:
            counts = self.side_files.get(name, self.write)(name, file)
            if xxh3 not in (None, file.record.xxh3):
                raise _cannot_repair(path, self.what_changed)
        return Written(FileRecord(name, file.size, file.record.xxh3), counts)


def _write[Counts](
    job: Job, output: OutputFolder[Any, Any], group: FileGroup[Counts], names: Sequence[str]
) -> list[Written[Counts]]:
    hashes = {name: record.xxh3 for name, record in output.damaged.items()}
    what_changed = _what_changed(output) if hashes else ""
    task = _FileTask(group.write, dict(group.side_files), files.absolute(output.path), what_changed)
    counts_type: Any = return_type(group.write) | None  # Side files count nothing.
    stage = job.stage(group.stage_name, task, Written[counts_type], output.path)
    return job.run_stage(stage, [(name, hashes.get(name)) for name in names])
