"""CSV, TSV, JSON, Arrow and Parquet as people have them, and the folders that they come in."""

import csv
import gzip
import io
import json

import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

from bert_data import BertDataError, create_pretraining
from bert_data.readers import chunks
from bert_data.readers.formats.delimited import split_rows

CLEAN = 'id,text,label\n1,"Rain fell, hard.",0\n2,"We left.\nSo did ""they"".",1\n'
SENTENCES = 'Rain fell, hard.||We left.|So did "they".|'


def with_delimiter(delimiter, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "A.TSV"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *map(with_delimiter, ";\t|"),
        with_delimiter("\t", quoting=csv.QUOTE_ALL),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("text", " Text"),
        'Reviews, "2026\n\n' + CLEAN,
        "sep=;\nReviews;;\n" + with_delimiter(";"),
        CLEAN.replace("\n2", "\n\n,,\n2") + "3,,0\n,,",
        CLEAN.replace("label\n", "label,,\n").replace(",0", ",0,,,"),
    ],
    ids=range(12),
)
def test_a_table_as_spreadsheets_save_it(read, name, content):
    assert read(name, content) == SENTENCES


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_field_of_a_megabyte(read, delimiter):
    assert (
        read(
            "a.csv",
            f'id{delimiter}text\n1{delimiter}"{"Rain, fell.|" * 99_999}"'.replace("|", "\n"),
        )
        == "Rain, fell.|" * 99_999
    )


def test_stray_quotes_in_a_tsv_swallow_no_row(read):
    texts = ['"Rain fell', 'a 5" disk', 'they said"', '"Hi" he said', '"', 'one "more', '"last']
    rows = "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    assert read("a.tsv", "id\ttext\n" + rows) == "||".join(texts) + "|"


@given(st.lists(st.lists(st.text('a"\t\n, ', max_size=5), min_size=3, max_size=3), max_size=5))
def test_whatever_a_spreadsheet_quotes_is_read_back(rows):
    for delimiter in ",\t":
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        assert [row for _, row in split_rows(text.getvalue().split("\n")[:-1], delimiter)] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "3,short\n", "line 5: it has 2 fields, and the header 3.*--skip-bad-rows"),
        (CLEAN + "3,one, two,0\n", "line 5: it has 4 fields"),
        (CLEAN + '3,"open,0\n4,"next",1\n', "line 5: its quotes do not pair up"),
        (CLEAN.replace("text", "body"), "line 1: there is no 'text'.*body, id, label"),
        (CLEAN.replace("label", "text"), "two columns are called 'text'"),
    ],
    ids=range(5),
)
def test_a_faulty_table_is_named_with_its_line(read, content, message):
    with pytest.raises(BertDataError, match=f"a.csv.*{message}"):
        read("a.csv", content)


ROWS = [
    {"meta": {"id": 1}, "text": "Rain fell. We left."},
    {"meta": {"id": 2}, "text": "비가 왔다."},
]
AS_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def as_arrow(rows, new_writer):
    table, sink = pyarrow.Table.from_pylist(rows), pyarrow.BufferOutputStream()
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(ROWS)),
        ("a.json", "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n")),
        ("a.json", json.dumps(dict(zip("ab", ROWS, strict=True)))),
        ("a.json", json.dumps(dict(zip("ab", ROWS, strict=True)), indent=1)),
        ("a.json", AS_LINES),
        ("a.json", "".join(json.dumps(row, indent=2) for row in ROWS)),
        ("a.JSONL", AS_LINES),
        ("a.ndjson.gz", gzip.compress(AS_LINES.encode())),
        ("a.arrow", as_arrow(ROWS, pyarrow.ipc.new_stream)),
        ("a.arrow", as_arrow(ROWS, pyarrow.ipc.new_file)),
        ("a.parquet", as_arrow(ROWS, pyarrow.parquet.ParquetWriter)),
        ("a.parquet.gz", gzip.compress(as_arrow(ROWS, pyarrow.parquet.ParquetWriter))),
    ],
    ids=range(12),
)
def test_the_suffix_tells_the_format(read, name, content):
    assert read(name, content) == "Rain fell.|We left.||비가 왔다.|"


def test_the_suffix_decides_nothing_for_tokenize(cli, sample_vocab, tmp_path):
    write(tmp_path / "a.csv", "id,text\n1,a\n")
    assert cli("tokenize", tmp_path / "a.csv", "--vocab", sample_vocab).stdout.count("\n") == 2


