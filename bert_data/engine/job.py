"""One run of a command: its lock, its scratch folder, and the workers that do its stages."""

import logging
import os
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec

from bert_data.config.settings import RunSettings
from bert_data.engine.cluster import Cluster, connect
from bert_data.engine.helpers import Helpers
from bert_data.engine.lock import ensure_directory, hold_lock
from bert_data.engine.manifest import RunSpec
from bert_data.engine.output_folder import OutputFolder, State, hidden_stem
from bert_data.engine.tasks import Progress, Stage, files_in, no_progress, return_type
from bert_data.engine.threads import map_in_threads, usable_cores
from bert_data.errors import BertDataError, Refusal, UsageError, writing
from bert_data.io import files
from bert_data.io.files import HashedFile

_SPEC_STAMP = "spec.json"

_log = logging.getLogger(__name__)


class Job:
    """Runs stages, and manages the files that they write in the scratch folder."""

    def __init__(
        self,
        scratch: Path,
        workers: int | None,
        progress: Progress | None,
        libraries: Iterable[str] = (),
    ) -> None:
        self.scratch = scratch
        self.libraries = tuple(libraries)
        self.workers = workers
        self.progress = progress or no_progress
        self.cluster: Cluster | None = None
        self._helpers: Helpers | None = None
        self._keys_in_use: set[str] = set()
        self._new_stamp: bytes | None = None  # while the files may be another spec's
        self._interim_files: list[HashedFile] = []

    def stage[Item, Result](
        self,
        name: str,
        function: Callable[[Item, Path], Result],
        result_type: type[Result] | None = None,
        output_folder: str = "",
    ) -> Stage[Item, Result]:
        """A stage of this job. Its result type is the function's annotated one, unless given."""
        result_type = result_type or return_type(function)
        folder = files.absolute(output_folder)
        return Stage(name, function, result_type, self.scratch, folder, self.libraries)

    def run[Item, Result](
        self,
        name: str,
        function: Callable[[Item, Path], Result],
        items: Iterable[Item],
        *,
        here: bool = False,
        interim: bool = False,
    ) -> list[Result]:
        """Do a task for each item, and return the results in order.

        With `here`, the tasks stay in this process. With `interim`, their files last only until
        `discard_interim_files`.
        """
        results = self.run_stage(self.stage(name, function), items, here)
        if interim:
            self._interim_files += (it for it in files_in(results) if isinstance(it, HashedFile))
        return results

    def run_stage[Item, Result](
        self, stage: Stage[Item, Result], items: Iterable[Item], here: bool = False
    ) -> list[Result]:
        tasks = [stage.task(item) for item in items]
        distinct = list({task.key: task for task in tasks}.values())
        if not tasks:
            return []
        self._keys_in_use.update(task.key for task in distinct)
        if self._new_stamp and not all(map(stage.has_receipt, distinct)):
            self._discard_leftovers()

        if self.cluster and not here:
            finished = self.cluster.run(stage, distinct)
        else:
            finished = self.map(lambda task: (task.key, stage.perform(task)), distinct)
        results: dict[str, Result] = {}
        self.progress(stage.name, 0, len(distinct))
        with closing(finished):
            for key, result in finished:
                results[key] = result
                self.progress(stage.name, len(results), len(distinct))
        return [results[task.key] for task in tasks]

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result]:
        """Call a function on each item, in this process's threads, which may use the helpers."""

        def with_helpers(item: Item) -> Result:
            with self._helpers.used_by_this_thread() if self._helpers else nullcontext():
                return function(item)

        return map_in_threads(with_helpers, items, self.workers)

    @contextmanager
    def with_helpers(self, preload: str, wanted: int) -> Iterator[None]:
        """Let the tasks that run meanwhile use up to `wanted` helper processes, if that is several.

        Each imports the module `preload` as it starts. A cluster has processes of its own.
        """
        count = min(wanted, self.workers or usable_cores())
        if count < 2 or self.cluster:
            yield
            return
        self._helpers = Helpers(count, preload)
        try:
            yield
        finally:
            self._helpers.close()
            self._helpers = None

    def recall[Item, Result](self, stage: Stage[Item, Result], item: Item) -> Result | None:
        """The result of a task if an earlier run did it, so the tasks before it can be skipped."""
        task = stage.task(item)
        self._keys_in_use.add(task.key)
        return stage.recall(task)

    def compute[Result](self, name: str, function: Callable[[], Result]) -> Result:
        """Do one step that leaves no file. It runs in a thread, so Ctrl-C need not wait for it."""
        self.progress(name, 0, 1)
        [result] = map_in_threads(lambda step: step(), [function])
        self.progress(name, 1, 1)
        return result

    def discard_interim_files(self) -> None:
        while self._interim_files:
            self._interim_files.pop().path.unlink(missing_ok=True)

    def set_spec(self, spec: RunSpec) -> None:
        """Record which spec the scratch files are for, and notice if they were for another."""
        stamp = self.scratch / _SPEC_STAMP
        fingerprints = [each.fingerprint for each in spec.inputs]  # The paths may differ.
        content = files.to_json(
            msgspec.to_builtins(spec) | {"inputs": fingerprints, "skipped_files": {}}
        )
        is_same = spec.is_repeatable and stamp.exists() and stamp.read_bytes() == content
        self._new_stamp = None if is_same else content

    def _discard_leftovers(self) -> None:
        """Delete the scratch files of another spec, except those of the tasks that we share.

        This is called at the first task that has no receipt. No later one can be shared.
        """
        for path in self.scratch.iterdir():
            if path.name.split(".")[0] not in self._keys_in_use:
                path.unlink()
        (self.scratch / _SPEC_STAMP).write_bytes(self._new_stamp or b"")
        self._new_stamp = None


