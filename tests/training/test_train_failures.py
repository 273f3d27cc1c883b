"""A run that diverges, or is told to stop, is never reported as a trained model."""

import json
import re
import signal

import killed_run
import pytest
from ranks import run_on_ranks
from streams import recording_trainer, rows_at, rows_of, tiny_bert
from support import write
from train_command import QUICK, call_before_each_step, list_checkpoints, load_weights

import bert_data

pytestmark = pytest.mark.peers


def poison_weights_at(monkeypatch, fatal_step):
    """Make the loss of `fatal_step` NaN. Returns a list that receives that step's rows."""
    rows = []

    def poison(trainer, step, inputs):
        if step == fatal_step:
            rows.extend(rows_of(inputs))
            trainer.model.bert.embeddings.LayerNorm.bias.data.fill_(float("nan"))

    call_before_each_step(monkeypatch, poison)
    return rows


@pytest.mark.parametrize("learning_rate", [1e6, 1e30])
@pytest.mark.parametrize("step_count", [1, 20])
def test_train_with_huge_learning_rate_saves_nothing(train_steps, out, learning_rate, step_count):
    result = train_steps(step_count, *QUICK, "--learning-rate", learning_rate, code=1)
    assert re.search(r"step \d+ \(rows \d+ to \d+\), the (loss|gradient norm) is", result.stderr)
    assert not list(out.rglob("*.safetensors"))
    assert f"{step_count} step" in train_steps(step_count, *QUICK).stdout


def test_diverged_extension_keeps_checkpoints_and_model(train_steps, out):
    flags = [*QUICK, "--save-steps", 1]
    train_steps(3, *flags)
    expected = (out / "model.safetensors").read_bytes()
    result = train_steps(20, *flags, "--learning-rate", 1e6, code=1)
    assert f"resumes from {out / 'checkpoint-3'}" in result.stderr
    assert list_checkpoints(out) == ["checkpoint-2", "checkpoint-3"]
    assert (out / "model.safetensors").read_bytes() == expected


def test_nan_loss_on_stream_names_its_rows(train_steps, out, monkeypatch):
    poison_weights_at(monkeypatch, 4)
    result = train_steps(9, *QUICK, "--save-steps", 1, code=1)
    assert "in step 4 (rows 6 to 7), the loss is nan" in result.stderr
    assert list_checkpoints(out) == ["checkpoint-2", "checkpoint-3"]
    assert all(tensor.isfinite().all() for tensor in load_weights(out / "checkpoint-3").values())


def test_nan_loss_on_shards_names_its_rows(train, store, model, tmp_path, monkeypatch):
    shards = tmp_path / "shards"
    options = {"objective": "mlm", "max_seq_length": 64, "dupe_factor": 1}
    bert_data.create_pretraining(store, output_dir=shards, **options)
    dataset = bert_data.open_dataset(shards).to_torch()
    second_epoch_step = len(dataset) // 6 + 3
    expected_rows = poison_weights_at(monkeypatch, second_epoch_step)
    flags = ["--batch-size", 3, "--gradient-accumulation-steps", 2]
    result = train(shards, "--model", model, *QUICK, *flags, code=1)
    indices = json.loads("[" + re.search(r"\(rows ([\d, ]+)\)", result.stderr)[1] + "]")
    assert sorted(rows_at(dataset, indices)) == sorted(expected_rows)


def test_trainer_with_infinite_gradient_raises_before_the_update(store, tmp_path):
    model = tiny_bert()
    model.cls.predictions.bias.register_hook(lambda gradient: gradient / 0)
    trainer = recording_trainer(bert_data.open_stream(store), tmp_path, model, max_steps=2)
    with pytest.raises(bert_data.BertDataError, match=r"step 1 .* the gradient norm is"):
        trainer.train()
    assert all(parameter.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("signal_name", "rank_count", "flags"),
    [
        ("SIGTERM", 2, []),
        ("SIGTERM", 1, ["--enable-jit-checkpoint", "--save-strategy=no"]),
        ("SIGINT", 1, []),
        ("SIGTERM", 1, ["--dataloader-num-workers=1"]),
    ],
)
def test_signal_saves_checkpoint_and_exits_non_zero(
    train, store, model, out, tmp_path, monkeypatch, signal_name, rank_count, flags
):
    monkeypatch.setenv("FATAL_SIGNAL", signal_name)
    monkeypatch.setenv("FATAL_RANK", str(rank_count - 1))
    command = [store, "--model", model, *QUICK, "--max-steps=5", *flags]
    arguments = ["2", *command, "--output-dir", out]
    exit_code = 128 + signal.Signals[signal_name]
    run_on_ranks(killed_run.__file__, rank_count, tmp_path, *arguments, code=exit_code)
    log = (tmp_path / "log-0").read_text()
    assert f"stopped by {signal_name} after step 3 of 5" in log and "Traceback" not in log
    assert list_checkpoints(out) == ["checkpoint-3"] and not (out / "model.safetensors").exists()
    result = train(*command, "--dataloader-num-workers=0")
    assert "checkpoint-3" in result.stderr and "5 steps" in result.stdout


def test_flat_batch_under_data_parallel_raises(store, tmp_path):
    """A trainer that is told of two GPUs stands in for a host that has them."""
    stream = bert_data.open_stream(store)
    trainer = recording_trainer(stream, tmp_path, max_steps=1)
    config = tiny_bert().config
    config._attn_implementation = "flash_attention_2"
    batch = bert_data.Collator(config)([stream.to_torch()[0]])
    trainer.args._n_gpu = 2
    with pytest.raises(bert_data.UsageError, match="torchrun --nproc-per-node 2"):
        trainer.compute_loss(trainer.model, batch)


def test_fsdp_with_sharded_state_dict_is_rejected(train_steps, out, monkeypatch):
    """The flags that FSDP sets stand in for it, since it needs GPUs."""
    from types import SimpleNamespace

    import transformers

    initialize = transformers.Trainer.__init__

    def initialize_with_fsdp(trainer, *args, **options):
        initialize(trainer, *args, **options)
        plugin = SimpleNamespace(state_dict_type="StateDictType.SHARDED_STATE_DICT")
        monkeypatch.setattr(trainer.accelerator.state, "fsdp_plugin", plugin, raising=False)
        trainer.is_fsdp_enabled = True

    monkeypatch.setattr(transformers.Trainer, "__init__", initialize_with_fsdp)
    assert "FULL_STATE_DICT" in train_steps(2, code=2).stderr
    assert not out.exists()


def test_electra_shards_are_rejected(train, store, model, tmp_path):
    options = {"objective": "electra", "max_seq_length": 64, "dupe_factor": 1}
    bert_data.create_pretraining(store, output_dir=tmp_path / "shards", **options)
    result = train(tmp_path / "shards", "--model", model, *QUICK, "--max-steps=1", code=2)
    assert "google-research/electra" in result.stderr


def test_corrupt_run_record_raises_and_removes_nothing_outside(train_steps, out, tmp_path):
    train_steps(1, *QUICK)
    outside = write(tmp_path / "notes.txt", "mine")
    record = json.loads((out / "train_run.json").read_text())
    record["model_files"].append("../notes.txt")
    write(out / "train_run.json", json.dumps(record))
    assert "train_run.json: is corrupt" in train_steps(2, *QUICK, code=1).stderr
    assert outside.exists()
