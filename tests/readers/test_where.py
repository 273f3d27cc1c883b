"""--where: its expressions, what they match, and sources that they do not fit."""

import csv
import datetime
import json
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import write

from bert_data import BertDataError, encode, prepare
from bert_data.config.conditions import ComparisonError, parse_condition
from bert_data.config.operands import Notation
from bert_data.config.settings import CorpusSettings
from bert_data.errors import UsageError

ROWS = [
    {"text": "One.", "score": 10, "lang": "en"},
    {"text": "Two.", "score": 9, "lang": "ko"},
    {"text": None, "score": 2, "lang": "en"},
    {"text": "Four.", "score": None, "lang": "en"},
    {"text": "Five.", "score": 4, "lang": "de"},
]
NOON = datetime.datetime(2020, 1, 31, 12)


def write_rows(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=2)
    elif path.suffix == ".arrow":
        table = pa.Table.from_pylist(rows)
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write(table)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    else:
        write(
            path, json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows))
        )
    return path


@pytest.mark.parametrize(
    ("text", "matching", "others"),
    [
        ("x > 3", [4, 3.5, "10", " 1e3 ", Decimal("3.1")], [3, "3.0", "", "N/A", None, True]),
        ("x > 3", ["４", "３．５", "١٠"], ["３"]),
        ("x != 3", [4, "4"], [3, 3.0, "3", "n/a", None, float("nan"), "nan"]),
        ("x==0.1", [0.1, "0.10", Decimal("0.1")], [0.1000001]),
        ("x >= 0.7", [0.7, 0.699999988079071], [0.6999999]),
        ("x = 9007199254740993", [2**53 + 1, "9007199254740993"], [2**53, str(2**53)]),
        ("x = '007'", ["007"], ["7", 7]),
        ('x = "7"', ["7", 7], ["7.0"]),
        ("x = true", [True, "True", " TRUE", 1, "1", "Yes"], [False, "false", 0, "n", None]),
        ("x != true", [False, "false"], [True, None]),
        ("x = null", [None, float("nan"), "", " ", "NULL", "#N/A", []], [0, "None", False]),
        ("x != null", [0, "a", False], [None, ""]),
        ("x = New York", ["New York", b"New York"], ["new york"]),
        ("x = 'a, b and c > d'", ["a, b and c > d"], ["a"]),
        ("x = https://example.com/?a=1&b=2", ["https://example.com/?a=1&b=2"], []),
        ("x = 한", ["\u1112\u1161\u11ab"], []),
        ("x in ko, en,3", ["ko", "en", 3.0], ["de", "ko, en", None]),
        ("x IN ['a,b', \"c=d\"]", ["a,b", "c=d"], ["a"]),
        ("x < m", ["a"], ["z", "", None]),
        ("x >= 2020-01-31", ["2020-01-31T08:00", NOON, NOON.date()], ["2019-12-31", "-"]),
        ("x = 2020-01-31 12:00", [NOON, NOON.replace(tzinfo=datetime.UTC)], [NOON.date()]),
        ("x > 500", ["1,200", "1 200", "1\u202f200", "1'200", "1,20,000", "1.200,5"], ["499,99"]),
        ("x = 1200.5", ["$1,200.50", "1.200,50 €", "US$ 1200.5", "1200.5원", "1,2005E3"], []),
        ("x = -5", ["\u22125", "($5.00)", "-$5", "$-5", "5-"], ["+5", "-inf"]),
        ("x >= 40%", ["40%", "45,5 %", 41], ["39.9%", 0.3]),
        ("x > 50", ["5100%"], ["49%"]),
        ("x = 1", [True, "TRUE"], [False]),
        ("x = yes", [True, "yes"], [False]),
        ("x != fr", ["en", "", 7], ["fr", " fr", "fr\xa0", None]),
        ("x > '500'", [1000, 500.5], [60]),
        ("x in '2020-01-31'", [NOON, "2020-01-31"], ["unknown"]),
        (
            "x = 2021-01-15",
            [
                *("01/15/2021", "15.01.2021", "1/15/21 9:30 PM", "2021/1/15", "20210115", 20210115),
                *(
                    "Jan 15, 2021",
                    "15-Jan-21",
                    "January 15th 2021",
                    "2021년 1월 15일",
                    "2021. 1. 15.",
                ),
                *("Fri, 15 Jan 2021 23:00:00 GMT", "Fri Jan 15 20:19:24 +0000 2021"),
                *("2021-01-15T23:59:59-08:00", "2021-01-15 10:00:00 UTC", "2021-1-15"),
            ],
            ["01/16/2021", "01/02/2021", "2021-01-16T00:00"],
        ),
        ("x <= 2020-01-31", [NOON, "2020-01-31 23:59"], ["2020-02-01 00:00"]),
        ("x > 2020-01", ["2020-02", "02/13/2020"], [NOON, "2020-01"]),
        ("x > 2020-01-31T12:00Z", ["2020-01-31 13:00"], ["2020-01-31T20:00+09:00", NOON]),
        ("x >= 10:00", ["9:30 pm", "12:00 PM", NOON.time()], ["9:30", "12:30 AM"]),
        ("x = __import__('os').getpid()", ["__import__('os').getpid()"], []),
    ],
)
def test_condition_with_comparable_values_compares_by_value(text, matching, others):
    condition = parse_condition(text)

    assert condition.field == "x"
    assert [
        value for value in matching + others if condition.evaluate([value], Notation())
    ] == matching


