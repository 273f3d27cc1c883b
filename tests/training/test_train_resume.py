"""A resumed or extended run applies each changed option or rejects it, on every rank alike."""

import shutil

import killed_run
import pytest
from ranks import run_on_ranks
from streams import rows_at
from support import tree, write
from train_command import QUICK, interrupt_at_step, load_weights, read_json, read_log

import bert_data

pytestmark = pytest.mark.peers

LOGGED = [*QUICK, "--logging-steps", 1, "--save-steps", 2]


@pytest.fixture
def train_until_step_4(train_steps, monkeypatch):
    """Start a run of 8 steps, which is interrupted after its checkpoint of step 4."""

    def run(*flags):
        with monkeypatch.context() as patch:
            interrupt_at_step(patch, 5)
            train_steps(8, *LOGGED, *flags, code=1)

    return run


def load_parameter_groups(checkpoint):
    import torch

    return torch.load(checkpoint / "optimizer.pt")["param_groups"]


def test_resume_from_weights_only_continues_the_schedule(train_steps, train_until_step_4, out):
    flags = ["--save-only-model", "--learning-rate", 8e-4]
    train_until_step_4(*flags)
    result = train_steps(8, *LOGGED, *flags)
    rates = read_log(out / "checkpoint-8", "learning_rate")
    assert list(rates.values()) == pytest.approx([n * 1e-4 for n in range(8, 0, -1)])
    assert "optimizer's state starts from zero" in result.stderr


def test_resume_with_changed_options_applies_them(train_steps, train_until_step_4, out):
    train_until_step_4("--weight-decay", 0.01)
    flags = ["--weight-decay", 0.2, "--adam-beta2", 0.9, "--learning-rate", 8e-4, "--save-steps", 7]
    result = train_steps(8, *LOGGED, *flags)
    decayed, undecayed = load_parameter_groups(out / "checkpoint-7")
    assert (decayed["weight_decay"], undecayed["weight_decay"]) == (0.2, 0)
    assert decayed["betas"] == (0.9, 0.9)
    assert read_log(out / "checkpoint-8", "learning_rate")[5] == pytest.approx(4e-4)
    assert "--weight-decay was 0.01, and is now 0.2" in result.stderr


def test_resume_without_its_options_inherits_them(train_steps, train_until_step_4, out):
    import torch

    flags = ["--learning-rate", 1e-2, "--lr-scheduler-type", "cosine", "--warmup-steps", 6]
    flags += ["--weight-decay", 0.5, "--seed", 7, "--optim", "adamw_torch"]
    train_steps(8, *LOGGED, *flags)
    expected = load_weights(out)
    shutil.rmtree(out)
    train_until_step_4(*flags)
    assert "keeps --learning-rate 0.01, --weight-decay 0.5" in train_steps(8, *LOGGED).stderr
    torch.testing.assert_close(load_weights(out), expected)


@pytest.mark.parametrize("flags", [["--optim", "sgd"], ["--seed", 1]])
def test_resume_with_incompatible_option_is_rejected(train_steps, train_until_step_4, out, flags):
    train_until_step_4()
    expected = tree(out)
    assert f"{flags[0]} was" in train_steps(8, *LOGGED, *flags, code=2).stderr
    assert tree(out) == expected


def test_finished_run_with_other_learning_rate_is_rejected(train_steps):
    train_steps(2, *QUICK)
    assert "no step is left" in train_steps(2, *QUICK, "--learning-rate", 1e-3, code=2).stderr


@pytest.mark.parametrize("flags", [[], ["--save-only-model"], ["--save-strategy", "no"]])
def test_extension_follows_and_announces_the_new_schedule(train_steps, out, flags):
    train_steps(2, *LOGGED, *flags, "--learning-rate", 8e-4)
    result = train_steps(8, *LOGGED)
    rates = read_log(out / "checkpoint-8", "learning_rate")
    assert [rates[3], rates[8]] == pytest.approx([6e-4, 1e-4])
    assert "0.0006, on a linear schedule of 8 steps" in result.stderr


def test_extension_of_falling_masking_rate_keeps_earlier_rows(train, store, model, out, tmp_path):
    def train_tokens(tokens):
        options = f"tokens = {tokens}\nmax_seq_length = 16\nmasked_lm_prob = [0.5, 0.2]"
        run = write(tmp_path / "run.toml", f'[stream]\ninputs = ["{store}"]\n{options}')
        train(run, "--model", model, *QUICK)
        dataset = bert_data.open_stream(out / "train_stream.toml").to_torch()
        return rows_at(dataset, range(len(dataset)))

    first, second, third = map(train_tokens, (256, 512, 640))
    assert (first, second) == (third[:16], third[:32])
    assert read_json(out / "data_state.json")["row"] == 40
    phases = bert_data.open_stream(out / "train_stream.toml").stats()["plan"]["phases"]
    assert [phase["masked_lm_prob"] for phase in phases] == [[0.5, 0.2], [0.2, 0.2]]


def test_resume_after_last_checkpoint_takes_no_further_step(train, store, model, out, tmp_path):
    options = {"objective": "mlm", "max_seq_length": 64, "dupe_factor": 1}
    bert_data.create_pretraining(store, output_dir=tmp_path / "shards", **options)
    command = [tmp_path / "shards", "--model", model, *QUICK, "--max-steps", 2]
    train(*command)
    (out / "data_state.json").unlink()
    assert "2 steps" in train(*command).stdout


def test_resume_on_separate_file_systems_takes_one_step_or_fails(
    cli, store, model, tmp_path, monkeypatch
):
    """Two gloo ranks, each with its own working directory, stand in for two nodes."""
    command = [store, "--model", model, *QUICK, "--save-steps=1", "--save-total-limit=9"]
    for rank, step_count in enumerate([3, 2]):
        directory = tmp_path / f"node-{rank}" / "out"
        cli("train", *command, f"--max-steps={step_count}", "--output-dir", directory)
        (directory / "data_state.json").unlink()
    monkeypatch.setenv("RANK_DIRECTORY", str(tmp_path / "node-{rank}"))
    arguments = ["-1", *command, "--max-steps=4", "--output-dir=out"]

    (tmp_path / "agree").mkdir()
    run_on_ranks(killed_run.__file__, 2, tmp_path / "agree", *arguments)
    logs = [tmp_path / "agree" / f"rows-{rank}-of-2" for rank in range(2)]
    assert [list(killed_run.rows_by_step(log)) for log in logs] == [[2, 3], [2, 3]]

    shutil.rmtree(tmp_path / "node-1" / "out")
    run_on_ranks(killed_run.__file__, 2, tmp_path, *arguments, "--max-steps=6", code=1)
    for rank in range(2):
        assert "no checkpoint is on every rank" in (tmp_path / f"log-{rank}").read_text()
