"""What `clean` writes: each row that stays, with all its fields."""

import datetime
import decimal
import gzip
import json
import subprocess
import sys
import unicodedata
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from support import ENGLISH, tree, write

import bert_data
from bert_data import BertDataError, UsageError

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(rows, name="raw.jsonl"):
    return write(Path(name), "".join(json.dumps(row) + "\n" for row in rows))


def cleaned(input, **options):
    """The rows of train."""
    bert_data.clean(input, "out", overwrite=True, **options)
    paths = sorted(Path("out").glob("train-*"))
    if options.get("format") == "parquet":
        return pyarrow.concat_tables(map(pyarrow.parquet.read_table, paths))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def test_json_keeps_its_fields_their_order_and_their_types(caplog):
    text = unicodedata.normalize("NFD", "  Café one. Two.\r\n\n\tThree.\n")
    rows = [
        {"z": 1, "text": text, "a": [1.5, None, {"b": True}], "big": 2**80, "one": 1.0},
        {"text": "Rain.", "z": "mixed", "nan": float("nan"), "inf": -float("inf"), "empty": {}},
        {"half": "\ud83d", "text": "Snow."},
    ]
    assert json.dumps(cleaned(save([*rows, rows[1]]), drop_duplicates=True)) == json.dumps(rows)
    assert "'half' has half of a surrogate pair" in caplog.text


def test_csv_keeps_its_strings_and_every_column():
    write(Path("raw.csv"), ',zip,Text,zip\n0,007,"Rain, then\nsnow.",1e3\n')
    row = {"": "0", "zip": "007", "text": "Rain, then\nsnow.", "zip_2": "1e3"}
    assert json.dumps(cleaned("raw.csv")) == json.dumps([row])
    assert cleaned("raw.csv", format="parquet").to_pylist() == [row]


@pytest.mark.parametrize("verbatim", [False, True])
def test_plain_text_and_articles(verbatim):
    write(Path("raw.txt"), "Rain fell. We left.\nIt was late.\n\nSnow.\n")
    rows = cleaned("raw.txt", input_format="paragraphs", verbatim=verbatim)
    assert rows == [{"text": "Rain fell. We left.\nIt was late."}, {"text": "Snow."}]
    article = {"id": "7", "url": "w?curid=7", "title": "A & B", "text": "One. Two.\nThree."}
    opening = '<doc id="7" url="w?curid=7" title="A &amp; B">'
    write(Path("wiki_00"), f"{opening}\nA &amp; B\n\nOne. Two.\nThree.\n</doc>\n")
    save([article | {"text": "A & B\nOne. Two.\nThree."}], "wiki_01")
    for name in "wiki_00", "wiki_01":
        assert json.dumps(cleaned(name, verbatim=verbatim)) == json.dumps([article])


TYPED = pyarrow.table(
    {
        "small": pyarrow.array([1, None], "int8"),
        "text": pyarrow.array(["Rain.", "Snow."], "large_string"),
        "huge": pyarrow.array([2**64 - 1, 0], "uint64"),
        "score": pyarrow.array([float("inf"), 0.5], "float32"),
        "raw": [b"\xff\0", None],
        "day": [datetime.date(2020, 1, 31), None],
        "at": pyarrow.array([10**18 + 1, None], pyarrow.timestamp("ns", "UTC")),
        "price": [decimal.Decimal("1.10"), None],
        "tags": pyarrow.array([[("a", 1)], []], pyarrow.map_(pyarrow.string(), pyarrow.int16())),
        "kind": pyarrow.array(["x", "y"]).dictionary_encode(),
    }
)


def test_parquet_keeps_the_types_of_columns_and_json_says_what_it_cannot(caplog):
    pyarrow.parquet.write_table(TYPED, "raw.parquet")
    assert cleaned("raw.parquet", format="parquet").equals(
        pyarrow.parquet.read_table("raw.parquet")
    )
    assert not caplog.text.count("JSON has no type")
    first, second = cleaned("raw.parquet")
    assert list(first) == list(second) == TYPED.column_names
    assert list(first.values()) == [
        *(1, "Rain.", 2**64 - 1, float("inf"), "/wA=", "2020-01-31"),
        *("2001-09-09T01:46:40.000000001+00:00", "1.10", [["a", 1]], "x"),
    ]
    assert "JSON has no type for 'raw', 'day', 'at', 'price'" in caplog.text


