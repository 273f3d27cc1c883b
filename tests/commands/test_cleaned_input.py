"""A cleaned folder as the input of the other commands."""

import csv
import gzip
import io
import json
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from support import ENGLISH, KOREAN, shard_bytes, tree, write

import bert_data
from bert_data import BertDataError, UsageError
from bert_data.io.names import ARRAY_FILES

pytestmark = pytest.mark.slow

FOOTER = "Thanks for reading this page."


def make_documents():
    """Lists of paragraphs: with duplicates, boilerplate, addresses and decomposed letters."""
    documents = []
    for path in ENGLISH, KOREAN:
        lines = list(filter(None, path.read_text("utf-8").splitlines()))[:240]
        for at in range(0, len(lines) - 4, 4):
            documents.append([" ".join(lines[at : at + 3]), lines[at + 3]])
    for number, paragraphs in enumerate(documents):
        if number % 5 == 0:
            paragraphs[0] += f" {FOOTER} Write to me{number}@example.com about page {number}."
        if number % 7 == 0:
            paragraphs[1] = unicodedata.normalize("NFD", f"Café {number}: {paragraphs[1]}")
    return [*documents, documents[3], [FOOTER, FOOTER], *documents[10:12]]


DOCUMENTS = make_documents()
TEXTS = ["\n".join(paragraphs) for paragraphs in DOCUMENTS]
ROWS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]
PLAIN = "\n\n".join(TEXTS) + "\n"
CLEANING = {"drop_duplicates": True, "drop_boilerplate": 3, "redact": "email", "eval_fraction": 0.2}


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_table(writer, rows, **options):
    sink = io.BytesIO()
    writer(pyarrow.Table.from_pylist(rows), sink, **options)
    return sink.getvalue()


