"""A model's name as VOCAB, against a hub of our own."""

import json
import shutil
import subprocess
from itertools import repeat

import pytest
from servers import RATE_LIMITED
from support import COMMAND, ENGLISH, shard_bytes, write

import bert_data

pytestmark = pytest.mark.slow


@pytest.fixture
def run(hub, tmp_path):
    def run(*arguments, code=0, **environment):
        result = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=tmp_path,
            env=hub.environment | environment,
            input="The cat\n",
            capture_output=True,
            text=True,
        )
        assert result.returncode == code, result.stderr
        return result

    return run


@pytest.fixture
def model(hub, tokenizer_files):
    folder = shutil.copytree(tokenizer_files["roberta"].parent, hub.folder / "owner" / "model")
    write(folder / "config.json", json.dumps({"model_type": "roberta", "vocab_size": 2048}))
    write(folder / "model.safetensors", "weights")
    write(folder / "vocab.txt", "not what the model reads\n")
    return folder


@pytest.mark.parametrize("says_what_is_missing", [True, False])
def test_small_files_are_fetched_once_and_then_need_no_hub(
    hub, run, model, tmp_path, says_what_is_missing
):
    hub.says_what_is_missing = says_what_is_missing  # A mirror may not.
    command = ["create-pretraining", ENGLISH, "--vocab", "owner/model", "--output-dir", "out"]
    run(*command, HF_TOKEN="made-up")
    names = {"tokenizer.json", "tokenizer_config.json", "config.json"}
    names |= {"special_tokens_map.json", "added_tokens.json"}
    fetched = [(path, token) for path, token in hub.asked if "/resolve/" in path]
    assert {path.rpartition("/")[2] for path, _ in fetched} == names
    assert {token for _, token in fetched} == {"Bearer made-up"}
    assert json.loads((tmp_path / "out/bert_config.json").read_text())["vocab_size"] == 2048
    bert_data.create_pretraining(ENGLISH, model / "tokenizer.json", tmp_path / "local")

    next((tmp_path / "out").glob("train-*")).unlink()
    hub.asked.clear()
    run(*command)
    assert hub.asked == []
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "local")


def test_a_path_that_exists_wins(hub, run, model, tmp_path):
    write(tmp_path / "owner/model/vocab.txt", "[UNK]\nthe\n")
    assert run("tokenize", "--vocab", "owner/model").stdout == "the [UNK]\n"
    assert hub.asked == []


def test_a_name_that_is_neither_gets_one_error_that_says_both(hub, run, model):
    for name, environment in (
        ("owner/typo", {}),
        ("owner/model", {"HF_HUB_OFFLINE": "1"}),
        ("a/b/c", {}),
    ):
        [line] = run("tokenize", "--vocab", name, code=1, **environment).stderr.splitlines()
        assert f"{name}: no such file or folder, and" in line and "Hugging Face Hub" in line
        assert ("offline mode is on" in line) == bool(environment)
    assert {path.partition("/resolve/")[0] for path, _ in hub.asked if "/resolve/" in path} == {
        "/owner/typo"
    }


def test_a_model_with_no_tokenizer_file(hub, run):
    write(hub.folder / "old/bert/vocab.txt", "[UNK]\nthe\n")
    assert run("tokenize", "--vocab", "old/bert").stdout == "the [UNK]\n"
    write(hub.folder / "old/mecab/vocab.txt", "[UNK]\nthe\n")
    write(
        hub.folder / "old/mecab/tokenizer_config.json",
        '{"tokenizer_class": "BertJapaneseTokenizer"}',
    )
    assert "in a way of its own" in run("tokenize", "--vocab", "old/mecab", code=1).stderr
    write(hub.folder / "old/pieces/spm.model", "x")
    assert "`save_pretrained`" in run("tokenize", "--vocab", "old/pieces", code=1).stderr


def test_a_config_file_takes_a_name(run, model, tmp_path):
    table = f'[encode]\ninputs = "{ENGLISH}"\nvocab = "owner/model"\noutput_dir = "store"\n'
    run("run", write(tmp_path / "configs" / "run.toml", table))
    assert (tmp_path / "configs/store/tokenizer.json").exists()


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ((403, {"X-Error-Code": "GatedRepo"}), "is gated; accept its terms"),
        ((401, {"X-Error-Code": "GatedRepo"}), "is gated; accept its terms"),
        ((403, {}), "not a local path, and the Hugging Face Hub denied access (HTTP 403)"),
        (RATE_LIMITED, "rate limit is exceeded"),
    ],
)
def test_vocab_when_the_hub_rejects_it_reports_the_true_cause(hub, run, model, response, expected):
    hub.errors = repeat(response)
    error = run("tokenize", "--vocab", "owner/model", code=1).stderr.splitlines()[-1]
    assert expected in error and "HF_TOKEN" in error and "spelling" not in error


def test_vocab_when_rate_limited_is_retried(hub, run, model):
    hub.errors = iter([RATE_LIMITED] * 3)
    assert run("tokenize", "--vocab", "owner/model").stdout
    assert not list(hub.errors)
