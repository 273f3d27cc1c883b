"""Output is never called right when it is not, and neither files nor finished work are lost."""

import errno
import gzip
import json
import os
import shutil
import stat
from importlib import metadata
from unittest import mock

import pyarrow
import pyarrow.parquet
import pytest
import sentencex
from support import COMMAND, ENGLISH, KOREAN, SAMPLES, contents, in_own_mounts, shard_bytes, write

import bert_data
from bert_data import BertDataError, create_pretraining, prepare

TEXT = ENGLISH.read_bytes() * 12
OTHER_TEXT = TEXT.replace(b"the", b"her")


def as_parquet(text):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table({"text": text.decode().split("\n\n")}), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    "command", ["clean", "prepare", "build_vocab", "encode", "create_pretraining"]
)
@pytest.mark.parametrize(
    ("name", "pack"), [("a.txt", bytes), ("a.gz", gzip.compress), ("a.parquet", as_parquet)]
)
def test_an_input_replaced_during_a_run_stops_it(sample_vocab, tmp_path, command, name, pack):
    old = pack(TEXT)
    path = write(tmp_path / name, old)
    status = path.stat()

    def replace_it(stage, done, total):
        os.utime(write(path, pack(OTHER_TEXT)), ns=(status.st_atime_ns, status.st_mtime_ns))

    def run(folder, **options):
        vocab = [sample_vocab] if command in ("encode", "create_pretraining") else []
        output = folder / "text" if command == "prepare" else folder
        options |= {"input_format": "parquet"} if name.endswith("parquet") else {}
        getattr(bert_data, command)(path, *vocab, output, **options)

    with pytest.raises(BertDataError, match=f"{name}: changed while it was read"):
        run(tmp_path / "broken", progress=replace_it)
    write(path, old)
    run(tmp_path / "broken")
    run(tmp_path / "whole")
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


@pytest.mark.parametrize("name", ["a.txt", "a.gz"])
def test_an_input_replaced_between_the_passes_of_clean_stops_it(tmp_path, name):
    pack = gzip.compress if name == "a.gz" else bytes

    def replace_it(stage, done, total):
        if stage == "Listing what stays":
            write(tmp_path / name, pack(OTHER_TEXT))

    with pytest.raises(BertDataError, match=f"{name}: changed while it was read"):
        bert_data.clean(write(tmp_path / name, pack(TEXT)), tmp_path / "out", progress=replace_it)


def test_a_store_replaced_during_a_run_stops_it(sample_vocab, tmp_path):
    def replace_it(stage, done, total):
        if (stage, done) == ("Writing train", 0):
            bert_data.encode(KOREAN, sample_vocab, tmp_path / "store", overwrite=True)

    bert_data.encode(ENGLISH, sample_vocab, tmp_path / "store")
    with pytest.raises(BertDataError, match="changed while it was read"):
        create_pretraining(tmp_path / "store", None, tmp_path / "out", progress=replace_it)


@pytest.fixture
def upgrade(monkeypatch):
    """Call it, and sentencex splits otherwise."""

    def install():
        version = metadata.version
        monkeypatch.setattr(sentencex, "segment", lambda language, text: [text[:9], text[9:]])
        monkeypatch.setattr(metadata, "version", lambda n: "9" if n == "sentencex" else version(n))

    return install


def test_a_repair_that_would_mix_two_datasets_stops(sample_vocab, tmp_path, upgrade):
    options = {"input_format": "paragraphs", "num_shards": 3, "workers": 1}
    manifest = create_pretraining(ENGLISH, sample_vocab, tmp_path, **options)
    upgrade()
    assert create_pretraining(ENGLISH, sample_vocab, tmp_path, **options) == manifest
    (tmp_path / manifest["shards"][1]["name"]).unlink()
    before = contents(tmp_path, "[!.]*")
    with pytest.raises(BertDataError, match=r"sentencex was 1\..*, and is now 9.*--overwrite"):
        create_pretraining(ENGLISH, sample_vocab, tmp_path, **options)
    assert contents(tmp_path, "[!.]*") == before


def test_a_run_resumed_after_an_upgrade_is_all_of_the_new_version(sample_vocab, tmp_path, upgrade):
    def interrupt(stage, done, total):
        if (stage, done) == ("Writing train", 2):
            raise KeyboardInterrupt

    options = {"input_format": "paragraphs", "num_shards": 9, "workers": 1}
    with pytest.raises(KeyboardInterrupt):
        create_pretraining(ENGLISH, sample_vocab, tmp_path / "a", progress=interrupt, **options)
    upgrade()
    for name in "ab":
        create_pretraining(ENGLISH, sample_vocab, tmp_path / name, **options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize("left", [b"", b"\0" * 99])
def test_an_emptied_file_is_written_again(cli, tmp_path, left):
    for command, path in (
        (["prepare", ENGLISH, "--output", tmp_path / "text"], tmp_path / "text"),
        (["build-vocab", ENGLISH, "--output-dir", tmp_path], tmp_path / "vocab.txt"),
    ):
        cli(*command)
        whole = path.read_bytes()
        write(path, left)
        assert "is up to date" not in cli(*command).stderr and path.read_bytes() == whole


def test_an_edited_file_is_kept_but_not_called_up_to_date(cli, tmp_path):
    command = ["prepare", ENGLISH, "--output", tmp_path / "text"]
    cli(*command)
    write(tmp_path / "text", "My own line.\n")
    notes = cli(*command).stderr
    assert "was edited" in notes and "is up to date" not in notes
    assert (tmp_path / "text").read_text() == "My own line.\n"


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink(__file__, path)])
def test_what_is_not_a_regular_file_is_never_replaced(cli, tmp_path, make):
    make(tmp_path / "special")
    for text in SAMPLES:
        result = cli("prepare", text, "--output", tmp_path / "special", "--overwrite", code=1)
        assert "not a regular file" in result.stderr and os.listdir(tmp_path) == ["special"]


