"""Each input format, through `prepare`."""

import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ENGLISH, KOREAN, lines_of_text, shard_bytes, write

from bert_data import BertDataError, UsageError, create_pretraining, prepare
from bert_data.readers import chunks
from bert_data.readers.sentences import split_sentences

WIKI = """<doc id="1" url="https://en.wikipedia.org/wiki?curid=1" title="AT&amp;T">
AT&T

AT&amp;T is large. It has &lt;many&gt; phones.<br>See ?a=1&copy=2 today.

It is old.
</doc>
<doc id="2" url="https://en.wikipedia.org/wiki?curid=2" title="Empty">
Empty


</doc>
<doc id="3" url="https://en.wikipedia.org/wiki?curid=3" title="Sun">
Sun
It shines.
</doc>
"""


@pytest.fixture
def prepared(tmp_path):
    def run(content, **options):
        prepare(write(tmp_path / "raw", content), tmp_path / "out.txt", overwrite=True, **options)
        return (tmp_path / "out.txt").read_bytes().decode()

    return run


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_parquet(rows):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink, row_group_size=2)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "It is late.|We go|home now.||PART 2|All sleep.|"),
        ({"join_lines": True}, "It is late.|We go home now.||PART 2 All sleep.|"),
        ({"document_end": "line"}, "It is late.|We go||home now.||PART 2||All sleep.|"),
        ({"document_end": "file"}, "It is late.|We go|home now.|PART 2|All sleep.|"),
        (
            {"document_pattern": "^PART", "join_lines": True},
            "It is late.|We go home now.||All sleep.|",
        ),
    ],
)
def test_paragraphs(prepared, options, expected):
    text = "\r\nIt is late. We go\r\n  home now.\r\n\r\n\r\nPART 2\r\nAll sleep."
    assert prepared(text, input_format="paragraphs", **options) == expected.replace("|", "\n")


def test_joining_lines_adds_a_space_in_korean_but_not_in_chinese(prepared):
    text = "我们\n走了。\n\n우리는\n갔다.\n"
    assert (
        prepared(text, input_format="paragraphs", join_lines=True) == "我们走了。\n\n우리는 갔다.\n"
    )


def test_wikiextractor(prepared):
    assert prepared(WIKI, input_format="wikiextractor") == (
        "AT&T is large.\nIt has <many> phones.\nSee ?a=1&copy=2 today.\nIt is old.\n\nIt shines.\n"
    )
    odd = '<doc id="1">\nNo title.\n</doc>\n<doc title="A" url="u">\nA\nText.\n</doc>'
    assert prepared(odd, input_format="wikiextractor") == "No title.\n\nText.\n"
    rows = [{"title": "Sun", "text": "Sun\n\nHot &amp; far."}, {"title": "Moon", "text": "Cold."}]
    assert prepared(as_jsonl(rows), input_format="wikiextractor") == "Hot & far.\n\nCold.\n"
    with pytest.raises(BertDataError, match="line 1: text outside a <doc>"):
        prepared("Plain text.", input_format="wikiextractor")


@pytest.mark.parametrize(("name", "save"), [("jsonl", as_jsonl), ("parquet", as_parquet)])
def test_a_row_is_a_document(prepared, name, save):
    rows = [{"body": text} for text in ("It rains. We stay.\r\n\r\nWe read.", "", " ", "밤이다.")]
    options = {"input_format": name, "text_key": "body"}
    assert prepared(save(rows), **options) == "It rains.\nWe stay.\nWe read.\n\n밤이다.\n"
    with pytest.raises(BertDataError, match=r"no 'text'.*--text-key.*body"):
        prepared(save(rows), input_format=name)
    with pytest.raises(BertDataError, match=r"raw, (line|row) 5: 'body' is null"):
        prepared(save([*rows, {"body": None}]), **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "cut of', "not valid JSON"),
        ("[1]", "not a JSON object"),
        ("[" * 100_000, "800 levels"),
        ('{"text": 5}', "of type int"),
        ('{"text": "\\ud800"}', "surrogate"),
    ],
    ids=range(5),
)
def test_a_bad_json_line_is_named(prepared, line, cause):
    with pytest.raises(BertDataError, match=f"raw, line 3: .*{cause}"):
        prepared(f'{{"text": "Fine."}}\n\n{line}\n', input_format="jsonl")


