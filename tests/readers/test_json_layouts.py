"""A `.json` file gives what its rows give as JSON Lines, or says how it is laid out."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_data import BertDataError
from bert_data.readers import chunks

TEXTS = ["Rain fell.", "We left."]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("rows", [2, 200_000])
@pytest.mark.parametrize("order", [["id", "text"], ["text", "id"], ["text"]])
@pytest.mark.parametrize("indexed", [False, True])
def test_columns_are_not_taken_for_one_document(read, indexed, order, rows, indent):
    columns = {"id": list(range(rows)), "text": TEXTS * (rows // 2)}
    table = {name: dict(enumerate(columns[name])) if indexed else columns[name] for name in order}
    with pytest.raises(BertDataError, match=r'a\.json: it is column-oriented.*orient="records"'):
        read("a.json", json.dumps(table, indent=indent), skip_bad_rows=True)


@pytest.mark.peers
@pytest.mark.parametrize("index", [[0, 1], [7, 3], ["a", "b"]])
def test_each_orient_of_pandas_is_read_or_named(read, index):
    import pandas

    frame = pandas.DataFrame({"id": [1.5, None], "text": TEXTS}, index)
    for orient in "records", "index":
        assert read("a.json", frame.to_json(orient=orient)) == "Rain fell.||We left.|"
    for orient, message in {
        "columns": "column-oriented",
        "split": 'orient="split"',
        "values": 'orient="records"',
        "table": "--rows-key, such as data",
    }.items():
        with pytest.raises(BertDataError, match=message):
            read("a.json", frame.to_json(orient=orient))
    assert read("a.json", rows_key="data") == "Rain fell.||We left.|"


def test_one_document_may_still_have_a_list_of_paragraphs(read):
    assert read("a.json", json.dumps({"id": 1, "text": TEXTS})) == "Rain fell.|We left.|"
    assert read("a.json", json.dumps([{"text": TEXTS}])) == "Rain fell.|We left.|"
    assert read("a.json", f"{json.dumps({'text': TEXTS})}\n" * 2).count("||") == 1


@pytest.mark.parametrize(
    "layout",
    ["[{}, {}, {}]", '{{"a": {}, "b": {}, "c": {}}}', "{} {} {}", "{}\n{}\n{}"],
    ids=["array", "object", "one line", "lines"],
)
@pytest.mark.parametrize(
    "odd_row",
    [
        r'{"text": "Half \ud83d here."}',
        r'{"text": "Half \ude00 here."}',
        r'{"text": "Half \ud83d\u0041 here."}',
        r'{"text": "Whole \ud83d\ude00.", "note": "\ud83d"}',
        '{"text": "Odd.", "score": NaN, "low": -Infinity, "id": 123456789012345678901234567890}',
        '{"text": "A raw\ttab."}',
        '{"text": NaN}',
    ],
)
def test_odd_rows_give_what_they_do_in_json_lines(read, layout, odd_row):
    def outcome(name, content, options):
        try:
            return read(name, content, **options)
        except BertDataError as error:
            return str(error).partition(" 1: ")[2]

    rows = [odd_row, '{"text": "Second."}', '{"text": "Third."}']
    for options in {}, {"skip_bad_rows": True}, {"encoding_errors": "ignore"}:
        expected = outcome("a.jsonl", "\n".join(rows), options)
        assert expected.endswith(("Second.||Third.|", "--skip-bad-rows"))
        assert outcome("a.json", layout.format(*rows), options) == expected


@pytest.mark.parametrize("line", ['{"text": "A."}{"text": "B."}', '[{"text":"A."},{"text":"B."}]'])
def test_several_rows_on_a_line_are_not_lost_as_one(read, monkeypatch, line):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 10)
    assert read("a.jsonl", f'{line}\n{{"text": "C."}}', skip_bad_rows=True) == "A.||B.||C.|"


@pytest.mark.parametrize("start", [b'[{"text": "Fine."}, {"text": "', b'{"text": "', b'{"note": "'])
def test_a_huge_string_is_refused_before_its_end(read, start):
    # The file is damaged after 100 MB, which only a reader that goes on so far can find.
    content = gzip.compress(start) + gzip.compress(b"word" * (1 << 18)) * 100 + b"damaged"
    with pytest.raises(BertDataError, match=r"a\.json\.gz, row [12]: longer than the limit of 64"):
        read("a.json.gz", content)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(st.lists(json_values), st.integers(1, 40), st.sampled_from([None, 1]))
def test_a_stream_gives_the_same_values_wherever_it_is_cut(values, size, indent):
    from bert_data.readers.formats.json_parsing import JsonStream

    text = json.dumps(values, indent=indent)
    blocks = [text[at : at + size] for at in range(0, len(text), size)]
    stream = JsonStream(blocks)
    assert [stream.value() for _ in stream.entries()] == values
    stream = JsonStream([*blocks, "7"])
    stream.skip()
    assert stream.value() == 7