def test_overwrite_leaves_a_pipe_that_took_a_shards_name(sample_shards, sample_vocab, tmp_path):
    used = shutil.copytree(sample_shards, tmp_path / "used")
    pipe = used / "train-00001-of-00003.tfrecord"
    pipe.unlink()
    os.mkfifo(pipe)
    with pytest.raises(BertDataError, match="not a regular file"):
        create_pretraining(SAMPLES, sample_vocab, used, num_shards=3)
    create_pretraining(SAMPLES, sample_vocab, used, overwrite=True)
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_a_guard_or_another_spelling_costs_no_finished_task(
    sample_vocab, tmp_path, tasks_run, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "text", "☃ ☂ ☃ the\n☂ ☃\n\n" * 9)
    with pytest.raises(BertDataError, match="--max-unk-rate"):
        create_pretraining("text", sample_vocab, "out")
    assert set(tasks_run) == {
        "Tokenizing",
        "Storing",
        "Finishing the store",
        "Measuring",
        "Hashing documents",
        "Matching documents",
    }
    tasks_run.clear()
    paths = tmp_path / "text", sample_vocab / "vocab.txt", "./out/../out/"
    create_pretraining(*paths, max_unk_rate=1, random_seed=1)
    assert set(tasks_run) == {"Planning train", "Writing train"}


def test_a_passing_read_error_costs_no_finished_task(sample_vocab, tmp_path, tasks_run):
    path, real_open = write(tmp_path / "text", TEXT * 4), open

    def failing(name, *arguments, **options):
        if str(name) == str(path) and tasks_run["Tokenizing"] >= 3:
            raise OSError(errno.EIO, "Input/output error")
        return real_open(name, *arguments, **options)

    with mock.patch("builtins.open", failing), pytest.raises(BertDataError, match="Input/output"):
        create_pretraining(path, sample_vocab, tmp_path / "a", workers=1, dupe_factor=1)
    create_pretraining(path, sample_vocab, tmp_path / "a", dupe_factor=1)
    in_two_runs = tasks_run.copy()
    tasks_run.clear()
    create_pretraining(path, sample_vocab, tmp_path / "b", dupe_factor=1)
    assert in_two_runs == tasks_run and shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")


def test_the_scratch_files_of_abandoned_recipes_do_not_pile_up(sample_vocab, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Writing train":
            raise KeyboardInterrupt

    counts = set()
    for limit in 50, 60, 70:
        with pytest.raises(KeyboardInterrupt):
            options = {"max_input_chars_per_word": limit, "overwrite": True, "progress": interrupt}
            create_pretraining(ENGLISH, sample_vocab, tmp_path, **options)
        counts.add(len(list(tmp_path.glob(".manifest.scratch/*"))))
    assert len(counts) == 1


def test_a_finished_folder_on_a_read_only_mount_is_up_to_date(sample_shards, sample_vocab):
    create = [*COMMAND, "create-pretraining", *SAMPLES, "--vocab", sample_vocab]
    create += ["--output-dir", sample_shards, "--num-shards", 3]
    read_only = f"mount --bind -o ro {sample_shards} {sample_shards}"
    result = in_own_mounts(read_only, create)
    assert result.returncode == 0 and "is up to date" in result.stderr
    result = in_own_mounts(read_only, [*create, "--overwrite"])
    assert result.returncode == 1 and "Read-only file system" in result.stderr


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_output_is_the_same_at_any_time(tmp_path, suffix):
    for name, time in ("a", 10**9), ("b", 2 * 10**9):
        with mock.patch("time.time", return_value=time):
            prepare(ENGLISH, tmp_path / name / f"text.{suffix}")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_no_shard_is_empty(cli, sample_vocab, tmp_path):
    text = write(tmp_path / "text", "the a\n\n" * 31)
    options = {"objective": "mlm", "dupe_factor": 1}
    for count in 1, 20, 31:
        create_pretraining(text, sample_vocab, tmp_path / str(count), num_shards=count, **options)
        shards = json.loads((tmp_path / str(count) / "manifest.json").read_text())["shards"]
        assert len(shards) == count and all(shard["instances"] for shard in shards)
        cli("validate", tmp_path / str(count) / "train-*")
        [whole] = shard_bytes(tmp_path / "1").values()
        assert b"".join(shard_bytes(tmp_path / str(count)).values()) == whole