@contextmanager
def open_job(
    output: OutputFolder[Any, Any], settings: RunSettings, progress: Progress | None
) -> Iterator[Job]:
    """Lock the output, examine it, and make the scratch folder.

    Finished tasks outlive any interruption or error, so that the next run can resume. The scratch
    folder is deleted on success, and if the run is refused or has finished no task.
    """
    scratch, lock = _scratch_and_lock(output, settings.work_dir)
    job = Job(scratch, settings.workers, progress, output.spec.versions)
    with writing(output.name), ExitStack() as stack:
        try:
            stack.enter_context(ensure_directory(scratch.parent))
            stack.enter_context(hold_lock(lock, output.name))
        except OSError:  # As on a read-only mount, where finished output needs no lock.
            output.examine()
            if output.state is not State.FINISHED:
                raise
        else:
            output.examine()
            stack.enter_context(_scratch_folder(scratch, output))
            job.set_spec(output.spec)
        if settings.scheduler and output.state is not State.FINISHED:
            job.cluster = stack.enter_context(connect(settings.scheduler))
            if not job.cluster.has_workers:
                _log.warning(
                    f"{settings.scheduler}: the cluster has no workers yet; waiting for some"
                )
        yield job


@contextmanager
def _scratch_folder(scratch: Path, output: OutputFolder[Any, Any]) -> Iterator[None]:
    is_new = not scratch.exists()
    if output.state is not State.FINISHED:
        scratch.mkdir(exist_ok=True)
    for partial_file in scratch.glob(".*"):
        partial_file.unlink()
    output.remove_leftovers()
    try:
        yield
    except BertDataError as error:
        is_refused = (
            isinstance(error, Refusal | UsageError) and output.state is not State.UNFINISHED
        )
        if (is_refused and is_new) or not any(scratch.glob("*.receipt")):
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            _log.info(f"The tasks that are done are saved in {scratch}, for the next run.")
        raise
    output.remove_leftovers()  # of workers that died on the way
    shutil.rmtree(scratch, ignore_errors=True)


def _scratch_and_lock(output: OutputFolder[Any, Any], work_dir: str | None) -> tuple[Path, Path]:
    stem = hidden_stem(output.manifest_name)
    is_remote = files.is_url(output.path)
    if not work_dir and not is_remote:
        scratch = Path(output.path, f"{stem}.scratch")
    else:  # Runs with different outputs may share a work folder.
        place = files.hash_of(os.fsencode(files.canonical(output.name)))
        scratch = Path(work_dir or ".", f"{stem}.{place}.scratch")
    lock = scratch.with_suffix(".lock") if is_remote else Path(output.path, f"{stem}.lock")
    return scratch.absolute(), lock
