"""A training run of an earlier release resumes. `training-0.3.0/README.md` has its commands."""

import shutil

import pytest
from support import ROOT, tree

pytestmark = pytest.mark.peers

RELEASED = ROOT / "tests/released"
COMMON_FLAGS = "--model architecture --from-scratch --batch-size 2 --learning-rate 1e-3"
COMMANDS = {
    "stream-run": "train store --tokens 384 --max-seq-length 32",
    "shards-run": "train mixed --max-steps 6",
}


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    """Run the command that wrote a stored run, in a copy of its working directory."""
    shutil.copytree(RELEASED / "training-0.3.0", tmp_path, dirs_exist_ok=True)
    for name in "store", "mixed":
        shutil.copytree(RELEASED / "format-3" / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)

    def run_train(run, *flags, code=0):
        command = f"{COMMANDS[run]} {COMMON_FLAGS} --save-steps 4 --output-dir {run}"
        return cli(*command.split(), *flags, code=code)

    return run_train


def interrupt_after_step_4(run_directory):
    shutil.rmtree(run_directory / "checkpoint-6")
    for name in "model.safetensors", "data_state.json", "config.json", "training_args.bin":
        (run_directory / name).unlink()


@pytest.mark.parametrize("run", COMMANDS)
def test_finished_run_is_left_unchanged(train, tmp_path, run):
    before = tree(tmp_path / run)
    assert "trained already, for 6 steps" in train(run).stdout
    assert tree(tmp_path / run) == before


@pytest.mark.parametrize("run", COMMANDS)
def test_interrupted_run_resumes_to_the_released_weights(train, tmp_path, run):
    from safetensors.torch import load_file
    from torch.testing import assert_close

    expected = load_file(tmp_path / run / "model.safetensors")
    expected = {name: tensor.clone() for name, tensor in expected.items()}
    interrupt_after_step_4(tmp_path / run)
    assert "checkpoint-4" in train(run).stderr
    assert_close(load_file(tmp_path / run / "model.safetensors"), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("run", "flags"), [("stream-run", ["--random-seed", 1]), ("shards-run", ["--seed", 1])]
)
def test_resume_on_other_rows_is_rejected(train, tmp_path, run, flags):
    interrupt_after_step_4(tmp_path / run)
    before = tree(tmp_path / run)
    assert "was trained on other data" in train(run, *flags, code=1).stderr
    assert tree(tmp_path / run) == before
