"""`bert-data train`, from each kind of data to a folder that transformers loads."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import killed_run
import pytest
from ranks import run_on_ranks
from streams import STEPS, TINY, rows_at, tiny_bert
from support import ENGLISH, KOREAN, SPECIALS, tree, write, write_vocab
from train_command import QUICK, load_weights, read_json, save_model

import bert_data

pytestmark = pytest.mark.peers

RUN = """
[stream]
inputs = ["{store}"]
masking = "whole-word"

[[phase]]
tokens = 688
max_seq_length = 16
masked_lm_prob = [0.3, 0.15]
batch_size = 4

[[phase]]
tokens = 832
max_seq_length = 32
shares = {{ en = 0.2, ko = 0.8 }}
batch_size = 2
"""


def fills_masks(folder):
    import transformers

    return len(transformers.pipeline("fill-mask", str(folder))("The [MASK] fell.")) == 5


def test_a_killed_run_resumes_on_two_processes_with_the_rows_of_an_unbroken_one(
    cli, store, model, tmp_path, monkeypatch
):
    import torch

    run = write(tmp_path / "run.toml", RUN.format(store=store))
    common = [run, "--model", model, *QUICK, "--save-steps=1", "--optim=sgd", "--learning-rate=1"]
    on_one, on_two = (f"--gradient-accumulation-steps={steps}" for steps in (2, 1))
    monkeypatch.setattr(bert_data.Trainer, "training_step", killed_run.recording(tmp_path / "rows"))
    cli("train", *common, on_one, "--output-dir", tmp_path / "unbroken")
    unbroken, dataset = killed_run.rows_by_step(tmp_path / "rows"), bert_data.open_stream(run)
    assert list(unbroken.values()) == [rows_at(dataset.to_torch(), rows) for rows in STEPS]

    script, command = killed_run.__file__, [*common, "--output-dir", tmp_path / "out"]
    # The second phase starts with step 5.
    run_on_ranks(script, 1, tmp_path, "7", *command, on_one, code=-signal.SIGKILL)
    run_on_ranks(script, 2, tmp_path, "-1", *command, on_two, "--eval-strategy=epoch")
    logs = [tmp_path / f"rows-{name}" for name in ("0-of-1", "0-of-2", "1-of-2")]
    steps = [list(killed_run.rows_by_step(log)) for log in logs]
    assert steps == [[0, 1, 2, 3, 4, 5, 6], [7, 8, 9, 10], [7, 8, 9, 10]]
    assert killed_run.rows_by_step(*logs) == unbroken
    expected = load_weights(tmp_path / "unbroken")
    torch.testing.assert_close(load_weights(tmp_path / "out"), expected, atol=1e-4, rtol=1e-4)
    first, second = ((tmp_path / f"log-{rank}").read_text() for rank in range(2))
    assert "Resuming from" in first and "eval ko loss" in first
    one_process = cli(
        "train", *common, on_one, "--eval-strategy=epoch", "--output-dir", tmp_path / "one"
    )
    losses = (re.search(r"eval ko loss +(\S+)", text)[1] for text in (first, one_process.stdout))
    assert float(next(losses)) == pytest.approx(float(next(losses)), abs=0.03)
    assert "Resuming from" not in second and "Model in" not in second


def test_it_trains_finishes_and_goes_on_only_when_there_is_more(train, store, model, out):
    command = [store, "--model", model, "--use-cpu", "--shares", "en=0.5,ko=0.5"]
    write(out / "notes.log", "mine")
    summary = train(*command, "--tokens", 64 * 16).stdout
    assert "2 steps" in summary and "eval en loss" in summary and fills_masks(out)
    made_from = read_json(out / "data_state.json")["made_from"]
    settings = [made_from[f"phase 1's {name}"] for name in ("masking", "max_seq_length", "pack")]
    assert settings == ["whole-word", 64, True]
    assert read_json(out / "config.json")["architectures"] == ["BertForMaskedLM"]

    before = tree(out)
    assert "is trained already, for 2 steps" in train(*command, "--tokens", 64 * 16).stdout
    other = train(*command, "--tokens", 64 * 16, "--masking", "span", code=1)
    assert 'masking was "whole-word"' in other.stderr
    assert "started with --model" in train(*command, "--from-scratch", code=1).stderr
    assert tree(out) == before

    longer = train(*command, *QUICK, "--tokens", 64 * 24, "--learning-rate", 1e-3)
    assert "will be replaced" in longer.stderr and "3 steps" in longer.stdout
    assert "--learning-rate was 5e-05, and is now 0.001" in longer.stderr
    assert "eval" not in longer.stdout.partition("Model in")[2]
    for checkpoint in out.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    assert "is trained already" in train(*command, "--tokens", 64 * 24).stdout
    assert "4 steps" in train(*command, "--tokens", 64 * 32).stdout
    assert (out / "notes.log").read_text() == "mine"


@pytest.mark.parametrize("data", ["store", "run.toml"])
def test_the_folder_has_a_file_of_the_rows_that_were_trained_on(
    cli, train, store, model, tmp_path, out, monkeypatch, data
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(store, "store")
    write(tmp_path / "run.toml", '[stream]\ninputs = ["sto*"]\n[[phase]]\nmix_exponent = 0.5')
    monkeypatch.setattr(bert_data.Trainer, "training_step", killed_run.recording(tmp_path / "rows"))
    result = train(data, "--model", model, *QUICK, "--max-steps=2", "--random-seed=7")
    trained_on = [
        row for step in killed_run.rows_by_step(tmp_path / "rows").values() for row in step
    ]

    monkeypatch.chdir(model)
    [command] = re.findall("bert-data (inspect .*) ROW", result.stdout)
    stream = bert_data.open_stream(shlex.split(command)[1])
    assert sorted(trained_on) == sorted(rows_at(stream.to_torch(), range(16)))
    shown = cli(*shlex.split(command), 9, "--limit=1", "--json")
    assert json.loads(shown.stdout) == stream[9].to_dict() and not shown.stderr
    assert f"name {out / 'train_stream.toml'}" in cli("inspect", out, code=1).stderr
    again = train(out / "train_stream.toml", "--model", model, *QUICK, "--max-steps=2")
    assert "is trained already" in again.stdout


def test_eval_has_the_batch_size_of_training(train, store, model, out):
    import torch

    train(store, "--model", model, *QUICK, "--max-steps", 1, "--batch-size", 2)
    assert torch.load(out / "training_args.bin", weights_only=False).per_device_eval_batch_size == 2


def test_the_summary_spells_a_source_as_it_is_named(train, model, tmp_path):
    sources = [{"name": "wiki_en", "inputs": ENGLISH}, {"name": "ko", "inputs": KOREAN}]
    bert_data.encode(sources=sources, vocab=model, output_dir=tmp_path / "store", eval_fraction=0.2)
    result = train(tmp_path / "store", "--model", model, "--use-cpu", "--max-steps", 1)
    assert "eval wiki_en loss" in result.stdout


@pytest.mark.parametrize(
    "name", ["config.json", "checkpoint-5/model.safetensors", "vocab.txt", "train_stream.toml"]
)
def test_files_of_others_are_left_alone(train, store, model, out, name):
    write(out / name, "mine")
    assert "that `train` did not write" in train(store, "--model", model, code=1).stderr
    assert (out / name).read_text() == "mine"


def test_a_continued_model_keeps_its_own_tokenizer(train, store, model, tmp_path, out):
    own = shutil.copytree(model, tmp_path / "own")
    config = read_json(own / "tokenizer_config.json") | {"truncation_side": "left"}
    write(own / "tokenizer_config.json", json.dumps(config))
    train(store, "--model", own, *QUICK, "--max-steps", 1)
    assert read_json(out / "tokenizer_config.json")["truncation_side"] == "left"


def test_pairs_train_the_pair_head(train, store, model, out):
    train(store, "--model", model, "--objective", "nsp", *QUICK, "--max-steps", 1)
    head = "cls.seq_relationship.weight"
    assert not load_weights(out)[head].equal(load_weights(model)[head]) and fills_masks(out)


@pytest.mark.parametrize("masking", ["token", "none"])
def test_shards_train_a_new_model_of_their_own_config(train, store, tmp_path, out, masking):
    shards = tmp_path / "shards"
    bert_data.create_pretraining(store, output_dir=shards, masking=masking, dupe_factor=1)
    write(shards / "bert_config.json", json.dumps(read_json(shards / "bert_config.json") | TINY))
    command = [shards, "--from-scratch", "--use-cpu", "--max-steps", 1, "--batch-size", 3]
    write(out / "train_run.json", "{}")  # A run on a stream has failed here before its first step.
    stale = write(out / "train_stream.toml", "[stream]")
    assert "eval ko loss" in train(*command).stdout and not stale.exists()
    config, made_from = (
        read_json(out / "config.json"),
        read_json(out / "data_state.json")["made_from"],
    )
    assert (config["hidden_size"], config["architectures"]) == (8, ["BertForPreTraining"])
    assert made_from.get("masking") == ("whole-word" if masking == "none" else None)
    assert made_from["the number of rows in a step"] == 3
    assert "is trained already" in train(*command).stdout
    assert "--tokens cannot apply" in train(*command, "--tokens", 1e6, code=2).stderr


def test_a_store_has_the_config_of_the_model_that_it_was_made_for(train, model, tmp_path, out):
    bert_data.encode(ENGLISH, model, tmp_path / "store")
    train(tmp_path / "store", "--from-scratch", "--use-cpu", "--max-steps", 1)
    assert read_json(out / "config.json")["max_position_embeddings"] == 64


def test_from_scratch_a_config_takes_the_datas_vocabulary(train, store, tmp_path, out):
    import transformers

    transformers.RobertaConfig(max_position_embeddings=34, **TINY).save_pretrained(tmp_path / "new")
    command = [store, "--model", tmp_path / "new", *QUICK, "--max-steps", 1, "--objective", "sop"]
    assert "no head for pairs" in train(*command, "--from-scratch").stderr
    config = read_json(out / "config.json")
    assert (config["vocab_size"], config["pad_token_id"]) == (3000, 0) and fills_masks(out)


def test_a_model_that_cannot_take_packed_rows_gets_others(train, store, tmp_path, out):
    import transformers

    config = transformers.ErnieConfig(vocab_size=3000, max_position_embeddings=32, **TINY)
    model = save_model(tmp_path / "ernie", transformers.ErnieForMaskedLM(config).half(), store)
    command = [store, "--model", model, *QUICK, "--max-steps", 1]
    assert "not known to keep packed" in train(*command, "--pack", code=2).stderr
    assert "its rows are unpacked" in train(*command).stderr
    assert read_json(out / "config.json")["dtype"] == "float32"


def test_another_vocabulary_is_refused(train, store, tmp_path):
    vocab = write_vocab(tmp_path / "other" / "vocab.txt", [*SPECIALS, "zebra"])
    tiny_bert().save_pretrained(vocab.parent)
    assert "'zebra' in the model" in train(store, "--model", vocab.parent, code=2).stderr
    vocab.unlink()
    assert "cannot be compared" in train(store, "--model", vocab.parent, code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max_seq_length", 65], "has rows of 65 tokens, and the model has positions for 64"),
        (["--num-train-epochs", 3], "raise the stream's tokens"),
        (["--learning-rat", 1], "did you mean '--learning-rate'"),
        (["--token=1e6"], "did you mean '--tokens'"),
        (["--learning-rate", "fast"], "invalid float value"),
        (["--seed", 1, "more"], "give DATA before the options"),
        (["--batch-size", 2, "--per_device_train_batch_size", 3], "give only one"),
        (["--max-steps", 0], "--max-steps is 0"),
        (["--num-train-epochs", 0], "--num-train-epochs is 0"),
        (["--gradient-accumulation-steps", 0], "--gradient-accumulation-steps is 0"),
        (["--learning-rate", "nan"], "--learning-rate is nan"),
        (["--report-to", "mlflow"], "mlflow"),
        (["--optim", "lion_8bit"], "bitsandbytes"),
        (["--lr-scheduler-type", "warmup_stable_decay"], "num_decay_steps"),
        (["--load-best-model-at-end", "--eval-strategy", "no"], "does not evaluate"),
        (["--metric-for-best-model", "accuracy"], "eval_en_loss, eval_ko_loss, eval_loss"),
        (["--objective", "electra"], "google-research/electra"),
        (["--shares", "en"], "each source one number"),
        (["--shares", "eng=1"], "did you mean 'en'"),
    ],
)
def test_bad_options_are_named(train, store, model, arguments, message):
    assert message in train(store, "--model", model, "--use-cpu", *arguments, code=2).stderr


def test_a_missing_model_or_data_is_named(train, store, model, tmp_path):
    assert "--model is missing" in train(store, code=2).stderr
    assert "DATA must come before" in train("--seed", 1, store, "--from-scratch", code=2).stderr
    assert "transformers cannot load it" in train(store, "--model", tmp_path, code=1).stderr
    assert "bert-data encode" in train(KOREAN, "--model", model, code=1).stderr
    resume = ["--model", model, "--resume-from-checkpoint", "true"]
    assert "true: no such checkpoint" in train(store, *resume, code=1).stderr
    assert "no such checkpoint" in train(store, *resume[:-1], model, code=1).stderr


def test_without_torch_the_error_names_the_extra(out):
    script = f"""
import sys
from pathlib import Path
sys.modules["torch"] = None
import bert_data.cli.main
try:
    bert_data.Trainer
except bert_data.BertDataError as error:
    print(error)
bert_data.cli.main.main(["train", "store", "--from-scratch", "--output-dir", {str(out)!r}])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "[transformers] extra" in result.stdout and "[transformers] extra" in result.stderr


def test_sentence_transformers_model_keeps_its_modules(train, tmp_path, out):
    from huggingface_hub import hf_hub_download

    name = "sentence-transformers/all-MiniLM-L6-v2"
    bert_data.encode(ENGLISH, name, tmp_path / "store")
    flags = ["--max-steps=1", "--batch-size=1", "--max-seq-length=16"]
    result = train(tmp_path / "store", "--model", name, *QUICK, *flags)
    assert "has no weights for cls.predictions" in result.stderr
    for file in "modules.json", "sentence_bert_config.json", "1_Pooling/config.json":
        expected = Path(hf_hub_download(name, file)).read_bytes()
        assert (out / file).read_bytes() == (out / "checkpoint-1" / file).read_bytes() == expected
    shutil.rmtree(out)