NANOSECONDS = 10**18 + 1
WITHOUT_PANDAS = """
import sys

class PandasBlocker:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] == "pandas":
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, PandasBlocker())
import bert_data
for format in "jsonl", "parquet":
    bert_data.clean("raw.parquet", f"without-{format}", format=format, workers=1)
"""


def test_clean_nanoseconds_are_exact_with_and_without_pandas():
    naive, duration = pyarrow.timestamp("ns"), pyarrow.duration("ns")
    columns = {
        "naive": (naive, -1, "1969-12-31T23:59:59.999999999"),
        "whole": (naive, 10**18, "2001-09-09T01:46:40"),
        "zoned": (
            pyarrow.timestamp("ns", "Asia/Seoul"),
            NANOSECONDS,
            "2001-09-09T10:46:40.000000001+09:00",
        ),
        "time": (pyarrow.time64("ns"), 3600 * 10**9 + 1, "01:00:00.000000001"),
        "duration": (duration, -90 * 10**9 - 10, "-PT90.00000001S"),
        "list": (pyarrow.list_(duration), [10**10, None], ["PT10S", None]),
        "pair": (pyarrow.list_(duration, 2), [0, 1], ["PT0S", "PT0.000000001S"]),
        "struct": (
            pyarrow.struct({"n": "int8", "at": pyarrow.large_list(naive)}),
            {"n": 1, "at": [NANOSECONDS]},
            {"n": 1, "at": ["2001-09-09T01:46:40.000000001"]},
        ),
        "map": (pyarrow.map_("string", duration), [("a", 1)], [["a", "PT0.000000001S"]]),
    }
    arrays = {name: pyarrow.array([value] * 2, type) for name, (type, value, _) in columns.items()}
    pyarrow.parquet.write_table(pyarrow.table({"text": ["A.", "B."]} | arrays), "raw.parquet")

    subprocess.run([sys.executable, "-c", WITHOUT_PANDAS], check=True)

    expected = {"text": "A."} | {name: text for name, (_, _, text) in columns.items()}
    assert cleaned("raw.parquet")[0] == expected
    assert tree("out") == tree("without-jsonl")
    table = cleaned("raw.parquet", format="parquet")
    assert table.equals(pyarrow.parquet.read_table("raw.parquet"))
    assert tree("out") == tree("without-parquet")


@pytest.mark.parametrize("rows_key", [None, "data"])
def test_clean_object_of_records_keeps_keys_as_field(rows_key):
    records = {
        "doc1": {"text": "Rain."},
        "doc2": {"text": "Snow.", "id": "doc2"},
        "doc3": {"text": "Hail.", "id": 7},
    }
    write(Path("raw.json"), json.dumps({"data": records} if rows_key else records))

    assert cleaned("raw.json", rows_key=rows_key) == [
        {"id": "doc1", "text": "Rain."},
        {"id": "doc2", "text": "Snow."},
        {"id": 7, "id_2": "doc3", "text": "Hail."},
    ]
    assert cleaned("raw.json", rows_key=rows_key, where="id = doc1") == [
        {"id": "doc1", "text": "Rain."}
    ]


def write_nested(name, depth, opening, closing, field="deep"):
    """Write one record with `depth` levels of nesting, and return its JSON."""
    nested = f'{opening * (depth - 1)}"secret@example.com"{closing * (depth - 1)}'
    record = f'{{"text":{nested}}}' if field == "text" else f'{{"text":"A.","deep":{nested}}}'
    write(Path(name), record if name.endswith(".jsonl") else f"[{record}]")
    return record


@pytest.mark.parametrize("name", ["raw.json", "raw.jsonl"])
@pytest.mark.parametrize("nesting", [("[", "]"), ('{"a":', "}"), ("[", "]", "text")])
def test_clean_deep_nesting_gives_result_or_names_limit(name, nesting):
    for depth in 600, 800:
        record = write_nested(name, depth, *nesting)
        expected = json.loads(record.replace("secret@example.com", "<email>"))
        assert cleaned(name, redact="email") == [expected]
        with pytest.raises(BertDataError, match=r"over 30 levels of nesting.*--format jsonl"):
            cleaned(name, redact="email", format="parquet")
    for depth in 801, 500_000:
        write_nested(name, depth, *nesting)
        with pytest.raises(BertDataError, match=r" 1: nested deeper than the limit of 800 levels"):
            cleaned(name, redact="email")