@pytest.mark.parametrize(
    ("text", "values", "is_ambiguous"),
    [
        ("x != 3", ["high", "4²", "1.2K", "1,2,3", "1 2", "--4", "2021-01-15", {}, NOON], False),
        ("x > 2020-01-31", [2021, 1600000000, "soon", "02/30/2021", "1/2/2021 25:00", 1.5], False),
        ("x = true", ["maybe", 2], False),
        ("x < m", [1, NOON], False),
        ("x > 2021-01-15", ["01/02/2021", "20/02/21"], True),
        ("x > 0.5", ["45%"], True),
        ("x > 40%", [0.45], True),
        ("x != null", ["NA"], True),
    ],
)
def test_condition_with_incomparable_value_raises(text, values, is_ambiguous):
    for value in values:
        with pytest.raises(ComparisonError) as error:
            parse_condition(text).evaluate([value], Notation())
        assert error.value.is_ambiguous == is_ambiguous


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("star rating>=4", "star rating"),
        ("price in usd < 4", "price in usd"),
        ("'a>b' = 1", "a>b"),
        ("`made in` in kr,jp", "made in"),
        ("user's age > 1", "user's age"),
    ],
)
def test_a_field_may_have_any_name(text, field):
    assert parse_condition(text).field == field


@pytest.mark.parametrize(
    "text",
    [
        *("", "score", "score >", "> 3", "score => 3", "score <> 3", "score === 3", "a ~ b"),
        *("1 < score < 5", "score > 3 and lang = en", "lang != en or ko", "a=1 && b=2"),
        *("lang != en,ko", "score > 1,000", "lang in en,,ko", "lang in ()", "lang = 'en"),
        *("lang not in en,ko", "ok > true", "n > '1,000'", "price > $5", "day > 01/15/2021"),
    ],
)
def test_a_bad_expression_is_refused_with_a_good_one(text):
    with pytest.raises(UsageError, match=r'^--where .*; .*"\w+ (>=|!=|=) \w+"'):
        CorpusSettings(where=(text,))


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet", "arrow"])
def test_rows_that_do_not_match_are_only_counted(tmp_path, suffix):
    path = write_rows(tmp_path / f"rows.{suffix}", ROWS)

    manifest = prepare(path, tmp_path / "out.txt", where=["score > 3", "lang in ko,en"])

    assert (tmp_path / "out.txt").read_text().split() == ["One.", "Two."]
    assert manifest["statistics"]["selection"]["unmatched_rows"] == 3
    assert not manifest["statistics"]["passed_over"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("where", "kept"), [("meta.tags.name = spam", ["A."]), ("meta.tags.name != spam", ["B.", "C."])]
)
def test_a_path_leads_through_objects_and_lists(tmp_path, read, suffix, where, kept):
    tags = {"A.": ["news", "spam"], "B.": ["news"], "C.": []}
    rows = [{"text": key, "meta": {"tags": [{"name": it} for it in tags[key]]}} for key in tags]
    write_rows(tmp_path / f"rows.{suffix}", rows)

    assert read(f"rows.{suffix}", where=where).replace("|", " ").split() == kept


