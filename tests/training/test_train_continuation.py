"""`train --model A` does not repeat the rows that A was trained on."""

import shutil

import pytest
from streams import rows_of
from support import ENGLISH, KOREAN, ROOT
from train_command import QUICK, call_before_each_step, interrupt_at_step

import bert_data

pytestmark = pytest.mark.peers

RELEASED = ROOT / "tests/released"


@pytest.fixture
def train_and_record(cli, tmp_path, monkeypatch):
    """Run `train` into `tmp_path / name`, and return its rows: ids, and whether each is masked."""
    rows = []
    call_before_each_step(monkeypatch, lambda trainer, step, inputs: rows.extend(rows_of(inputs)))

    def run(name, data, model, *flags, code=0):
        rows.clear()
        flags = [*QUICK, "--batch-size", 2, *flags, "--output-dir", tmp_path / name]
        cli("train", *data, "--model", model, *flags, code=code)
        return list(rows)

    return run


def unmask(rows):
    return [tuple(id_ if label == -100 else label for id_, label in row) for row in rows]


def test_chain_of_runs_reads_the_rows_of_one_long_run(train_and_record, store, model, tmp_path):
    flags = ["--shares", "ko=1", "--max-steps"]
    expected = train_and_record("long", [store], model, *flags, 6)
    first = train_and_record("first", [store], model, *flags, 3, "--save-steps=2")
    second = train_and_record("second", [store], tmp_path / "first/checkpoint-2", *flags, 2)
    third = train_and_record("third", [store], tmp_path / "second", *flags, 2)
    assert unmask(first[:4] + second + third) == unmask(expected)
    stream = bert_data.open_stream(tmp_path / "third/train_stream.toml")
    assert [source["start_row"] for source in stream.stats()["plan"]["sources"]] == [0, 8]
    batch = bert_data.Collator(load_config(model))([stream.to_torch()[0]])
    assert rows_of(batch) == third[:1]


def load_config(model):
    import transformers

    return transformers.AutoConfig.from_pretrained(model)


def test_from_scratch_starts_at_the_first_row(train_and_record, store, model, tmp_path):
    first = train_and_record("first", [store], model, "--max-steps=2")
    second = train_and_record("new", [store], tmp_path / "first", "--max-steps=2", "--from-scratch")
    assert second == first


def test_source_of_another_store_starts_at_its_first_row(train_and_record, model, tmp_path):
    for name, text in ("old", ENGLISH), ("new", KOREAN):
        bert_data.encode(text, model, tmp_path / name)
    train_and_record("first", [tmp_path / "old"], model, "--max-steps=2")
    expected = train_and_record("fresh", [tmp_path / "new"], model, "--max-steps=2")
    actual = train_and_record("second", [tmp_path / "new"], tmp_path / "first", "--max-steps=2")
    assert actual == expected


def test_resume_keeps_its_start_when_the_model_has_moved_on(
    train_and_record, store, model, tmp_path, monkeypatch
):
    train_and_record("first", [store], model, "--max-steps=2")
    flags = [[store], tmp_path / "first", "--max-steps=4", "--save-steps=2"]
    expected = train_and_record("unbroken", *flags)
    with monkeypatch.context() as patch:
        interrupt_at_step(patch, 3)
        train_and_record("second", *flags, code=1)
    train_and_record("first", [store], model, "--max-steps=5")
    assert train_and_record("second", *flags) == expected[4:]


@pytest.mark.parametrize(("name", "row"), [("stream-run", 12), ("stream-run/checkpoint-4", 8)])
def test_model_of_release_0_3_0_is_continued(train_and_record, tmp_path, name, row):
    runs = shutil.copytree(RELEASED / "training-0.3.0", tmp_path / "released")
    flags = ["--max-seq-length=32", "--tokens=64"]
    train_and_record("next", [RELEASED / "format-3/store"], runs / name, *flags)
    sources = bert_data.open_stream(tmp_path / "next/train_stream.toml").stats()["plan"]["sources"]
    assert sum(source["start_row"] for source in sources) == row


def test_same_shards_are_read_in_another_order(train_and_record, store, model, tmp_path):
    shards = tmp_path / "shards"
    bert_data.create_pretraining(store, output_dir=shards, objective="mlm", max_seq_length=64)
    first = train_and_record("first", [shards], model, "--max-steps=2")
    second = train_and_record("second", [shards], tmp_path / "first", "--max-steps=2")
    assert not any(row in first for row in second)


def test_position_survives_a_run_on_other_data(train_and_record, store, model, tmp_path):
    bert_data.create_pretraining(store, output_dir=tmp_path / "shards", max_seq_length=64)
    train_and_record("first", [store], model, "--max-steps=2")
    expected = train_and_record("direct", [store], tmp_path / "first", "--max-steps=2")
    train_and_record("between", [tmp_path / "shards"], tmp_path / "first", "--max-steps=1")
    assert train_and_record("last", [store], tmp_path / "between", "--max-steps=2") == expected
