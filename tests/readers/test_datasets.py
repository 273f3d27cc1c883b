"""A `datasets.Dataset` as an input."""

import tempfile

import pytest
from support import write

import bert_data
from bert_data import BertDataError, prepare
from bert_data.errors import UsageError
from bert_data.readers import reading

pytestmark = pytest.mark.peers


@pytest.fixture
def datasets():
    return pytest.importorskip("datasets")


@pytest.fixture
def rows(datasets):
    numbers = range(1000)
    return datasets.Dataset.from_dict({"text": [f"Row {n}" for n in numbers], "n": numbers})


def texts_in(path):
    return [line for line in path.read_text().split("\n") if line]


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_its_rows_are_read_in_their_order_and_leave_no_file(
    tmp_path, monkeypatch, datasets, rows, is_on_disk
):
    if is_on_disk:
        rows.save_to_disk(tmp_path / "saved")
        rows = datasets.load_from_disk(tmp_path / "saved")
    chosen = rows.filter(lambda row: row["n"] % 3).shuffle(seed=0).select(range(600))
    expected = list(chosen["text"])
    chosen.set_format("numpy", columns=["n"])
    (out := tmp_path / "out").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(out))
    monkeypatch.setattr(reading, "_BYTES_FOR_EACH_HELPER", 1)

    prepare(chosen, out / "a.txt", workers=2)

    assert texts_in(out / "a.txt") == expected
    assert {path.name for path in out.iterdir()} == {"a.txt", ".a.txt.manifest.json"}
    assert chosen.format["type"] == "numpy"


def test_it_may_stand_among_files_and_others_of_its_size(tmp_path, rows):
    inputs = [rows.select([1]), write(tmp_path / "a.txt", "A file"), rows.select([2])]

    prepare(inputs, tmp_path / "out.txt", input_format="paragraphs")

    assert texts_in(tmp_path / "out.txt") == ["Row 1", "A file", "Row 2"]


def test_it_takes_the_options_for_rows(tmp_path, rows):
    renamed = rows.rename_column("text", "body")

    prepare(renamed, tmp_path / "out.txt", text_key="body", where="n >= 500", max_documents=2)

    assert texts_in(tmp_path / "out.txt") == ["Row 500", "Row 501"]
    with pytest.raises(BertDataError, match="<Dataset of 1,000 rows>: there is no 'text'"):
        prepare(renamed, tmp_path / "other.txt")


def test_it_is_known_by_its_rows_however_they_were_made(tmp_path, datasets, rows, tasks_run):
    chosen = rows.shuffle(seed=0).select(range(300)).sort("n")
    first = prepare(chosen, tmp_path / "out.txt")
    tasks_run.clear()

    again = prepare(datasets.Dataset.from_dict(chosen.to_dict()), tmp_path / "out.txt")

    assert again == first
    assert not tasks_run
    with pytest.raises(BertDataError, match="input <Dataset of 300 rows> changed"):
        prepare(chosen.shuffle(seed=1), tmp_path / "out.txt")


def test_it_may_be_a_sources_input(tmp_path, rows, sample_vocab):
    sources = [
        {"name": "a", "inputs": rows.select(range(3))},
        {"name": "b", "inputs": [rows.select(range(3, 6)), rows.select([9])]},
    ]

    manifest = bert_data.encode(
        sources=sources, vocab=sample_vocab, output_dir=tmp_path / "store", max_unk_rate=1
    )

    assert manifest["statistics"]["documents"] == 7


def test_a_vocabulary_is_the_same_as_from_a_file(tmp_path, rows):
    rows.to_json(tmp_path / "rows.jsonl")

    for name, inputs in ("a", rows), ("b", tmp_path / "rows.jsonl"):
        bert_data.build_vocab(inputs, tmp_path / name, vocab_size=60)

    assert (tmp_path / "a/vocab.txt").read_text() == (tmp_path / "b/vocab.txt").read_text()


def test_its_kin_are_refused_with_what_to_pass(tmp_path, datasets, rows):
    for inputs, fix in [
        (datasets.DatasetDict(test=rows, train=rows), r'data\["train"\]'),
        ([rows.to_iterable_dataset()], "without streaming=True"),
        (rows.with_transform(lambda batch: batch), r"with map\(\)"),
    ]:
        with pytest.raises(UsageError, match=fix):
            prepare(inputs, tmp_path / "out.txt")
    with pytest.raises(UsageError, match="not a Dataset"):
        bert_data.open_dataset(rows)
    with pytest.raises(BertDataError, match="holds no text"):
        prepare(rows.select([]), tmp_path / "out.txt")
