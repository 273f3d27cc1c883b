"""Files of several formats, or with several names for their text, in one run."""

import bz2
import gzip
import json

import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest
from support import write

from bert_data import BertDataError, UsageError, encode, prepare

TABLE = "label,email,text\nspam,ann@example.org,Rain fell.\n"
ARTICLE = (
    '<doc id="1" url="https://en.wikipedia.org/wiki?curid=1" title="Sun">\nSun\nHot.\n</doc>\n'
)
JSON_ARTICLE = {"id": "1", "url": "https://x.org/wiki?curid=1", "title": "Sun", "text": "Sun\nHot."}
KEYS = {"text_key": ["title", "body"]}


def saved_as(suffix, rows, **options):
    if suffix == "csv":
        return "\n".join(map(",".join, [rows[0], *(row.values() for row in rows)]))
    if suffix in ("json", "jsonl"):
        return json.dumps(rows) if suffix == "json" else "\n".join(map(json.dumps, rows))
    table = rows if isinstance(rows, pyarrow.Table) else pyarrow.Table.from_pylist(rows)
    sink = pyarrow.BufferOutputStream()
    new_writer = pyarrow.ipc.new_stream if suffix == "arrow" else pyarrow.parquet.ParquetWriter
    with new_writer(sink, table.schema, **options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet", "arrow"])
def test_a_body_under_another_name_is_not_lost(read, tmp_path, suffix):
    write(tmp_path / "all" / "a.jsonl", json.dumps({"title": "Rain", "body": "It fell."}))
    other = [{"title": "Snow", "content": "It lay deep.", "url": "https://example.org/a/long/one"}]
    write(tmp_path / "all" / f"b.{suffix}", saved_as(suffix, other))
    with pytest.raises(BertDataError, match=rf"b\.{suffix}: .*no 'body'.* in 'content'"):
        read("all", **KEYS)
    assert read("all", text_key=["title", "body", "content"]) == "Rain|It fell.||Snow|It lay deep.|"
    assert read("all", **KEYS, format_check=False) == "Rain|It fell.||Snow|"


@pytest.mark.parametrize("lacking", [{}, {"body": None}])
def test_nor_is_one_in_some_rows_of_a_file(read, lacking):
    rows = [{"title": "Rain", "body": "It fell."}, {"title": "Snow", **lacking}]
    rows[1]["page"] = {"content": "It lay deep."}
    with pytest.raises(BertDataError, match=r"in 'page\.content'"):
        read("a.jsonl", saved_as("jsonl", rows), **KEYS)


def test_a_field_that_is_left_out_of_every_row_is_no_lost_body(read):
    rows = [{"title": "Rain", "body": "It fell."}, {"title": "Snow"}]
    rows = [row | {"licence": "Free to use and to share."} for row in rows]
    assert read("a.jsonl", saved_as("jsonl", rows), **KEYS) == "Rain|It fell.||Snow|"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wiki_00", ARTICLE),
        ("articles.txt", ARTICLE),
        ("wiki_00", json.dumps(JSON_ARTICLE)),
        ("wiki_00.bz2", bz2.compress(ARTICLE.encode())),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("options", [{}, {"input_format": "wikiextractor"}])
def test_each_file_needs_only_one_of_the_keys(read, tmp_path, name, content, options):
    row = {"url": "https://example.org/a/long/one", "at": "2026-01-01 10:00:00", "text": "News."}
    write(tmp_path / "all" / "a.jsonl", json.dumps(row))
    write(tmp_path / "all" / "b.csv", "Q,A,label\nWhy?,Because.,0\n")
    write(tmp_path / "all" / "c" / name, content)
    assert read("all", text_key=["text", "Q", "A"], **options) == "News.||Why?|Because.||Hot.|"
    with pytest.raises(BertDataError, match="no row has 'B'"):
        read("all", text_key=["text", "Q", "A", "B"], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"input_format": "paragraphs"},
        {"input_format": "sentences"},
        {"document_end": "line"},
        {"document_end": "file"},
        {"document_pattern": "^#"},
        {"format_check": False},
        {"input_format": "paragraphs", "format_check": False},
    ],
)
def test_a_table_beside_plain_text_stays_a_table(read, tmp_path, options):
    write(tmp_path / "all" / "a.csv", TABLE)
    write(tmp_path / "all" / "b.txt", "We left.")
    assert read("all", **options) == "Rain fell.||We left.|"


def test_a_table_that_is_named_beside_plain_text_stops_the_run(tmp_path):
    inputs = [write(tmp_path / "a.csv", TABLE), write(tmp_path / "b.txt", "We left.")]
    with pytest.raises(UsageError, match=r"a\.csv: .* read as paragraphs along with .*b\.txt"):
        prepare(inputs, tmp_path / "out.txt", input_format="paragraphs")