DIFFERING = [
    *({"text": f"Row {n}.", "n": n, "late": None, "meta": {"a": n}} for n in range(40)),
    {"meta": {"b": ["x"]}, "text": "Last.", "n": 0.5, "late": "yes", "new": True},
]


def test_parquet_has_the_fields_of_all_rows():
    rows = cleaned(save(DIFFERING), format="parquet").to_pylist()
    assert rows[1] == DIFFERING[1] | {"meta": {"a": 1, "b": None}, "new": None}
    assert rows[-1] == DIFFERING[-1] | {"meta": {"a": None, "b": ["x"]}}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1, "1"], "several types"),
        ([1.5, True], "several types"),
        ([[1], 1], "several types"),
        ([2**53 + 1, 0.5], "several types"),
        ([2**64], "over 64 bits"),
        ([{f"key {n}": 1} for n in range(1001)], "over 1000 keys"),
        ([{}], "only empty objects"),
        (["\ud83d"], "half of a surrogate pair"),
    ],
)
def test_what_parquet_cannot_hold_is_an_error_and_json_takes_it(values, cause):
    rows = [{"text": f"Row {n}.", "a": {"b": it}} for n, it in enumerate(values)]
    with pytest.raises(
        BertDataError, match=f"raw.jsonl: the field 'a.b' .*{cause}.*--format jsonl"
    ):
        bert_data.clean(save(rows), "out", format="parquet")
    bert_data.clean("raw.jsonl", "out")


def test_files_whose_columns_clash_are_an_error():
    pyarrow.parquet.write_table(TYPED, "a.parquet")
    save([{"text": "Hail.", "small": 1000}], "b.jsonl")
    assert cleaned(["a.parquet", "b.jsonl"], format="parquet")["small"].to_pylist() == [
        1,
        None,
        1000,
    ]
    save([{"text": "Hail.", "small": "no"}], "b.jsonl")
    with pytest.raises(BertDataError, match=r"cannot join .*small"):
        cleaned(["a.parquet", "b.jsonl"], format="parquet")


def test_a_row_whose_other_field_cannot_be_read_is_not_lost_in_silence():
    broken = pyarrow.array([b"a", b"\xff", b"c"]).view("string")
    pyarrow.parquet.write_table(pyarrow.table({"text": list("ABC"), "b": broken}), "raw.parquet")
    for skips in False, True:
        with pytest.raises(BertDataError, match=r"raw\.parquet, row 2: "):
            cleaned("raw.parquet", skip_bad_rows=skips)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_every_string_is_redacted(format):
    mail = "secret@example.com"
    row = {
        "text": f"<b>Ask</b> {mail}.",
        "split": "secret@exam\ufeffple.com",
        "deep": [{"to": [mail]}],
        "by": {mail: 1, f"top.{mail}": 2},
    }
    options = {"redact": "email", "strip_html": True, "drop_duplicates": True, "format": format}
    rows = cleaned(save([row, row]), **options)
    assert (rows if format == "jsonl" else rows.to_pylist()) == [
        {
            "text": "Ask <email>.",
            "split": "<email>",
            "deep": [{"to": ["<email>"]}],
            "by": {"<email>": 1, "<email>_2": 2},
        }
    ]
    assert b"Ask <email>" in tree("out")["clean_manifest.json"]
    assert not any(b"secret" in content for content in tree("out").values())
    pyarrow.parquet.write_table(pyarrow.table({"text": ["A."], "b": [mail.encode()]}), "a.parquet")
    assert cleaned("a.parquet", redact="email", format="parquet")["b"].to_pylist() == [b"<email>"]


@pytest.mark.parametrize("field", [{"secret@example.com": 1}, {"by": [{"secret@example.com": 1}]}])
def test_a_name_in_a_schema_is_neither_leaked_nor_emptied(field):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"text": "A."} | field]), "a.parquet")
    with pytest.raises(BertDataError, match=r"a\.parquet: the name of a column.*--format jsonl"):
        cleaned("a.parquet", redact="email", format="parquet")
    assert '"<email>": 1' in json.dumps(cleaned("a.parquet", redact="email"))


