"""`train` changes only its own files, and leaves its directory consistent whenever it stops."""

import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pytest
from support import COMMAND, in_own_mounts, tree, write
from train_command import QUICK, call_before_each_step, list_checkpoints, load_weights, read_json

pytestmark = pytest.mark.peers


class Killed(BaseException):
    """Stands in for SIGKILL: no handler of ours catches it."""


@pytest.mark.parametrize("name", ["checkpoint-best", "checkpoint-2-copy", "checkpoint-900"])
@pytest.mark.parametrize("flags", [[], ["--load-best-model-at-end", "--save-total-limit", 1]])
def test_rotation_with_unmanaged_checkpoint_keeps_its_files(train_steps, out, name, flags):
    train_steps(2, "--save-steps", 1, *flags)
    expected = tree(shutil.copytree(out / "checkpoint-2", out / name))
    os.utime(out / name, (0, 0))
    train_steps(6, "--save-steps", 1, *flags)
    assert tree(out / name) == expected
    managed = set(list_checkpoints(out)) - {name}
    assert "checkpoint-6" in managed and len(managed) <= 2


@pytest.mark.parametrize("name", ["checkpoint-3/notes.txt", "vocab.txt"])
def test_train_with_unmanaged_file_in_its_way_raises(train_steps, out, name):
    train_steps(2)
    write(out / name, "mine")
    expected = tree(out)
    assert "that `train` did not write" in train_steps(3, code=1).stderr
    assert tree(out) == expected


def test_second_run_on_one_directory_is_rejected(train_steps, store, model, out, monkeypatch):
    command = [*COMMAND, "train", store, "--model", model, *QUICK, "--max-steps=1"]
    results = []

    def start_second_run(trainer, step, inputs):
        results.append(subprocess.run([*command, "--output-dir", out], capture_output=True))

    call_before_each_step(monkeypatch, start_second_run)
    train_steps(1)
    [result] = results
    assert result.returncode == 1 and b"another run is writing there" in result.stderr


@pytest.mark.parametrize("save_strategy", ["steps", "no"])
def test_final_save_killed_at_any_rename_never_mixes_models(
    train_steps, out, tmp_path, monkeypatch, save_strategy
):
    flags = [*QUICK, "--save-strategy", save_strategy, "--learning-rate", 1e-2]
    train_steps(2, *flags)
    short_run = shutil.copytree(out, tmp_path / "short")
    train_steps(4, *flags)
    weights_by_step = {2: load_weights(short_run), 4: load_weights(out)}

    def has_weights_of(step):
        actual = load_weights(out)
        return all(actual[name].equal(tensor) for name, tensor in weights_by_step[step].items())

    for fatal_index in count():
        shutil.rmtree(out)
        shutil.copytree(short_run, out)
        with monkeypatch.context() as patch:
            kill_at_rename(patch, out, fatal_index)
            try:
                train_steps(4, *flags)
                break
            except Killed:
                pass
        if (out / "data_state.json").exists():
            assert has_weights_of(read_json(out / "data_state.json")["step"])
        train_steps(4, *flags)
        assert has_weights_of(4) and not list(out.glob(".model*"))
    assert fatal_index > 0


def kill_at_rename(monkeypatch, directory, fatal_index):
    """Raise `Killed` instead of one of the renames that put something directly in `directory`."""
    indices = count()
    replace = os.replace

    def rename(source, target, **options):
        is_counted = Path(target).parent == directory and "manifest" not in Path(target).name
        if is_counted and next(indices) == fatal_index:
            raise Killed
        replace(source, target, **options)

    monkeypatch.setattr(os, "rename", rename)
    monkeypatch.setattr(os, "replace", rename)


@pytest.mark.parametrize("save_strategy", ["steps", "no"])
def test_save_on_full_disk_raises_and_leaves_no_model(store, model, out, save_strategy):
    out.mkdir()
    train = [*COMMAND, "train", store, "--model", model, *QUICK, "--max-steps=1", "--output-dir"]
    command = ["sh", "-c", '"$@"; echo "exit $?"; ls -A "$0"', out, *train, out]
    command += ["--save-strategy", save_strategy]
    result = in_own_mounts(f"mount -t tmpfs -o size=64k tmpfs {out}", command)
    assert "saving failed" in result.stderr and "Traceback" not in result.stderr
    assert result.stdout.split()[-4:] == ["exit", "1", "train_run.json", "train_stream.toml"]


def test_command_output_ends_with_its_summary(store, model, out):
    command = [*COMMAND, "train", store, "--model", model, *QUICK, "--max-steps=1"]
    output = subprocess.check_output(
        [*command, "--output-dir", out], stderr=subprocess.STDOUT, text=True
    )
    assert "to see its rows" in output.splitlines()[-1]