@pytest.mark.parametrize(
    "article",
    [
        '<doc id="{0}" url="u" title="Q&amp;A {0}">\nQ&amp;A {0}\n\nText {0}.\n</doc>\n',
        '{{"id": "{0}", "url": "u", "title": "Q&A {0}", "text": "Text {0}."}}\n',
    ],
)
def test_articles_are_chosen_by_their_attributes(tmp_path, article):
    path = write(tmp_path / "wiki_00", "".join(map(article.format, (8, 9, 10, 11))))
    where = ["id > 8", "title != Q&A 11"]

    manifest = prepare(path, tmp_path / "out.txt", input_format="wikiextractor", where=where)

    assert (tmp_path / "out.txt").read_text().strip() == "Text 9.\n\nText 10."
    assert manifest["statistics"]["selection"]["unmatched_rows"] == 2
    assert not manifest["statistics"]["passed_over"]


def test_a_broken_row_is_still_an_error(read):
    with pytest.raises(BertDataError, match="line 2"):
        read("rows.jsonl", '{"text": "A.", "n": 1}\n{"text": \n', where="n = 1")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_field_that_no_row_has_is_an_error(tmp_path, read, suffix):
    write_rows(tmp_path / f"rows.{suffix}", ROWS)

    with pytest.raises(BertDataError, match=r"no row has the field 'scor'.*did you mean 'score'"):
        read(f"rows.{suffix}", where=["lang = fr", "scor > 3"])


def test_it_is_an_error_if_nothing_matches(tmp_path, read):
    write_rows(tmp_path / "rows.jsonl", ROWS)

    with pytest.raises(BertDataError, match="no row of 5 matches --where 'score > 10'"):
        read("rows.jsonl", where="score > 10")


def test_the_commands_condition_holds_for_each_source_that_has_none(tmp_path, sample_vocab, caplog):
    rows = {"name": "rows", "inputs": write_rows(tmp_path / "rows.jsonl", ROWS)}
    plain = {"name": "plain", "inputs": write(tmp_path / "plain.txt", "Plain.\n")}

    def run(*sources):
        options = {
            "vocab": sample_vocab,
            "where": "score > 3",
            "max_unk_rate": 1,
            "overwrite": True,
        }
        return encode(sources=sources, output_dir=tmp_path / "store", **options)["statistics"]

    with pytest.raises(UsageError, match=r"source plain: .*plain.txt: .*no fields.*where = \[\]"):
        run(rows, plain)
    assert run(rows, plain | {"where": []})["documents"] == 4
    assert "does not apply" not in caplog.text
    assert run(rows | {"where": "lang = ko"})["documents"] == 1
    assert "--where 'score > 3' does not apply" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "where"),
    [
        ("a.csv", 'text,views\nKept.,"1,200"\nNo.,400\nAlso.,501', "views > 500"),
        ("a.tsv", "text\tviews\nKept.\t1,200\nNo.\t400\nAlso.\t1,200,000", "views > 500"),
        ("a.csv", "text;score\nKept.;4,5\nNo.;2,5\nAlso.;4", "score > 3"),
        ("a.csv", "text;score\nKept.;3.141\nNo.;4.5\nAlso.;1", "score < 4"),
        ("a.csv", "text,d\nKept.,01/15/2021\nNo.,12/31/2019\nAlso.,01/02/2020", "d >= 2020-01-01"),
        ("a.csv", "text, lang\nKept., en\nNo., fr\nAlso., de", "lang != fr"),
        ("a.csv", '"lang", "text"\n"a, b", "Kept."\n"fr", "No."\nde, "Also."', "lang != fr"),
        ("a.csv", 'text, lang\nKept., "en"\nNo., "fr"\nAlso., "de, at"', "lang != fr"),
        ("a.csv", "Text,LANG\nKept.,en\nNo.,fr\nAlso.,de", "lang != fr"),
        ("a.csv", "Text,n\nKept.,1\nNo.,2\nAlso.,3", "Text != No."),
        ("a.csv", "text,ok\nKept.,1\nNo.,0\nAlso.,yes", "ok = true"),
        ("a.csv", "text,score\nKept.,1\nNo.,N/A\nAlso.,2", "score != null"),
    ],
)
def test_where_on_formatted_cells_keeps_matching_records(read, name, content, where):
    assert read(name, content, where=where) == "Kept.||Also.|"


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_where_with_header_in_another_case_reads_every_file(tmp_path, read, suffix):
    (tmp_path / "data").mkdir()
    write_rows(tmp_path / f"data/a.{suffix}", [{"text": "One.", "lang": "en"}])
    write_rows(tmp_path / f"data/b.{suffix}", [{"text": "Two.", "Lang": "en"}])

    assert read("data", where="lang = en") == "One.||Two.|"