NUMBER_KINDS = ["phone", "card", "rrn", "ip"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"card": 4111111111111111}, {"card": "<card>"}),
        ({"n": [4111111111111111.0, 12345.5, True]}, {"n": ["<card>", 12345.5, True]}),
        ({"phone": 2125550143}, {"phone": "<phone>"}),
        ({"homePhone2": "555-0143"}, {"homePhone2": "<phone>"}),
        ({"tel": "84 23 30 "}, {"tel": "<phone> "}),
        ({"phone": "work 2125550143, home 5550144"}, {"phone": "work <phone>, home <phone>"}),
        ({"phones": {"home": [2125550143]}}, {"phones": {"home": ["<phone>"]}}),
        ({"휴대폰번호": 1012345678}, {"휴대폰번호": "<phone>"}),
        ({"주민번호": 402293234567}, {"주민번호": "<rrn>"}),
        ({"cc_number": "1234 5678 9012 3456"}, {"cc_number": "<card>"}),
        ({"remote_addr": "9.9.9.9"}, {"remote_addr": "<ip>"}),
        ({"n": 2125550143, "hotel": "2125550143", "version": "23.20.1.5"}, None),
        ({"id": 15012345678, "phone_verified_at": 1700000000, "ts": 9001011234568}, None),
        ({"contact_id": 1234567, "last_contact": "2020-01-15"}, None),
        ({"phone": {"created": 1700000000, "type": 1}, "card": 12345}, None),
    ],
)
def test_clean_redact_uses_field_names_as_cues(fields, expected):
    [record] = cleaned(save([{"text": "A."} | fields]), redact=NUMBER_KINDS)

    assert record == {"text": "A."} | (expected or fields)


def test_clean_redact_csv_phone_column_replaces_bare_digits():
    write(Path("raw.csv"), "text,phone,n\nA.,2125550143,2125550143\nB.,2125550143.0,1\n")

    assert cleaned("raw.csv", redact="phone") == [
        {"text": "A.", "phone": "<phone>", "n": "2125550143"},
        {"text": "B.", "phone": "<phone>", "n": "1"},
    ]


def test_clean_redact_parquet_numbers_become_null_and_keep_types():
    required = pyarrow.field("item", "int64", nullable=False)
    schema = pyarrow.schema(
        [
            ("text", "string"),
            required.with_name("card"),
            ("phones", pyarrow.list_(required)),
            ("fax", pyarrow.decimal128(12)),
            ("extra", pyarrow.map_("string", "string")),
        ]
    )
    record = {
        "text": "A.",
        "card": 4111111111111111,
        "phones": [2125550143, 7],
        "fax": decimal.Decimal(2125550143),
        "extra": [("phone", "2125550143")],
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record], schema), "raw.parquet")

    table = cleaned("raw.parquet", redact=NUMBER_KINDS, format="parquet")

    redacted = {"card": None, "phones": [None, 7], "fax": None, "extra": [("phone", "<phone>")]}
    assert table.to_pylist() == [record | redacted]
    assert table["card"].type == "int64"
    records = [{"text": "A.", "card": 4111111111111111}, {"text": "B.", "card": 7}]
    table = cleaned(save(records), redact="card", format="parquet")
    assert table["card"].to_pylist() == [None, 7]


def test_clean_redact_parquet_metadata_is_redacted_at_any_depth():
    metadata = {
        "owner": "Ask secret@example.com",
        "secret@example.com": "1",
        "phone": "2125550143",
        "json": json.dumps({"by": "иван@пример.рф", "rows": 2}),
        "binary": b"\xffsecret@example.com",
    }
    inner = pyarrow.field("element", "string", metadata=metadata)
    fields = [inner.with_name("text"), ("deep", pyarrow.struct({"a": pyarrow.list_(inner)}))]
    table = pyarrow.Table.from_pylist([{"text": "A."}], pyarrow.schema(fields, metadata))
    pyarrow.parquet.write_table(table, "raw.parquet")

    schema = cleaned("raw.parquet", redact=["email", "phone"], format="parquet").schema

    for owner in schema, schema.field("text"), schema.field("deep").type["a"].type.value_field:
        assert owner.metadata == {
            b"owner": b"Ask <email>",
            b"<email>": b"1",
            b"phone": b"<phone>",
            b"json": b'{"by": "<email>", "rows": 2}',
        }