def test_keys_lead_through_objects_and_lists(read):
    squad = {"version": [1], "data": [{"paragraphs": [{"context": "A."}, {"context": "B."}]}] * 2}
    options = {"rows_key": "data", "text_key": "paragraphs.context"}
    assert read("a.json", json.dumps(squad), **options) == "A.|B.||A.|B.|"
    assert read("a.json", rows_key="data.paragraphs", text_key="context") == "A.||B.||A.||B.|"
    with pytest.raises(BertDataError, match="--rows-key"):
        read("a.json")
    with pytest.raises(BertDataError, match="no rows under 'date'"):
        read("a.json", rows_key="date")
    rows = [{"title": None, "a.b": ["Dot."], "a": {"b": "No.", "c": [["Deep."]]}}] * 2
    keys = ["a.c", "title", "a.b"]
    for name, content in (
        ("a.json", json.dumps(rows)),
        ("a.parquet", as_arrow(rows, pyarrow.parquet.ParquetWriter)),
    ):
        assert read(name, content, text_key=keys) == "Deep.|Dot.||Deep.|Dot.|"
        with pytest.raises(BertDataError, match="'titel'"):
            read(name, text_key=["a.b", "titel"])


@pytest.mark.parametrize("cut", [-1, -20])
def test_json_that_is_cut_off_is_an_error(read, cut):
    with pytest.raises(BertDataError, match=r"a\.json, row [23]: not valid JSON"):
        read("a.json", json.dumps(ROWS)[:cut], skip_bad_rows=True)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json"])
def test_bad_rows_stop_a_run_or_are_counted(cli, sample_vocab, tmp_path, monkeypatch, name):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 100)
    lines = ['{"text": "It rained. We left."}'] * 60
    lines[20::10] = ['{"text": null}', '{"text": "cut', "null", '{"other": 1}']
    text = "\r\n".join(lines).encode()
    path = write(tmp_path / name, gzip.compress(text) if name.endswith("gz") else text)
    create = ["create-pretraining", path, "--vocab", sample_vocab, "--output-dir", tmp_path / "o"]
    error = cli(*create, code=1).stderr
    assert "line 21: 'text' is null" in error and "--skip-bad-rows" in error
    result = cli(*create, "--skip-bad-rows")
    assert "4 bad rows passed over" in result.stderr and "  4, passed over" in result.stdout
    assert all(f" {number} (" in result.stderr for number in (21, 31, 41))
    assert "documents      56" in result.stdout
    for command in ["prepare", "--output"], ["build-vocab", "--output-dir"]:
        arguments = [command[0], path, command[1], tmp_path / command[0], "--skip-bad-rows"]
        assert "4 bad rows" in cli(*arguments).stderr


def test_folders_of_datasets_and_of_spark(read, tmp_path):
    write(tmp_path / "saved" / "train" / "data-0.arrow", as_arrow(ROWS, pyarrow.ipc.new_stream))
    for name in "dataset_dict.json", "train/state.json", "train/dataset_info.json":
        write(tmp_path / "saved" / name, '{"splits": ["train"]}')
    for name in "part-0.json", "_temporary/0/part-1.json":
        write(tmp_path / "_spark" / name, AS_LINES)
    write(tmp_path / "_spark" / "_SUCCESS", "done")
    assert read("saved") == read("_spark") == read("a.jsonl", AS_LINES)
    write(tmp_path / "plain" / "_draft.txt", "Kept.")
    assert read("plain") == "Kept.|"


@pytest.mark.peers
def test_what_datasets_really_saves(read, tmp_path):
    import datasets

    datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)).save_to_disk(tmp_path / "saved")
    assert read("saved") == read("a.jsonl", AS_LINES)


def test_a_folder_of_several_formats(cli, read, tmp_path, caplog):
    write(tmp_path / "all" / "a.csv", "text\nOne. Two.")
    write(tmp_path / "all" / "b.txt", "Three. Four.")
    assert read("all") == "One.|Two.||Three. Four.|"
    assert "b.txt; name only the tables" in caplog.text
    (tmp_path / "all" / "a.csv").rename(tmp_path / "all" / "a.tsv")
    error = cli("prepare", tmp_path / "all", "--output", tmp_path / ".out", code=1).stderr
    assert "was read as csv, and is now tsv" in error


@pytest.mark.parametrize("name", ["a.html", "a.jsonl", "a.csv"])
def test_html_is_refused(read, name):
    with pytest.raises(BertDataError, match="--strip-html, or extract the main text"):
        read(name, "\n<!DOCTYPE html><html><p>Rain.</p></html>")


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "documents", "options"),
    [
        ("chatbot_ko.csv", 11_823, {"text_key": ["Q", "A"], "language": "ko"}),
        ("pubmedqa.json", 1000, {"text_key": ["CONTEXTS", "LONG_ANSWER"]}),
        (
            "wisesight_th.txt",
            4778,
            {"input_format": "paragraphs", "document_end": "line", "language": "th"},
        ),
    ],
)
def test_real_files(shared, pretrained, tmp_path, name, documents, options):
    vocab = pretrained("google-bert/bert-base-multilingual-cased")
    path = shared(f"corpora/raw/{name}")
    manifest = create_pretraining(path, vocab, tmp_path, objective="mlm", **options)
    assert manifest["statistics"]["documents"] == documents