def test_where_on_typed_timestamps_includes_the_whole_last_day(tmp_path, read):
    times = pa.array([NOON, NOON + datetime.timedelta(1)], pa.timestamp("ms", "UTC"))
    pq.write_table(pa.table({"text": ["Kept.", "No."], "at": times}), tmp_path / "a.parquet")

    assert read("a.parquet", where="at <= 2020-01-31") == "Kept.|"


@pytest.mark.parametrize(
    ("cells", "where", "value", "option"),
    [
        (["600", "1.200", "4"], "x > 500", "1.200", {"decimal_separator": "comma"}),
        (["600,5", "1.200", "4"], "x > 500", "1.200", {"decimal_separator": "comma"}),
        (["600", "1,200", "4"], "x > 500", "1,200", {"decimal_separator": "point"}),
        (["2/2/2021", "1/2/2021", "1/1/2021"], "x > 2021-01-15", "1/2/2021", {"date_order": "dmy"}),
    ],
)
def test_where_on_ambiguous_value_raises_until_the_option_is_set(read, cells, where, value, option):
    content = "text;x\nKept.;{}\nAlso.;{}\nNo.;{}".format(*cells)
    flag = next(iter(option)).replace("_", "-")

    with pytest.raises(BertDataError, match=rf"a.csv, line 3: .*'{value}'.*ambiguous.*--{flag}"):
        read("a.csv", content, where=where, skip_bad_rows=True)
    assert read("a.csv", where=where, **option) == "Kept.||Also.|"


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("value", "last"), [("1.200", "4,5"), ("high", "4")])
def test_where_error_in_a_later_chunk_names_the_absolute_line(tmp_path, read, workers, value, last):
    padding = [{"text": "Word " * 200, "x": "1"}] * 400
    rows = [*padding, {"text": "A.", "x": value}, *padding, {"text": "B.", "x": last}]
    write_rows(tmp_path / "a.jsonl", rows)

    with pytest.raises(BertDataError, match=re.escape(f"a.jsonl, line 401: the value '{value}'")):
        read("a.jsonl", where="x > 3", workers=workers)


def test_where_on_incomparable_value_is_a_bad_row_unless_another_condition_fails(read, caplog):
    content = "text,score\nKept.,4\nNo.,high\n"

    with pytest.raises(BertDataError, match=r"a.csv, line 3: the value 'high' .*--skip-bad-rows"):
        read("a.csv", content, where="score > 3")
    with pytest.raises(BertDataError, match=r"line 3: the value \(hidden by --redact\)"):
        read("a.csv", where="score > 3", redact="email")
    assert read("a.csv", where=["score > 3", "score != high"]) == "Kept.|"
    assert not caplog.text
    assert read("a.csv", where="score > 3", skip_bad_rows=True) == "Kept.|"
    assert "1 bad row passed over" in caplog.text


def test_where_on_missing_values_warns_with_their_count(read, caplog):
    content = '{"text": "Kept.", "n": 4}\n{"text": "Absent."}\n{"text": "Marked.", "n": "N/A"}'

    assert read("a.jsonl", content, where="n = null") == "Absent.||Marked.|"
    assert read("a.jsonl", where=["n > 3", "n != null"]) == "Kept.|"
    assert not caplog.text
    assert read("a.jsonl", where="n > 3") == "Kept.|"
    assert "dropped 2 rows with no value for 'n'" in caplog.text


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "arrow"])
def test_where_with_field_absent_from_one_file_raises_naming_it(tmp_path, read, suffix):
    (tmp_path / "data").mkdir()
    write_rows(tmp_path / f"data/a.{suffix}", [{"text": "One.", "lang": "en"}])
    write_rows(tmp_path / f"data/b.{suffix}", [{"text": "Two.", "langs": "en"}])

    with pytest.raises(BertDataError, match=rf"b.{suffix}: no row has the field 'lang'.*'langs'"):
        read("data", where="lang = en")


def test_where_on_duplicate_column_raises(read):
    with pytest.raises(BertDataError, match="two columns are called 'n'"):
        read("a.csv", "text,n,n\nOne.,1,2\n", where="n = 1")