def test_a_cut_off_parquet_file_is_named(prepared):
    with pytest.raises(BertDataError, match="raw: not a valid Parquet file"):
        prepared(as_parquet([{"text": "Fine."}])[:-9], input_format="parquet")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wikiextractor", "<doc>\nText.\n</doc>"),
        ("jsonl", "\ufeff" + as_jsonl([{"text": "Fine."}])),
        ("parquet", as_parquet([{"text": "Fine."}])),
    ],
    ids=range(3),
)
@pytest.mark.parametrize("read_as", [{}, {"input_format": "paragraphs", "join_lines": True}])
def test_another_format_read_as_text_names_the_right_one(prepared, name, content, read_as):
    with pytest.raises(BertDataError, match=f"--input-format {name}"):
        prepared(content, **read_as)
    assert prepared(content, format_check=False, encoding_errors="ignore", **read_as)


@pytest.mark.parametrize(
    "options",
    [
        {"language": "korean"},
        {"language": "kr"},
        {"rows_key": "data"},
        {"skip_bad_rows": True},
        {"verbatim": True},
        {"encoding": "utf-9"},
        {"encoding": "base64"},
        {"text_key": "body"},
        {"join_lines": True},
        {"document_pattern": "("},
        {"document_end": "line", "input_format": "jsonl"},
    ],
)
def test_options_that_make_no_sense_are_usage_errors(prepared, options):
    with pytest.raises(UsageError, match=next(iter(options)).replace("_", "-")):
        prepared("Fine.", **options)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Mr. Holmes paid $3.50 in the U.S. in 1990.", '"Go home. Now," he said.']),
        ("en", ["Seoul (서울) was founded in 1394.", "It grew."]),
        ("en", ["8. Stir well.", "Serve."]),
        ("zh", ["他说：“走吧。”", "我们走了。", "好吗？"]),
        ("ko", ["그는 2022. 1. 6. 서울에 갔다.", "비가 왔다."]),
        ("ko", ['"가자."라고 했다.', '"왜?" 하고 물었다.', '"추워."', "하늘이 흐렸다."]),
    ],
)
def test_sentences(language, sentences):
    assert split_sentences(("" if language == "zh" else " ").join(sentences), language) == sentences


def test_stray_quotation_marks_do_not_swallow_a_korean_document():
    sentences = [x for x in KOREAN.read_text("utf-8").splitlines() if x and '"' not in x][:100]
    sentences[::10] = ["그는 '생각하는 백성'이라는 글을 썼다."] * 10
    sentences[55] = "그는 '반대합니다.'"
    found = split_sentences(" ".join(sentences * 8), "ko")
    assert max(map(len, found)) < 250 and len(found) > 0.95 * 800


@given(
    st.lists(lines_of_text | st.sampled_from([". ", '"', "다. ", "word " * 60])),
    st.sampled_from(["en", "ko", "zh"]),
)
def test_splitting_loses_no_text(parts, language):
    text = "".join(parts)
    assert "".join("".join(split_sentences(text, language)).split()) == "".join(text.split())


@pytest.mark.parametrize("language", ["en", "ko", "zh"])
def test_real_documents_on_one_line_split_into_ordinary_sentences(shared, language):
    documents = shared(f"corpora/{language}.txt").read_bytes().decode().split("\n\n")[:150]
    lengths = [len(s) for d in documents for s in split_sentences(d.replace("\n", " "), language)]
    assert sum(n for n in lengths if n > 600) < 0.005 * sum(lengths)