def as_zip(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


WIKI = "".join(
    f'<doc id="{number}" url="u?curid={number}" title="T{number}">\nT{number}\n{text}\n</doc>\n'
    for number, text in enumerate(TEXTS)
)
TITLED = [{"title": second, "body": first} for first, second in DOCUMENTS]
NESTED = [{"parts": [{"text": it} for it in paragraphs]} for paragraphs in DOCUMENTS]
WRAPPED = "\n=\n".join("\n\n".join(it.replace(", ", ",\n") for it in each) for each in DOCUMENTS)
HTML = ["".join(f"<p>{it} &amp;lt;b&amp;gt;</p>" for it in each) for each in DOCUMENTS]
INPUTS = {
    "sentences": ({"a.txt": PLAIN + "\x1c\nThe end.\x1f\n"}, {}),
    "paragraphs": ({"a.txt": PLAIN.replace("\n", "\r\n")}, {"input_format": "paragraphs"}),
    "compressed": ({"a.txt.gz": gzip.compress(PLAIN.encode("utf-16"))}, {"encoding": "utf-16"}),
    "lines": ({"a.txt": PLAIN}, {"document_end": "line"}),
    "wrapped": (
        {"a.txt": WRAPPED},
        {"input_format": "paragraphs", "join_lines": True, "document_pattern": "^=$"},
    ),
    "wiki": ({"wiki_00": WIKI}, {}),
    "jsonl": ({"a.jsonl": as_lines(ROWS)}, {}),
    "language": ({"a.jsonl": as_lines(ROWS)}, {"language": "de", "nfc": False}),
    "rows that share a line": ({"a.jsonl": json.dumps(ROWS[::-1])}, {"keep_language": "en"}),
    "selected": ({"a.jsonl": as_lines(ROWS) + "{"}, {"where": "id > 9", "max_documents": 70}),
    "bad rows": ({"a.jsonl": "{\n{}\n" + as_lines(ROWS)}, {"skip_bad_rows": True}),
    "joined rows": ({"a.jsonl": as_lines(ROWS)}, {"join_lines": True}),
    "json": (
        {"a.json": json.dumps({"data": NESTED})},
        {"rows_key": "data", "text_key": "parts.text"},
    ),
    "csv": ({"a.csv": as_csv(TITLED)}, {"text_key": ["title", "body"]}),
    "tsv": ({"a.tsv": as_csv(ROWS, "\t").replace("text", "Text", 1)}, {}),
    "parquet": ({"a.parquet": as_table(pyarrow.parquet.write_table, ROWS, row_group_size=9)}, {}),
    "arrow": (
        {"a.arrow": as_table(pyarrow.feather.write_feather, NESTED)},
        {"text_key": "parts.text"},
    ),
    "markup": ({"a.jsonl": as_lines({"text": it} for it in HTML)}, {"strip_html": True}),
    "pages": ({f"{n:03}.html": it for n, it in enumerate(HTML)}, {"strip_html": True}),
    "mixed": (
        {
            "a.zip": as_zip({"a.txt": "\n\n".join(TEXTS[:30]), "b.csv": as_csv(TITLED[30:60])}),
            "wiki_00": WIKI,
        },
        {"text_key": ["title", "body"]},
    ),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, tokenizer_files):
    """Byte-level BPE sees every space and line end."""
    monkeypatch.chdir(tmp_path)
    write(Path("vocab/tokenizer.json"), tokenizer_files["roberta"].read_bytes())
    write(Path("rows.jsonl"), as_lines(ROWS))
    write(Path("plain.txt"), PLAIN)


def arrays_of(store):
    names = (name for array, name in ARRAY_FILES.items() if array != "origins")
    return {name: Path(store, name).read_bytes() for name in names}


def assert_same_store(inputs=None, format="jsonl", **options):
    direct = bert_data.encode(inputs, "vocab", "direct", **options)
    bert_data.clean(inputs, "cleaned", format=format, **options)
    after = bert_data.encode("cleaned", "vocab", "after")
    assert arrays_of("after") == arrays_of("direct")
    assert tree("cleaned").get("dropped.jsonl") == tree("direct").get("dropped.jsonl")
    assert after.get("eval_overlap") == direct.get("eval_overlap")
    for ours, theirs in zip(after["sources"], direct["sources"], strict=True):
        assert ours["eval_documents"] == theirs["eval_documents"]
    for key in "verbatim", "eval_fraction":
        assert after["settings"][key] == direct["settings"][key]
    assert not after["skipped_files"]
    return after


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize("name", INPUTS)
def test_clean_and_then_encode_gives_the_store_of_encode(name, format):
    contents, options = INPUTS[name]
    for file, content in contents.items():
        write(Path("raw", file), content)
    assert assert_same_store("raw", format, **options, **CLEANING)["sources"][0]["eval_documents"]


@pytest.mark.parametrize("name", ["sentences", "paragraphs", "wiki", "csv", "pages", "mixed"])
def test_verbatim_text_stays_verbatim(name):
    contents, options = INPUTS[name]
    for file, content in contents.items():
        write(Path("raw", file), content)
    cleaning = CLEANING | {"drop_boilerplate": None}
    assert_same_store("raw", verbatim=True, **options, **cleaning)


@pytest.mark.parametrize("input", ["rows.jsonl", "plain.txt"])
def test_many_chunks_and_files(monkeypatch, input):
    monkeypatch.setattr("bert_data.readers.chunks._SMALLEST_CHUNK", 3000)
    monkeypatch.setattr("bert_data.cleaned.folder.FILE_BYTES", 9000)
    assert_same_store(input, **CLEANING | {"eval_fraction": 0.5})
    sizes = [path.stat().st_size for path in Path("cleaned").glob("eval-*")]
    assert len(sizes) > 2 and max(sizes) <= 9000


def test_where_a_chunk_of_rows_starts_changes_no_ids(monkeypatch):
    monkeypatch.setattr("bert_data.readers.chunks._SMALLEST_CHUNK", 100)
    write(Path("raw.txt"), "".join(f"第{number}天下雨了。\n\n" for number in range(40)))
    assert_same_store("raw.txt")


def test_what_is_left_of_a_paragraph_keeps_its_sentences():
    # With the boilerplate gone, nothing ends the first sentence.
    rows = [{"text": f"It is list {n}\f{FOOTER}  Then came day {n}."} for n in range(3)]
    write(Path("raw.jsonl"), as_lines(rows))
    assert_same_store("raw.jsonl", drop_boilerplate=3)
    assert Path("cleaned/sentence_ends.json").exists()
    bert_data.clean("cleaned", "again")
    bert_data.encode("again", "vocab", "third", max_documents=999)  # That reads a streamed copy.
    assert arrays_of("third") == arrays_of("direct")


SOURCES = [
    {"name": "rows", "inputs": ["rows.jsonl"], "where": "id < 60", "repeat": 2, "language": "en"},
    {"name": "plain text", "inputs": ["plain.txt"], "repeat": 0.5},
]


def test_sources_keep_their_names_and_repeats_and_give_the_same_shards():
    after = assert_same_store(sources=SOURCES, **CLEANING)
    assert [(it["name"], it["repeat"]) for it in after["sources"]] == [
        ("rows", 2),
        ("plain text", 0.5),
    ]
    bert_data.create_pretraining(None, "vocab", "a", sources=SOURCES, dupe_factor=1, **CLEANING)
    bert_data.create_pretraining("cleaned", "vocab", "b", dupe_factor=1)
    assert shard_bytes("a") == shard_bytes("b")

    [own] = bert_data.encode("cleaned/rows", "vocab", "own")["sources"]
    table = {"name": "rows", "inputs": "cleaned", "repeat": 3}
    [by_table] = bert_data.encode(None, "vocab", "by-table", sources=[table])["sources"]
    assert (own["repeat"], by_table["repeat"]) == (2, 3)
    assert own["tokens"] == by_table["tokens"] == after["sources"][0]["tokens"]
    weights = bert_data.build_vocab("cleaned", "new", vocab_size=2000)["sources"]
    assert [it["passes"] for it in weights] == [2, 0.5]
    with pytest.raises(UsageError, match="another --language"):
        bert_data.prepare("cleaned", "text")
    bert_data.prepare("cleaned", "text", language="en")


def test_verbatim_on_one_side_only():
    bert_data.clean("rows.jsonl", "split")
    bert_data.clean("rows.jsonl", "whole", verbatim=True)
    for folder, is_verbatim in ("split", True), ("whole", False):
        for input in folder, "rows.jsonl":
            bert_data.encode(input, "vocab", f"{input}-store", verbatim=is_verbatim, overwrite=True)
        assert arrays_of(f"{folder}-store") == arrays_of("rows.jsonl-store")
    for input in "whole", "rows.jsonl":
        bert_data.prepare(input, f"{input}.txt")
    assert Path("whole.txt").read_text() == Path("rows.jsonl.txt").read_text()


def test_options_on_a_cleaned_folder_apply_or_are_refused(cli):
    write(Path("raw.jsonl"), as_lines({"id": n, "body": it} for n, it in enumerate(HTML)))
    options = {"text_key": "body", "strip_html": True, "eval_fraction": 0.2}
    assert_same_store("raw.jsonl", **options)
    bert_data.encode("cleaned", "vocab", "repeated", **options)
    assert arrays_of("repeated") == arrays_of("direct")
    few = bert_data.encode("cleaned", "vocab", "few", where="id < 50")
    assert few["statistics"]["documents"] <= 50
    for option, cause in [
        ("--eval-fraction 0.1", "holds out 0.2 of its documents already"),
        ("--eval-fraction 0", "holds out 0.2 of its documents already"),
        ("--text-key id", "--text-key cannot apply"),
        ("--encoding cp949", "--encoding cannot apply"),
        ("--max-documents 9", "would leave none of eval"),
        ("--redact email", "would move between train and eval"),
    ]:
        command = ["encode", "cleaned", "--vocab", "vocab", "--output-dir", "out", *option.split()]
        assert cause in cli(*command, code=2).stderr
    assert (
        "cannot apply"
        in cli("prepare", "cleaned", "--output", "a", "--text-key", "id", code=2).stderr
    )


def test_no_vocabulary_is_trained_on_eval(cli, sample_vocab):
    bert_data.clean("rows.jsonl", "cleaned", eval_fraction=0.5)
    for command in [
        "prepare INPUT plain.txt --output OUT/text",
        "build-vocab INPUT plain.txt --vocab-size 2000 --output-dir OUT",
        f"vocab extend INPUT --vocab {sample_vocab} --output-dir OUT/more",
    ]:
        for input, out in ("cleaned", "a"), ("cleaned/train-00000-of-00001.jsonl", "b"):
            cli(*command.replace("INPUT", input).replace("OUT", out).split())
    for name in "text", "vocab.txt", "more/vocab.txt":
        assert tree("a")[name] == tree("b")[name]
    for command in ["vocab", "report", "--json"], ["tokenize"]:
        printed = cli(*command, "cleaned", "--vocab", sample_vocab).stdout
        named = ["cleaned/train-00000-of-00001.jsonl", "--input-format", "jsonl"]
        assert printed == cli(*command, *named, "--vocab", sample_vocab).stdout


def test_no_document_is_read_twice():
    bert_data.clean("rows.jsonl", "cleaned", eval_fraction=0.2)
    manifest = bert_data.encode(["cleaned", "cleaned/"], "vocab", "store")
    assert manifest["statistics"]["documents"] == len(ROWS)
    with pytest.raises(UsageError, match="is named beside its folder"):
        bert_data.encode(["cleaned/eval-00000-of-00001.jsonl", "cleaned"], "vocab", "other")


def test_within_a_larger_input_it_is_skipped_and_counted():
    sources = [{"name": name, "inputs": "rows.jsonl"} for name in "ab"]
    bert_data.clean(None, "data/cleaned", sources=sources, drop_duplicates=True)
    write(Path("data/more.txt"), "Rain fell.\n")
    manifest = bert_data.prepare("data", "text")
    assert [each["path"] for each in manifest["inputs"]] == ["data/more.txt"]
    assert manifest["skipped_files"]["output"]["count"] == len(tree("data/cleaned"))


@pytest.mark.parametrize("output", ["data", "data/cleaned"])
def test_its_own_output_is_no_input(cli, output):
    write(Path("data/rows.jsonl"), as_lines(ROWS))
    first = bert_data.clean("data", output, **CLEANING)
    assert bert_data.clean("data", output, overwrite=True, **CLEANING) == first
    manifest = bert_data.prepare(output, "text")
    assert [Path(each["path"]).name for each in manifest["inputs"]] == [
        "train-00000-of-00001.jsonl"
    ]
    assert ("beside-cleaned" in manifest["skipped_files"]) == (output == "data")


def test_a_damaged_file_is_refused_and_repaired(cli):
    name = "eval-00000-of-00001.jsonl"
    bert_data.clean("rows.jsonl", "cleaned", **CLEANING)
    assert "no faults" in cli("validate", "cleaned").stdout
    before, path = tree("cleaned"), Path("cleaned", name)
    path.write_bytes(path.read_bytes().replace(b"e", b"a", 3))
    with pytest.raises(BertDataError, match=f"{name}: is not the file that its manifest lists"):
        bert_data.encode("cleaned", "vocab", "store")
    path.unlink()
    assert f"{name}: is missing" in cli("validate", "cleaned", code=1).stdout
    bert_data.clean("rows.jsonl", "cleaned", **CLEANING)
    assert tree("cleaned") == before
    write(Path("cleaned/train-00001-of-00002.jsonl"), "")
    assert "is not in the manifest" in cli("validate", "cleaned", code=1).stdout


def test_excluded_items_are_redacted_as_the_folder_was():
    text = "Please write to {} for the answer"
    write(Path("raw.jsonl"), as_lines([*ROWS, {"text": text.format("a@example.com")}]))
    write(Path("test.txt"), text.format("a@example.com"))
    bert_data.clean("raw.jsonl", "cleaned", redact="email")
    bert_data.encode("cleaned", "vocab", "store", exclude="test.txt")
    assert len(np.load("store/origins.npy")) == len(ROWS)


def test_later_stages_of_a_config_take_the_folder(cli):
    config = """
        [[source]]
        name = "rows"
        inputs = "rows.jsonl"
        [encode]
        output_dir = "store"
        [build_vocab]
        output_dir = "new"
        vocab_size = 2000
        [prepare]
        output = "text.txt"
        [clean]
        output_dir = "cleaned"
        eval_fraction = 0.2
    """
    cli("run", write(Path("run.toml"), config))
    names = ".text.txt.manifest.json", "new/vocab_manifest.json", "store/store_manifest.json"
    read = [[it["path"] for it in json.loads(Path(name).read_text())["inputs"]] for name in names]
    train, held_out = (f"cleaned/{split}-00000-of-00001.jsonl" for split in ("train", "eval"))
    assert read == [[train], [train], [train, held_out]]


def test_options_for_text_do_not_pass_over_a_store_in_silence(cli):
    bert_data.encode("plain.txt", "vocab", "store", redact="email")
    command = ["encode", "store", "rows.jsonl", "--overwrite", "--output-dir", "out"]
    assert "tokenized already" not in cli(*command, "--redact", "email").stderr
    assert "made without --redact url" in cli(*command, "--redact", "url", code=2).stderr
    for option in "--where id>3", "--strip-html", "--keep-language en", "--max-documents 9":
        warning = f"{option.split()[0]} applies only to the other text"
        assert warning in cli(*command, *option.split()).stderr