def test_clean_redact_many_email_keys_terminates():
    """At quadratic cost, this object would take a quarter of an hour."""
    key_count = 100_000
    by_email = {f"user{index}@example.com": index for index in range(key_count)}

    [record] = cleaned(save([{"text": "A.", "by": by_email}]), redact="email")

    assert list(record["by"].values()) == list(range(key_count))
    assert record["by"][f"<email>_{key_count}"] == key_count - 1


def test_a_broken_row_is_not_quoted_where_text_is_redacted(caplog):
    rows = ['{"text": "Rain."}', '{"text": "Ask "secret@example.com"."}']
    cleaned(write(Path("raw.jsonl"), "\n".join(rows)), redact="email", skip_bad_rows=True)
    with pytest.raises(BertDataError, match="row 2: not valid JSON") as error:
        cleaned(write(Path("raw.json"), f"[{','.join(rows)}]"), redact="email")
    assert "line 2 (not valid JSON" in caplog.text
    assert "secret" not in caplog.text + str(error.value)


def test_boilerplate_goes_and_paragraphs_stay():
    ad = "Subscribe today."
    rows = [
        {"title": ad, "text": f"{ad} Rain fell.  We left. {ad}\n\nIt was late.\n"},
        {"title": "Snow", "text": f"Snow fell.\n{ad}\n\nWe stayed. {ad} It was warm."},
        {"title": ad, "text": ad},
    ]
    assert cleaned(save(rows), text_key=["title", "text"], drop_boilerplate=2) == [
        {"title": "", "text": "Rain fell.  We left.\n\nIt was late.\n"},
        {"title": "Snow", "text": "Snow fell.\n\nWe stayed. It was warm."},
    ]


def test_a_pipe_is_read_once_and_keeps_its_name(cli):
    rows = [{"text": "Rain.", "n": 1}, {"text": "Rain.", "n": 2}]
    options = ["--input-format", "jsonl", "--drop-duplicates", "--output-dir", "out"]
    cli("clean", "-", *options, input=save(rows).read_bytes())
    assert json.loads(tree("out")["train-00000-of-00001.jsonl"]) == rows[0]
    assert json.loads(tree("out")["dropped.jsonl"])["file"] == "-"


def test_a_warning_is_given_once(cli):
    write(Path("wiki_00"), '<doc id="7" url="w?curid=7" title="A">\nA\nRain fell.\n')
    assert cli("clean", "wiki_00", "--output-dir", "out").stderr.count("ends inside") == 1


def test_a_document_that_no_row_could_hold(monkeypatch):
    monkeypatch.setattr("bert_data.cleaned.rows.MAX_LINE_BYTES", 1000)
    write(Path("raw.txt"), "Short.\n\n" + "Rain fell.\n" * 100)
    with pytest.raises(BertDataError, match=r"raw\.txt, line 3: .*--document-end"):
        cleaned("raw.txt")


def test_the_bytes_are_the_same_for_any_workers(monkeypatch):
    monkeypatch.setattr("bert_data.readers.reading._BYTES_FOR_EACH_HELPER", 1)
    texts = ENGLISH.read_text("utf-8").split("\n\n") * 9
    rows = save({"text": f"Copy {n}. {text}"} for n, text in enumerate(texts))
    write(Path("more.jsonl.gz"), gzip.compress(rows.read_bytes()))
    for workers in 1, 3:
        options = {"format": "parquet", "drop_duplicates": True, "workers": workers}
        bert_data.clean([rows, "more.jsonl.gz"], f"out{workers}", **options)
    assert tree("out1") == tree("out3")


