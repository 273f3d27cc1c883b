"""A model whose `main` moves, on a hub of our own that keeps its commits."""

import hashlib
import io
import json
import subprocess

import pytest
from servers import RATE_LIMITED, Handler
from support import COMMAND, ENGLISH, write

pytestmark = pytest.mark.slow

MODEL = "owner/model"
FIRST, SECOND = "a" * 40, "b" * 40


class CommitsHandler(Handler):
    """Serves `/OWNER/MODEL/resolve/REVISION/FILE` from a folder for each commit."""

    def send_head(self):
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        if name == self.server.refused:
            return self.send_error(403)
        commit = self.server.main if revision == "main" else revision
        file = self.server.folder / commit / name
        has_commit = bool(commit) and (self.server.folder / commit).is_dir()
        content = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if file.is_file() else 404)
        if file.is_file() or (has_commit and self.server.says_what_is_missing):
            self.send_header("X-Repo-Commit", commit)
        if not file.is_file() and self.server.says_what_is_missing:
            self.send_header("X-Error-Code", "EntryNotFound" if has_commit else "RevisionNotFound")
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return io.BytesIO(content)


@pytest.fixture
def commit(hub, tokenizer_files):
    """Makes a commit with a kind of tokenizer, and moves `main` to it."""
    hub.RequestHandlerClass, hub.refused = CommitsHandler, None

    def commit(name, kind, **config):
        write(hub.folder / name / "tokenizer.json", tokenizer_files[kind].read_bytes())
        write(hub.folder / name / "config.json", json.dumps({"vocab_size": 3000, **config}))
        hub.main = name

    return commit


@pytest.fixture
def python(hub, tmp_path):
    def python(*command, code=0, **environment):
        result = subprocess.run(
            [*map(str, command)],
            cwd=tmp_path,
            env=hub.environment | environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == code, result.stderr
        return result

    return python


@pytest.fixture
def create(python, tmp_path):
    """Makes shards, and returns their manifest's vocabulary and their model's config."""

    def create(out, **environment):
        options = ["--vocab", MODEL, "--dupe-factor", 1, "--output-dir", out]
        python(*COMMAND, "create-pretraining", ENGLISH, *options, **environment)
        manifest, config = (
            json.loads((tmp_path / out / name).read_text())
            for name in ("manifest.json", "bert_config.json")
        )
        return manifest["vocabulary"], config

    return create


@pytest.fixture
def cache_tokenizer_file(python):
    script = f"from huggingface_hub import *; hf_hub_download({MODEL!r}, 'tokenizer.json')"
    return lambda: python(COMMAND[0], "-c", script)


def test_all_files_come_from_the_commit_whose_tokenizer_is_cached(
    commit, create, cache_tokenizer_file
):
    commit(FIRST, "modern", model_type="modernbert")
    cache_tokenizer_file()
    commit(SECOND, "xlmr", model_type="xlm-roberta")
    vocabulary, config = create("one")
    assert config["model_type"] == "modernbert"
    assert vocabulary["hub"] == {"model": MODEL, "commit": FIRST}
    assert create("two") == (vocabulary, config)

    cache_tokenizer_file()  # This is how users ask for the newer one.
    vocabulary, config = create("three")
    assert (vocabulary["hub"]["commit"], config["model_type"]) == (SECOND, "xlm-roberta")


@pytest.mark.parametrize("says_what_is_missing", [True, False])
def test_a_commit_that_is_gone_gives_way_to_the_latest(
    hub, commit, create, cache_tokenizer_file, says_what_is_missing
):
    hub.says_what_is_missing = says_what_is_missing
    commit(FIRST, "modern", model_type="modernbert")
    cache_tokenizer_file()
    (hub.folder / FIRST).rename(hub.folder / "squashed")
    commit(SECOND, "xlmr", model_type="xlm-roberta")
    vocabulary, config = create("out")
    assert (config["model_type"], vocabulary["hub"]["commit"]) == ("xlm-roberta", SECOND)


def test_a_new_commit_with_the_same_tokenizer_is_no_change(commit, create, tmp_path):
    commit(FIRST, "modern", model_type="modernbert")
    first = create("out")
    commit(SECOND, "modern", model_type="modernbert")
    shard = next((tmp_path / "out").glob("train-*"))
    content = shard.read_bytes()
    shard.unlink()
    assert create("out", HF_HOME=str(tmp_path / "another cache")) == first
    assert shard.read_bytes() == content

    # Older manifests record no commit.
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    del manifest["vocabulary"]["hub"]
    write(tmp_path / "out/manifest.json", json.dumps(manifest))
    assert create("out")[0] == manifest["vocabulary"]


def test_shards_of_a_store_record_its_commit(commit, python, tmp_path):
    commit(FIRST, "bert", model_type="bert")
    python(*COMMAND, "encode", ENGLISH, "--vocab", MODEL, "--output-dir", "store")
    python(*COMMAND, "create-pretraining", "store", "--dupe-factor", 1, "--output-dir", "out")
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["vocabulary"]["hub"] == {"model": MODEL, "commit": FIRST}


def test_a_class_that_only_the_models_config_names_is_refused(hub, commit, python):
    commit(FIRST, "bert", model_type="bert", tokenizer_class="BertJapaneseTokenizer")
    (hub.folder / FIRST / "tokenizer.json").unlink()
    write(hub.folder / FIRST / "vocab.txt", "[UNK]\nthe\n")
    result = python(*COMMAND, "tokenize", ENGLISH, "--vocab", MODEL, code=1)
    assert f"{MODEL}: its BertJapaneseTokenizer (by its config.json)" in result.stderr


def test_a_config_that_the_hub_does_not_give_is_absent_only_in_offline_mode(hub, commit, python):
    commit(FIRST, "bert", model_type="bert")
    hub.refused = "config.json"
    command = [*COMMAND, "tokenize", ENGLISH, "--vocab", MODEL]
    for _ in "uncached", "partly cached":
        error = python(*command, code=1).stderr
        assert "(HTTP 403), and its config.json" in error and "HF_HUB_OFFLINE=1" in error
    assert "taken to have no config.json" in python(*command, HF_HUB_OFFLINE="1").stderr


def test_added_tokens_are_fetched(hub, commit, python, tmp_path):
    commit(FIRST, "bert", model_type="bert")
    (hub.folder / FIRST / "tokenizer.json").unlink()
    write(hub.folder / FIRST / "vocab.txt", "[UNK]\n[CLS]\n[SEP]\nthe\n")
    write(hub.folder / FIRST / "added_tokens.json", '{"cat": 4}')
    text = write(tmp_path / "text", "the cat\n")
    assert python(*COMMAND, "tokenize", text, "--vocab", MODEL).stdout == "the cat\n"


def test_cached_commit_when_rate_limited_is_retried(hub, commit, python, cache_tokenizer_file):
    commit(FIRST, "bert", model_type="bert")
    cache_tokenizer_file()
    hub.errors = iter([RATE_LIMITED] * 2)
    assert "HTTP Error 429" in python(*COMMAND, "tokenize", ENGLISH, "--vocab", MODEL).stderr


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_vocab_with_a_huge_hub_timeout_is_downloaded(
    commit, python, cache_tokenizer_file, variable
):
    commit(FIRST, "bert", model_type="bert")
    cache_tokenizer_file()
    command = [*COMMAND, "tokenize", ENGLISH, "--vocab", MODEL]
    assert python(*command, **{variable: "1500000000"}).stdout
