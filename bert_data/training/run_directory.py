"""The output directory of `train`: which files are the run's own, and how they are replaced.

`train_run.json` lists every checkpoint and model file that the run wrote. Nothing else is ever
replaced or deleted. A name is recorded before its file is written, so that holds after a kill too.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from bert_data.config.phases import Run
from bert_data.errors import BertDataError, UsageError, reading, writing
from bert_data.io import files
from bert_data.io.names import TRAIN_STREAM_FILE
from bert_data.training.checkpoints import (
    TRAINER_STATE_FILE,
    filter_complete_steps,
    format_checkpoint_name,
    list_checkpoint_steps,
)
from bert_data.training.data_state import STATE_FILE, DataState
from bert_data.training.libraries import transformers
from bert_data.training.migrations import migrate_run_record
from bert_data.training.model_files import has_weights, list_model_files

_RECORD_FILE = "train_run.json"
# The new model's directory: as it is written, once it is complete, and once the old model is gone.
_PARTIAL_MODEL, _STAGED_MODEL, _MOVING_MODEL = ".model.partial", ".model.staged", ".model.moving"
_STREAM_HEADER = (
    "# The rows that `bert-data train` gives this model. It writes this file at each start.\n"
)
_OTHER_DIRECTORY_HINT = "choose another --output-dir"


# A path that cannot lead out of the directory.
type _RelativePath = Annotated[str, msgspec.Meta(pattern=r"^(?!/|(.*/)?\.\.(/|$))")]


class _RunRecord(msgspec.Struct):
    started_with: str = ""  # the flags that chose the initial weights
    checkpoint_steps: list[int] = []  # in the order in which they were written
    model_files: list[_RelativePath] = []


def validate_local_directory(path: str) -> None:
    if files.is_url(path) or (os.path.exists(path) and not os.path.isdir(path)):
        raise UsageError(f"{path}: is not a local directory", _OTHER_DIRECTORY_HINT)


class RunDirectory:
    """One rank's view of the directory. Only a rank that saves may call the methods that write."""

    def __init__(self, path: str, model: str | None, from_scratch: bool) -> None:
        self.path = path
        self.stream_file = os.path.join(path, TRAIN_STREAM_FILE)
        self._record_file = os.path.join(path, _RECORD_FILE)
        flags = [f"--model {os.path.normpath(model)}"] if model else []
        self._started_with = " ".join(flags + (["--from-scratch"] if from_scratch else []))
        self._record = self._read_record()

    # Starting

    def validate(self, has_hub_copies: bool) -> None:
        """Raise if the directory has another run, or a model that `train` did not write.

        With `has_hub_copies`, `Trainer` copies each checkpoint's model here, in order to upload it.
        """
        with reading(self.path):
            names = list_model_files(self.path)
        if not os.path.exists(self._record_file):
            names += map(format_checkpoint_name, list_checkpoint_steps(self.path))
            names += [TRAIN_STREAM_FILE] if os.path.lexists(self.stream_file) else []
        elif has_hub_copies:
            self._record.model_files = sorted({*self._record.model_files, *names})
        for name in names:
            if name not in self._record.model_files:
                raise self._make_unmanaged_error(name)
        # A run that failed before it saved anything may start again with another model.
        has_saved = names or filter_complete_steps(self.path, self._record.checkpoint_steps)
        if has_saved and self._record.started_with != self._started_with:
            raise BertDataError(
                f"{self.path}: has a run that started with {self._record.started_with}, not "
                f"{self._started_with}",
                f"give that to resume it, or {_OTHER_DIRECTORY_HINT}",
            )

    def find_latest_state(self) -> str | None:
        """Return the last complete checkpoint or, if that is later, the final model's directory."""
        steps = filter_complete_steps(self.path, self._record.checkpoint_steps)
        final_state = DataState.read(self.path)
        if final_state and (not steps or final_state.step > steps[-1]):
            return self.path
        return self.get_checkpoint_path(steps[-1]) if steps else None

    def claim(self, run: Run | None, future_steps: range) -> None:
        """Mark the directory as this run's, and record its stream, if it has one."""
        for step in list_checkpoint_steps(self.path):
            if step in future_steps and step not in self._record.checkpoint_steps:
                raise self._make_unmanaged_error(format_checkpoint_name(step))
        self._record.started_with = self._started_with
        self._write_record()
        with writing(self.path):
            if run:
                text = _STREAM_HEADER + run.to_toml()
                files.write(self.stream_file, text.encode(errors="replace"))
            else:
                Path(self.stream_file).unlink(missing_ok=True)

    # Checkpoints

    def read_checkpoint_steps(self) -> list[int]:
        """Read the recorded steps again, since another rank may have added one."""
        return self._read_record().checkpoint_steps

    def get_checkpoint_path(self, step: int) -> str:
        return os.path.join(self.path, format_checkpoint_name(step))

    def begin_checkpoint(self, step: int) -> None:
        """Record the checkpoint of `step` as the latest, and remove an earlier one of that step."""
        if step in self._record.checkpoint_steps:
            self.remove_checkpoint(step)
        if os.path.lexists(self.get_checkpoint_path(step)):
            raise self._make_unmanaged_error(format_checkpoint_name(step))
        self._record.checkpoint_steps.append(step)
        self._write_record()

    def remove_checkpoint(self, step: int) -> None:
        path = Path(self.get_checkpoint_path(step))
        with writing(path):
            if path.is_dir(follow_symlinks=False):
                (path / TRAINER_STATE_FILE).unlink(missing_ok=True)  # It is incomplete from now on.
                shutil.rmtree(path)
        self._record.checkpoint_steps.remove(step)
        self._write_record()

    def rotate_checkpoints(self, limit: int | None, best_step: int | None) -> None:
        """Remove incomplete checkpoints, and the oldest beyond `limit`. The last and best stay."""
        complete_steps = filter_complete_steps(self.path, self._record.checkpoint_steps)
        removable_steps = [step for step in complete_steps[:-1] if step != best_step]
        excess_count = max(0, len(complete_steps) - limit) if limit and limit > 0 else 0
        incomplete_steps = set(self._record.checkpoint_steps).difference(complete_steps)
        for step in [*incomplete_steps, *removable_steps[:excess_count]]:
            self.remove_checkpoint(step)

    def copy_model_to_checkpoint(self, step: int) -> None:
        """Make a checkpoint, without optimizer state, of the final model, which is of `step`."""
        self.begin_checkpoint(step)
        checkpoint = Path(self.get_checkpoint_path(step))
        with writing(checkpoint):
            for name in self._record.model_files:
                if (source := Path(self.path, name)).exists():
                    (checkpoint / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, checkpoint / name)
            state = transformers.TrainerState(global_step=step, train_batch_size=1)
            state.stateful_callbacks = {"TrainerControl": transformers.TrainerControl().state()}
            state.save_to_json(str(checkpoint / TRAINER_STATE_FILE))

    # The final model

    def save_final_model(self, save_model: Callable[[str], None], is_writer: bool) -> None:
        """Replace the final model atomically with what `save_model(directory)` writes.

        Every rank calls this, since a partitioned model is gathered as it is saved.
        """
        partial = Path(self.path, _PARTIAL_MODEL)
        if not is_writer:
            save_model(str(partial))
            return
        try:
            with report_save_errors(self.path):
                save_model(str(partial))
                if not has_weights(partial):
                    raise BertDataError(f"{self.path}: transformers saved no weights")
                for name in _list_files(partial):
                    _sync_to_disk(partial / name)
                partial.rename(partial.with_name(_STAGED_MODEL))
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        self.publish_staged_model()

    def publish_staged_model(self) -> None:
        """Move a staged model into place. After a kill, a second call completes the move.

        All of the old model is removed before any of the new one arrives, so the two never mix.
        `data_state.json` marks a finished model, so it is removed first and moved last.
        """
        staged, moving = Path(self.path, _STAGED_MODEL), Path(self.path, _MOVING_MODEL)
        with writing(self.path):
            shutil.rmtree(Path(self.path, _PARTIAL_MODEL), ignore_errors=True)
            if staged.exists():
                self._remove_model(replacement_names=_list_files(staged))
                staged.rename(moving)
            for name in sorted(_list_files(moving), key=lambda name: name == STATE_FILE):
                Path(self.path, name).parent.mkdir(parents=True, exist_ok=True)
                (moving / name).replace(Path(self.path, name))
            shutil.rmtree(moving, ignore_errors=True)

    def _remove_model(self, replacement_names: list[str]) -> None:
        """Remove the final model's files, and record `replacement_names` instead."""
        old_names = self._record.model_files
        for name in replacement_names:
            if name not in old_names and os.path.lexists(os.path.join(self.path, name)):
                raise self._make_unmanaged_error(name)
        for name in sorted(old_names, key=lambda name: name != STATE_FILE):
            Path(self.path, name).unlink(missing_ok=True)
        self._record.model_files = replacement_names
        self._write_record()

    # The record

    def _read_record(self) -> _RunRecord:
        if not os.path.exists(self._record_file):
            return _RunRecord()
        values = files.read_json(self._record_file, _OTHER_DIRECTORY_HINT)
        try:
            return msgspec.convert(migrate_run_record(values, self.path), _RunRecord)
        except msgspec.ValidationError as error:
            raise BertDataError(
                f"{self._record_file}: is corrupt ({error})", _OTHER_DIRECTORY_HINT
            ) from error

    def _write_record(self) -> None:
        with writing(self.path):
            files.write(self._record_file, files.to_json(msgspec.to_builtins(self._record)))

    def _make_unmanaged_error(self, name: str) -> BertDataError:
        return BertDataError(
            f"{self.path}: has a {name} that `train` did not write",
            f"move that away, or {_OTHER_DIRECTORY_HINT}",
        )


@contextmanager
def report_save_errors(path: str) -> Iterator[None]:
    """Report a failed save. On a full disk, torch, safetensors and tokenizers raise no OSError."""
    try:
        yield
    except BertDataError:
        raise
    except Exception as error:
        free_bytes = shutil.disk_usage(path).free
        cause = str(error).strip().partition("\n")[0]
        raise BertDataError(
            f"{path}: saving failed, with {free_bytes:,} bytes free on its disk ({cause})",
            "check the free space and the permissions, then run the same command again",
        ) from error


def _list_files(directory: Path) -> list[str]:
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(directory)) for path in paths)


def _sync_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
