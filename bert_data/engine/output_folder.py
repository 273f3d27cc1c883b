"""An output folder: whose files are in it, and whether this run may write there.

Before the first file appears, a hidden *claim* records the spec and the names to come. The
manifest replaces it at the end. So at every moment, each of our files is listed in one of the two.
No other file is ever replaced or removed, and neither is one that the run reads.
"""

import logging
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

import msgspec

from bert_data.engine.manifest import Manifest, ManifestFile, Results, RunSpec
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError, Refusal, UsageError
from bert_data.io import files, remote
from bert_data.io.files import FileName, FileRecord

_OVERWRITE = "write somewhere else, or pass --overwrite to replace it"
_WORKING_FILE = re.compile(
    r"(^|/)\.([^/]*manifest(\.[0-9a-f]{16})?\.(pending|lock|lock\.lease|scratch/.*|deleting/.*)"
    r"|bert-data-[0-9a-f]{16}-.*)$"
)

_log = logging.getLogger(__name__)


class State(Enum):
    """What a folder holds, from the point of view of one run."""

    UNUSED = auto()  # nothing from this command
    OUTDATED = auto()  # output that this run is to replace
    UNFINISHED = auto()  # a claim with this run's spec, its own or an interrupted run's
    DAMAGED = auto()  # this spec's finished output, but with files missing or damaged
    FINISHED = auto()  # this spec's finished output


def written_names(manifest: ManifestFile) -> set[str]:
    """The names of the files that the run of a manifest or a claim wrote, or was about to."""
    listed = manifest.part(_FileNames)
    return {file.name for file in listed.shards + listed.files}.difference(listed.borrowed_files)


def is_working_file(path: str) -> bool:
    """Whether a path is of a run's lock, claim, scratch folder, or half-written or old files."""
    return _WORKING_FILE.search(path) is not None


def manifest_beside(name: str) -> str:
    """The name of the hidden manifest of a single file, such as `prepare` writes."""
    return f".{name}.manifest.json"


def hidden_stem(manifest_name: str) -> str:
    """What a run's lock, scratch folder and claim are named after."""
    return "." + manifest_name.lstrip(".").removesuffix(".json")


def claim_name(manifest_name: str) -> str:
    """The name of the file that stands in for the manifest while a run is writing."""
    return f"{hidden_stem(manifest_name)}.pending"


def find_manifest(folder: str, manifest_name: str) -> ManifestFile | None:
    """The manifest of a finished folder, or None if the command has not written there."""
    if files.exists(files.join(folder, manifest_name)):
        return ManifestFile(files.join(folder, manifest_name))
    has_scratch = files.exists(files.join(folder, f"{hidden_stem(manifest_name)}.scratch"))
    has_only_scratch = has_scratch and all(name[0] == "." for name in files.names_in(folder))
    if has_only_scratch or files.exists(files.join(folder, claim_name(manifest_name))):
        raise BertDataError(
            f"{folder}: the run that writes it has not finished",
            "wait for it, or run the same command again",
        )
    return None