def test_a_default_for_plain_text_leaves_a_source_of_tables_alone(sample_vocab, tmp_path):
    sources = [
        {"name": "table", "inputs": [str(write(tmp_path / "a.csv", TABLE))]},
        {"name": "text", "inputs": [str(write(tmp_path / "b.txt", "We left."))]},
    ]
    options = {"vocab": sample_vocab, "input_format": "paragraphs", "max_unk_rate": 1}
    manifest = encode(sources=sources, output_dir=tmp_path / "store", **options)
    formats = [source["settings"]["input_format"] for source in manifest["source_settings"]]
    assert formats == ["csv", "paragraphs"]


def test_a_file_with_a_tables_suffix_can_be_read_as_plain_text(read):
    with pytest.raises(UsageError, match="goes with --input-format sentences"):
        read("a.csv", "One, two.\nThree.", document_end="line")
    assert read("a.csv", document_end="line", input_format="sentences") == "One, two.||Three.|"


def test_source_files_are_read_as_they_stand(sample_vocab, tmp_path):
    def formats(name, **options):
        options |= {"verbatim": True, "document_end": "file", "max_unk_rate": 1}
        manifest = encode(tmp_path / "src", sample_vocab, tmp_path / name, **options)
        return [it.get("format", "sentences") for it in manifest["inputs"]]

    write(tmp_path / "src" / "a.py", "import os\n\nprint(os)\n")
    write(tmp_path / "src" / "b.json", '{"name": "b"}')
    write(tmp_path / "src" / "c.csv", TABLE)
    assert formats("a") == ["sentences", "sentences", "csv"]
    assert formats("b", input_format="sentences") == ["sentences"] * 3


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("type_name", ["binary", "large_binary", "string"])
def test_a_column_of_bytes_is_decoded_row_by_row(read, caplog, suffix, type_name):
    def table(*texts):
        kind = getattr(pyarrow, type_name)()
        column = pyarrow.array(texts, kind if "binary" in type_name else pyarrow.binary())
        return saved_as(suffix, pyarrow.table({"text": column.view(kind)}))

    assert read(f"a.{suffix}", table(b"Rain.", "비.".encode())) == "Rain.||비.|"
    with pytest.raises(BertDataError, match=r"row 2: .*not valid UTF-8"):
        read(f"a.{suffix}", table(b"Rain.", b"Caf\xe9.", b"Snow."))
    assert read(f"a.{suffix}", skip_bad_rows=True) == "Rain.||Snow.|"
    if "binary" in type_name:
        assert read(f"a.{suffix}", encoding="cp1252") == "Rain.||Café.||Snow.|"


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet.gz"])
def test_a_parquet_page_that_fails_its_checksum_is_an_error(read, name):
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    content = saved_as("parquet", [{"text": "Rain fell."}], **options).replace(b"Rain", b"Ruin")
    with pytest.raises(BertDataError, match=r"a\.parquet.*checksum.*fetch or write it again"):
        read(name, gzip.compress(content) if name.endswith("gz") else content, skip_bad_rows=True)


def test_arrow_streams_that_were_joined_are_not_cut_short(read):
    with pytest.raises(BertDataError, match="goes on after the end of its Arrow stream"):
        read("a.arrow", saved_as("arrow", [{"text": "Rain."}]) * 2)


@pytest.mark.parametrize("name", ["a.warc.gz", "a.warc.wet.gz", "a.wat.gz", "a.warc"])
def test_a_web_archive_is_refused_with_the_way_to_its_text(read, name):
    record = b"WARC/1.0\r\nWARC-Type: response\r\n\r\nHTTP/1.1 200 OK\r\n\r\nRain fell.\r\n\r\n"
    with pytest.raises(BertDataError, match=r"web archive.*extract the pages' text.*warcio"):
        read(name, gzip.compress(record) if name.endswith("gz") else record)


def test_a_raw_wikipedia_dump_is_refused(read):
    with pytest.raises(BertDataError, match="with WikiExtractor first"):
        read("a.xml", '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">\n<page>')


def test_a_short_field_whose_key_is_in_another_case_is_not_lost(read):
    rows = '{"title": "One.", "body": "It rains."}\n{"Title": "No two.", "body": "It snows."}'
    with pytest.raises(BertDataError, match=r"no 'title'.* in 'Title'"):
        read("a.jsonl", rows, text_key=["title", "body"])


def test_a_git_lfs_pointer_is_not_taken_for_its_file(read):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
    with pytest.raises(BertDataError, match="git lfs pull"):
        read("train.txt", pointer)
