"""Held-out and duplicate documents."""

import shutil

import pytest
from support import load_all, shard_bytes, true_ids, write

from bert_data import BertDataError, create_pretraining, open_dataset
from bert_data.store import copying


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(copying, "_TOKENS_AT_ONCE", 500)


def documents_in(positions, folder, split):
    return set(positions.document_of[true_ids(load_all(folder, split=split))].flat) - {-1}


def test_no_document_crosses_between_the_splits(cli, positions, tmp_path):
    twice = [positions.text, shutil.copy(positions.text, tmp_path)]
    manifest = create_pretraining(twice, positions.vocab, tmp_path, eval_fraction=0.25)
    train, held_out = (documents_in(positions, tmp_path, split) for split in ("train", "eval"))
    assert not train & held_out and train | held_out == set(range(60))
    assert 5 <= len(held_out) <= 25
    assert manifest["splits"]["eval"]["documents"] == 2 * len(held_out)
    assert "eval-00000-of-00001.tfrecord" in shard_bytes(tmp_path)
    assert len(open_dataset(tmp_path)) == manifest["splits"]["train"]["instances"]
    assert (
        repr(open_dataset(tmp_path, "eval")[0])
        in cli("inspect", tmp_path, "--split", "eval").stdout
    )


def test_the_split_depends_on_content_alone(positions, tmp_path):
    fewer = "\n\n".join(positions.text.read_text().split("\n\n")[:9:-1])
    positions.create(tmp_path / "a", eval_fraction=0.3)
    options = {"eval_fraction": 0.3, "random_seed": 1, "max_seq_length": 64}
    create_pretraining(write(tmp_path / "fewer", fewer), positions.vocab, tmp_path / "b", **options)
    before, after = (documents_in(positions, tmp_path / name, "eval") for name in "ab")
    assert after == before - set(range(10))


def test_dropping_duplicates_gives_the_shards_of_the_corpus_without_them(cli, positions, tmp_path):
    twice = [
        positions.text,
        shutil.copy(positions.text, tmp_path),
        "--vocab",
        positions.vocab,
        "--output-dir",
    ]
    assert "60 documents, kept" in cli("create-pretraining", *twice, tmp_path / "kept").stdout
    result = cli("create-pretraining", *twice, tmp_path / "dropped", "--drop-duplicates")
    assert "60 documents, dropped" in result.stdout
    positions.create(tmp_path / "once")
    assert shard_bytes(tmp_path / "dropped") == shard_bytes(tmp_path / "once")


def test_a_split_that_is_too_small_or_absent_is_an_error(positions, tmp_path, sample_shards):
    with pytest.raises(BertDataError, match=r"eval split gets 0 documents.*raise --eval-fraction"):
        positions.create(tmp_path, eval_fraction=1e-6)
    with pytest.raises(BertDataError, match="no 'eval' split"):
        open_dataset(sample_shards, "eval")


def test_shards_with_no_manifest_give_train_without_eval(cli, positions, tmp_path):
    train = positions.create(tmp_path, eval_fraction=0.2)
    assert len(open_dataset(tmp_path / "*.tfrecord")) == len(train["input_ids"])
    assert len(open_dataset(tmp_path / "eval-*")) == len(open_dataset(tmp_path, "eval"))
    assert "in 2 shards" in cli("validate", tmp_path / "*.tfrecord").stdout