class OutputFolder[SpecType: RunSpec, ResultsType: Results]:
    """The output folder of one run.

    Call `examine`, then `claim` before writing the first file, and `commit` after the last.
    `other_inputs` are the paths that the run reads besides the inputs in its spec.
    """

    def __init__(
        self,
        path: str,
        manifest_name: str,
        spec: SpecType,
        results_type: type[ResultsType],
        overwrite: bool,
        other_inputs: Iterable[str] = (),
    ) -> None:
        if not path:
            raise UsageError("--output-dir is empty", "name a folder, or . for the current one")
        files.refuse_impossible_path(path)
        self.path = path
        self.manifest_name = manifest_name
        self.spec = spec
        self.state = State.UNUSED
        self.damaged: dict[str, FileRecord] = {}  # as the manifest lists them, by name
        self._results_type = results_type
        self._overwrite = overwrite
        self._manifest_path = files.join(path, manifest_name)
        self._claim_path = files.join(path, claim_name(manifest_name))
        self._earlier: ManifestFile | None = None
        self._inputs = [*(each.path for each in spec.inputs), *other_inputs]
        self._our_names: set[str] = set()
        self._old_files = Path(path, f"{hidden_stem(manifest_name)}.deleting")
        self._deleting: threading.Thread | None = None

    @property
    def name(self) -> str:
        """The folder or, where the manifest is a hidden one beside a single file, that file."""
        single = re.fullmatch(r"\.(.+)\.manifest\.json", self.manifest_name)
        return files.join(self.path, single[1]) if single else self.path

    def examine(self) -> None:
        """Find the folder's state. Refuses one that another spec made."""
        path = next(filter(files.exists, (self._claim_path, self._manifest_path)), None)
        if path is None:
            if files.is_url(self.path):
                remote.check_bucket(self.path)
            return
        self._earlier = ManifestFile(path)
        self._our_names = written_names(self._earlier)
        earlier = self._earlier.part(type(self.spec))
        release = f"release {earlier.bert_data_version}"
        if path == self._claim_path and not earlier.is_of_this_release:
            _log.info(f"{self.name}: {release} left it unfinished, so it is made anew.")
            self.state = State.OUTDATED
            return
        changes = list(self.spec.changes_since(earlier))
        if changes and not self._overwrite:
            run = "another run" if earlier.is_of_this_release else f"a run of {release}"
            raise Refusal(
                f"{self.name}: holds the output of {run} ({'; '.join(changes[:4])})", _OVERWRITE
            )
        if changes or (earlier.is_of_this_release and not earlier.is_repeatable):
            self.state = State.OUTDATED
        elif path == self._claim_path:
            self.state = State.UNFINISHED
        elif self._overwrite:
            self.state = State.OUTDATED
        else:
            self.damaged = self._find_damaged()
            self.state = State.DAMAGED if self.damaged else State.FINISHED
            if not earlier.is_of_this_release:
                _log.warning(
                    f"{self.name}: was written by {release}, and lacks what has been corrected "
                    "since; --overwrite makes it anew"
                )

    def earlier_manifest(self) -> Manifest[SpecType, ResultsType]:
        """The manifest of a folder that is FINISHED or DAMAGED."""
        assert self._earlier
        spec = self._earlier.part(type(self.spec))
        return Manifest(spec, self._earlier.part(self._results_type))

    def foreign_names(self) -> set[str]:
        """The names of the files that are not this command's."""
        return self._present_names(()) - self._our_names

    def bytes_in_use(self) -> int:
        """The size of an earlier run's files, which will be either reused or removed."""
        paths = (files.join(self.path, name) for name in self._our_names)
        return sum(map(files.size, filter(files.exists, paths)))

    def holds(self, name: str, content: bytes) -> bool:
        """Whether the folder has a file of this name and content."""
        record = FileRecord(name, len(content), files.hash_of(content))
        return files.is_intact(files.join(self.path, name), record)

    def refuse_to_replace(self, names: Iterable[str], small_files: Mapping[str, bytes]) -> None:
        """Raise if an input or someone else's file is in the way of the files to come.

        A small file that already has the right content is allowed, as it will not be written.
        """
        names = {*names, *small_files}
        self._refuse_blocked_subfolders(names)
        for name in sorted(names & self._present_names(names)):
            if name in small_files and self.holds(name, small_files[name]):
                continue
            path = files.join(self.path, name)
            files.refuse_special_file(path)
            self._refuse_input(name)
            if name not in self._our_names:
                raise Refusal(
                    f"{path}: already exists, and is not from an earlier run of this command, so "
                    "not even --overwrite replaces it",
                    "write somewhere else, or move it away",
                )

    def claim(
        self,
        names: Iterable[str],
        small_files: Mapping[str, bytes],
        has_room_for_both: bool = False,
    ) -> None:
        """Write the claim for these files, and remove what an earlier run wrote.

        Call this only once the input has been checked. If the disk has room for the new files
        beside the old, those are deleted in the background.
        """
        names = {*names, *small_files}
        self.refuse_to_replace(names, small_files)
        self._refuse_blocked_subfolders(self._our_names)
        present = self._present_names(names | self._our_names)
        for name in sorted(present & self._our_names - names):
            self._refuse_input(name)
        names -= present - self._our_names  # Someone else's files with the right content stay.
        if self.state is State.OUTDATED:
            assert self._earlier
            # The old files stay listed under the old spec until they are gone.
            self._write_claim(self._earlier.part(type(self.spec)), self._our_names)
            self._remove(self._our_names - small_files.keys(), has_room_for_both)
        self._write_claim(self.spec, self._our_names | names)
        self._remove(self._our_names - names, has_room_for_both)
        if has_room_for_both and self._old_files.exists():
            self._deleting = threading.Thread(target=shutil.rmtree, args=(self._old_files, True))
            self._deleting.start()
        self._our_names = names
        self.make_subfolders(names)
        self.state = State.UNFINISHED

    def commit(self, results: ResultsType) -> Manifest[SpecType, ResultsType]:
        """Write the manifest, and remove the claim."""
        borrowed = [file.name for file in results.files if file.name not in self._our_names]
        manifest = Manifest(self.spec, msgspec.structs.replace(results, borrowed_files=borrowed))
        files.write(self._manifest_path, manifest.to_json())
        files.remove(self._claim_path)
        self.state = State.FINISHED
        return manifest

    def make_subfolders(self, names: Iterable[str]) -> None:
        for folder in self._subfolders(names):
            os.makedirs(folder, exist_ok=True)

    def remove_leftovers(self) -> None:
        """Remove half-written files, and old ones that were moved aside."""
        if self._deleting:
            self._deleting.join()
        if not files.is_url(self.path):
            shutil.rmtree(self._old_files, ignore_errors=True)
            names = {self.manifest_name, claim_name(self.manifest_name), *self._our_names}
            files.remove_partial_files(Path(self.path), names)

    def _find_damaged(self) -> dict[str, FileRecord]:
        """The files that do not match the manifest, except those edited on purpose."""
        results = self.earlier_manifest().results
        records = {files.join(self.path, file.name): file for file in results.all_files()}
        are_intact = map_in_threads(lambda path: files.is_intact(path, records[path]), records)
        changed = [
            path for path, is_intact in zip(records, are_intact, strict=True) if not is_intact
        ]
        edited = [path for path in changed if results.may_be_edited(records[path])]
        edited = [path for path in edited if files.exists(path) and not _is_lost(path)]
        if edited and changed != edited:
            raise Refusal(
                f"{edited[0]}: was edited, and no longer fits the files that are to be repaired",
                "move it away, or pass --overwrite",
            )
        for path in edited:
            _log.warning(f"{path}: was edited, and is left as it is; --overwrite writes it afresh")
        if not changed:
            _log.info(f"{self.name} is up to date.")
        return {records[path].name: records[path] for path in changed if path not in edited}

    def _write_claim(self, spec: RunSpec, names: Iterable[str]) -> None:
        listed = {"files": [{"name": name} for name in sorted(names)]}
        files.write(self._claim_path, files.to_json(msgspec.to_builtins(spec) | listed))
        files.remove(self._manifest_path)

    def _present_names(self, beside: Iterable[str]) -> set[str]:
        """The files in the folder, and in the subfolders of shards and of these names."""
        names = set(files.names_in(self.path))
        for folder in names & {*files.SUBFOLDERS, *map(os.path.dirname, beside)}:
            names |= {f"{folder}/{name}" for name in files.names_in(files.join(self.path, folder))}
        return names

    def _subfolders(self, names: Iterable[str]) -> set[str]:
        """The local folders within this one that some files are in."""
        inner = set() if files.is_url(self.path) else {*map(os.path.dirname, names)} - {""}
        return {files.join(self.path, folder) for folder in inner}

    @cached_property
    def _input_places(self) -> set[str]:
        return set(map(files.canonical, self._inputs))

    def _refuse_input(self, name: str) -> None:
        path = files.join(self.path, name)
        if files.canonical(path) in self._input_places:
            raise Refusal(
                f"{path}: is an input of this command, and would be lost", "write somewhere else"
            )

    def _refuse_blocked_subfolders(self, names: Iterable[str]) -> None:
        for folder in self._subfolders(names):
            if os.path.islink(folder) or os.path.isfile(folder):
                raise Refusal(f"{folder}: is a link or a file, where a folder goes", "move it away")

    def _remove(self, names: Collection[str], by_moving_aside: bool) -> None:
        for path in (files.join(self.path, name) for name in names):
            if by_moving_aside and files.is_regular_file(path):
                # Deleting a large file can take as long as writing it, and moving it takes no time.
                self._old_files.mkdir(exist_ok=True)
                os.rename(path, self._old_files / files.hash_of(os.fsencode(path)))
            else:
                files.remove(path)
        for folder in self._subfolders(names):
            with suppress(OSError):  # It stays if anything else is in it.
                os.rmdir(folder)


class _Named(msgspec.Struct):
    name: FileName


class _FileNames(msgspec.Struct):
    """The part that every manifest and claim has, whatever run it is from."""

    files: list[_Named]
    shards: list[_Named] = []
    borrowed_files: list[FileName] = []


def _is_lost(path: str) -> bool:
    """True if the file is blank, or is no longer a file."""
    return not (files.is_url(path) or os.path.isfile(path)) or files.is_blank(path)