def test_helpers_load_no_numba():
    code = "import sys, bert_data.cleaned.rows; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_it_knows_no_tokens(cli, sample_vocab):
    save([{"text": "Rain fell.", "n": n} for n in range(4)])
    options = ["--output-dir", "out", "--drop-duplicates", "--where", "n > 0"]
    result = cli("clean", "raw.jsonl", *options)
    assert "of its bytes" in result.stderr
    for line in "1 kept, of 3", "1 row, by --where", "2 duplicate":
        assert line in result.stdout
    assert "token" not in result.output + Path("out/clean_manifest.json").read_text()
    assert cli("stats", "out").stdout == result.stdout
    assert json.loads(cli("stats", "out", "--json").stdout)["sources"][0]["documents"] == 1
    assert "is cleaned text" in cli("stats", "out", "--html", "a.html", code=2).stderr
    assert "is cleaned text" in cli("inspect", "out", code=2).stderr

    cli("clean", "raw.jsonl", *options, "--min-document-tokens", 3, code=2)
    with pytest.raises(UsageError, match="unknown option 'min_document_tokens'"):
        bert_data.clean("raw.jsonl", "out", min_document_tokens=3)
    bert_data.encode(ENGLISH, sample_vocab, "store")
    assert "is a token store" in cli("clean", "store", "--output-dir", "b", code=2).stderr


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "a*", "A", "readme.md"])
def test_a_source_needs_a_name_that_a_folder_can_have(name):
    sources = [{"name": each, "inputs": ENGLISH} for each in ("a", name)]
    with pytest.raises(UsageError, match="cannot have a folder of its name"):
        bert_data.clean(None, "out", sources=sources)


def test_in_the_folder_of_a_source_too_only_our_files_are_replaced():
    sources = [{"name": name, "inputs": ENGLISH} for name in "ab"]
    mine = write(Path("out/a/train-00000-of-00001.jsonl"), "Mine.")
    with pytest.raises(BertDataError, match="already exists"):
        bert_data.clean(None, "out", sources=sources, overwrite=True)
    mine.rename("out/a/mine")
    bert_data.clean(None, "out", sources=sources)
    bert_data.clean(ENGLISH, "out", overwrite=True)
    ours = {"README.md", "clean_manifest.json", "train-00000-of-00001.jsonl"}
    assert tree("out").keys() == ours | {"a/mine"} and not Path("out/b").exists()


@pytest.fixture
def load_dataset(monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return lambda *names: datasets.load_dataset(*names, cache_dir=str(tmp_path / "cache"))


@pytest.mark.peers
@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_datasets_opens_the_folder(load_dataset, format):
    options = {"format": format, "eval_fraction": 0.3, "drop_duplicates": True}
    [source] = bert_data.clean(save(DIFFERING * 2), "out", **options)["sources"]
    splits = load_dataset("out")
    assert list(splits) == ["train", "eval"] and len(splits["eval"]) == source["eval_documents"]
    rows = {row["text"]: row for split in splits.values() for row in split}
    assert len(rows) == len(DIFFERING)
    assert rows["Last."] == DIFFERING[-1] | {"meta": {"a": None, "b": ["x"]}}


@pytest.mark.peers
def test_datasets_opens_fields_with_any_name(load_dataset):
    rows = [{"text": "A.", "점수".encode().decode("latin-1"): 1, "a\x85b\u2028😀": 2}]
    bert_data.clean(save(rows), "out")
    assert list(load_dataset("out")["train"]) == rows


@pytest.mark.peers
def test_datasets_opens_fields_of_mixed_types(load_dataset):
    rows = [{"text": "A.", "x": 1, "y": [[1]]}, {"text": "B.", "x": {"a": "b"}, "y": []}]
    bert_data.clean(save(rows), "out")
    assert list(load_dataset("out")["train"]) == rows


@pytest.mark.peers
@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_datasets_opens_each_source(load_dataset, format):
    sources = [{"name": "rows", "inputs": save(DIFFERING)}, {"name": "위키", "inputs": ENGLISH}]
    manifest = bert_data.clean(None, "out", sources=sources, format=format, eval_fraction=0.3)
    for source in manifest["sources"]:
        for names in ["out", source["name"]], [f"out/{source['name']}"]:
            splits = load_dataset(*names)
            assert len(splits["train"]) + len(splits["eval"]) == source["documents"]
    total = sum(source["documents"] for source in manifest["sources"])
    assert sum(map(len, load_dataset("out").values())) == total


@pytest.mark.peers
def test_a_dataset_is_an_input():
    import datasets

    rows = [{"n": n, "text": f"Row {n % 2}."} for n in range(4)]
    table = cleaned(datasets.Dataset.from_list(rows), format="parquet", drop_duplicates=True)
    assert table.to_pylist() == rows[:2]