def test_raw_input_gives_the_same_shards_as_its_prepared_form(
    cli, tmp_path, sample_vocab, monkeypatch
):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 500)
    text = ENGLISH.read_text("utf-8") + "\n" + KOREAN.read_text("utf-8")
    rows = [{"text": each.replace("\n", " ", 7)} for each in text.split("\n\n")]
    raw = write(tmp_path / "raw.jsonl", as_jsonl(rows))
    result = cli("prepare", raw, "--input-format", "jsonl", "--output", tmp_path / "text.gz")
    assert "documents  50" in result.stdout
    assert gzip.decompress((tmp_path / "text.gz").read_bytes()).count(b"\n\n") == 49
    create_pretraining(raw, sample_vocab, tmp_path / "a", input_format="jsonl")
    create_pretraining(tmp_path / "text.gz", sample_vocab, tmp_path / "b")
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")


def test_prepare_replaces_nothing_unasked_and_never_reads_its_output(cli, tmp_path):
    raw, out = write(tmp_path / "raw.txt", "Fine.\n"), tmp_path / "out.txt"
    assert "also an input" in cli("prepare", raw, "--output", raw, "--overwrite", code=2).stderr
    assert "already exists" in cli("prepare", ENGLISH, "--output", raw, code=1).stderr
    for _ in range(2):
        cli("prepare", tmp_path, "--output", out)
    assert raw.read_text() == out.read_text() == "Fine.\n"


def test_later_stages_of_a_config_read_what_prepare_wrote(cli, tmp_path):
    write(tmp_path / "wiki", WIKI * 3)
    config = """
        prepare = { inputs = ["wiki"], output = "text.txt", input_format = "wikiextractor" }
        build_vocab = { output_dir = "vocab", vocab_size = 70 }
        create_pretraining = { output_dir = "out" }
    """
    assert "6 (15 sentences)" in cli("run", write(tmp_path / "config.toml", config)).stdout
    assert cli("run", tmp_path / "config.toml").stderr.count("up to date") == 3


def test_tokenize_takes_formats_too(cli, sample_vocab):
    arguments = ["--vocab", sample_vocab, "--input-format", "jsonl"]
    result = cli("tokenize", *arguments, input='{"text": "It is. It was."}')
    assert result.stdout == "It is .\nIt was .\n\n"


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "documents", "options"),
    [
        ("wikiextractor_en.txt", 12, {"input_format": "wikiextractor"}),
        ("wikiextractor_ko.txt", 264, {"input_format": "wikiextractor", "language": "ko"}),
        ("wikiextractor_ko_tail.txt", 383, {"input_format": "wikiextractor", "language": "ko"}),
        ("wikiextractor_en.jsonl", 30, {"input_format": "jsonl"}),
        ("wikiextractor_zh.jsonl", 112, {"input_format": "jsonl", "language": "zh"}),
        (
            "gutenberg_1661_sherlock_holmes_latin1.txt",
            14,
            {
                "input_format": "paragraphs",
                "encoding": "latin-1",
                "join_lines": True,
                "document_pattern": r"^(ADVENTURE )?[IVX]+\. ",
            },
        ),
    ],
)
def test_real_raw_files(shared, pretrained, tmp_path, name, documents, options):
    vocab = pretrained("google-bert/bert-base-multilingual-cased")
    manifest = create_pretraining(shared(f"corpora/raw/{name}"), vocab, tmp_path, **options)
    assert manifest["statistics"]["documents"] == documents


def test_a_folder_with_raw_and_prepared_text_is_read_once(tmp_path, sample_vocab):
    write(tmp_path / "text" / "raw.txt", ENGLISH.read_bytes())
    prepare(tmp_path / "text", tmp_path / "text" / "prepared.txt")
    for _ in range(2):
        manifest = create_pretraining(tmp_path / "text", sample_vocab, tmp_path / "out")
        assert manifest["statistics"]["documents"] == 30
        (tmp_path / "text" / "raw.txt").unlink(missing_ok=True)
