"""The manifest, and what happens to a folder that is already in use."""

import json
import os
import shutil
import threading

import pytest
import xxhash
from support import ENGLISH, KOREAN, SAMPLES, contents, load_all, tree, write

from bert_data import BertDataError, build_vocab, create_pretraining


@pytest.fixture
def used(tmp_path, sample_shards):
    return shutil.copytree(sample_shards, tmp_path / "used")


def written_at(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("train-*")}


def test_the_manifest_describes_the_folder(sample_shards):
    manifest, found = (
        json.loads((sample_shards / "manifest.json").read_text()),
        contents(sample_shards),
    )
    shards = [f"train-0000{n}-of-00003.tfrecord" for n in range(3)]
    others = ["bert_config.json", "manifest.json", "tokenizer_config.json", "vocab.txt"]
    origins = ["origins_documents.npy", *(f"origins_0000{n}.npy" for n in range(3))]
    assert sorted(found) == sorted(shards + others + origins)
    assert [(each["name"], each["bytes"], each["xxh3"]) for each in manifest["shards"]] == [
        (name, len(found[name]), xxhash.xxh3_64_hexdigest(found[name])) for name in shards
    ]
    assert manifest["vocabulary"]["xxh3"] == xxhash.xxh3_64_hexdigest(found["vocab.txt"])
    assert json.loads(found["bert_config.json"])["vocab_size"] == 3000
    batch, train = load_all(sample_shards), manifest["splits"]["train"]
    assert manifest["num_instances"] == train["instances"] == len(batch["input_ids"])
    assert train["tokens"] == batch["input_mask"].sum()
    assert train["predictions"] == batch["masked_lm_weights"].sum()
    assert train["label_1"] == batch["next_sentence_labels"].sum()
    assert manifest["statistics"]["documents"] == 50


def test_the_same_command_again_rewrites_nothing(used, sample_vocab, tmp_path):
    before = written_at(used)
    moved = [shutil.copy(path, tmp_path) for path in SAMPLES]
    manifest = create_pretraining(moved, sample_vocab, used, num_shards=3, workers=1)
    assert manifest == json.loads((used / "manifest.json").read_text())
    assert written_at(used) == before


def test_the_same_command_repairs_what_is_missing_or_damaged(used, sample_shards, sample_vocab):
    first, second, third = sorted(used.glob("train-*"))
    before = third.stat().st_mtime_ns
    first.unlink()
    second.write_bytes(second.read_bytes()[::-1])
    create_pretraining(SAMPLES, sample_vocab, used, num_shards=3)
    assert contents(used) == contents(sample_shards)
    assert third.stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("inputs", "options", "difference"),
    [
        (SAMPLES, {"dupe_factor": 2}, "--dupe-factor was 10, and is now 2"),
        (SAMPLES, {"lower_case": True}, "--lower-case was false, and is now true"),
        ([ENGLISH], {}, r"ko\.txt is gone"),
        ([KOREAN, ENGLISH], {}, r"en\.txt is now"),
    ],
)
def test_another_recipe_is_refused(used, sample_shards, sample_vocab, inputs, options, difference):
    with pytest.raises(BertDataError, match=f"{difference}.*--overwrite"):
        create_pretraining(inputs, sample_vocab, used, num_shards=3, **options)
    assert contents(used) == contents(sample_shards)


def test_an_edit_that_keeps_size_and_time_is_noticed(tmp_path):
    corpus = write(tmp_path / "a.txt", "one text\n")
    build_vocab(corpus, tmp_path / "v")
    status = corpus.stat()
    os.utime(write(corpus, "two text\n"), ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(BertDataError, match=r"a\.txt changed"):
        build_vocab(corpus, tmp_path / "v")


def test_overwrite_removes_only_our_files(used, sample_vocab, caplog):
    mine = {"notes.txt", "train-00009-of-00010.tfrecord"}
    for name in mine:
        write(used / name, "mine")
    create_pretraining(SAMPLES, sample_vocab, used, overwrite=True)
    assert set(written_at(used)) == {
        "train-00000-of-00001.tfrecord",
        "train-00009-of-00010.tfrecord",
    }
    assert all((used / name).read_text() == "mine" for name in mine)
    assert "train-00009-of-00010.tfrecord" in caplog.text


def test_overwrite_writes_shards_while_the_old_ones_are_deleted(
    used, sample_shards, sample_vocab, monkeypatch
):
    has_written, rmtree, waited = threading.Event(), shutil.rmtree, []

    def slow_rmtree(path, *arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            waited.append((len(os.listdir(path)), has_written.wait(30)))
        rmtree(path, *arguments, **options)

    def progress(stage, done, total):
        if stage == "Writing train" and done == total:
            has_written.set()

    monkeypatch.setattr(shutil, "rmtree", slow_rmtree)
    create_pretraining(SAMPLES, sample_vocab, used, num_shards=3, overwrite=True, progress=progress)
    assert waited == [(7, True)]  # three shards, and their origins
    assert tree(used) == tree(sample_shards) and not list(used.glob(".*"))


def test_old_files_that_a_killed_run_moved_aside_are_deleted_by_the_next(used, sample_vocab):
    moved = write(used / ".manifest.deleting" / "0", "an old shard")
    create_pretraining(SAMPLES, sample_vocab, used, num_shards=3)
    assert not moved.parent.exists()


def test_overwrite_with_bad_input_leaves_the_old_output(
    used, sample_shards, sample_vocab, tmp_path
):
    with pytest.raises(BertDataError):
        create_pretraining(write(tmp_path / "bad.txt", b"\xff"), sample_vocab, used, overwrite=True)
    assert contents(used) == contents(sample_shards)


def test_a_file_of_someone_elses_is_not_replaced_unasked(tmp_path):
    write(tmp_path / "vocab.txt", "precious\n")
    with pytest.raises(BertDataError, match="already exists"):
        build_vocab(ENGLISH, tmp_path, vocab_size=500)
    assert contents(tmp_path) == {"vocab.txt": b"precious\n"}


def test_a_manifest_cannot_have_files_outside_its_folder_removed(used, sample_vocab, tmp_path):
    victim = write(tmp_path / "victim.txt", "precious")
    manifest = json.loads((used / "manifest.json").read_text())
    manifest["shards"][0]["name"] = "../victim.txt"
    write(used / "manifest.json", json.dumps(manifest))
    with pytest.raises(BertDataError, match="damaged"):
        create_pretraining(SAMPLES, sample_vocab, used, overwrite=True)
    assert victim.exists()


def test_vocabulary_and_shards_can_share_a_folder(tmp_path):
    for _ in range(2):
        vocabulary = build_vocab(ENGLISH, tmp_path, vocab_size=500)
        assert create_pretraining(ENGLISH, tmp_path, tmp_path)["vocabulary"]["size"] == 500
        assert vocabulary["statistics"]["size"] == 500


def test_an_option_that_an_older_manifest_lacks_counts_as_its_default(cli, used, sample_vocab):
    manifest = json.loads((used / "manifest.json").read_text())
    for name in "drop_duplicates", "objective", "format", "max_predictions_per_seq":
        del manifest["settings"][name]
    write(used / "manifest.json", json.dumps(manifest))
    create = ["create-pretraining", *SAMPLES, "--vocab", sample_vocab, "--output-dir", used]
    assert "is up to date" in cli(*create, "--num-shards", 3).stderr
    refusal = cli(*create, "--num-shards", 3, "--drop-duplicates", code=1).stderr
    assert "--drop-duplicates was false, and is now true" in refusal
    cli("validate", used)
