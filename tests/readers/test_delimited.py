"""Quotes, headers and line ends in CSV and TSV: a bad row costs one row, and a good one none."""

import csv
import io
import random

import pytest
from support import ENGLISH, KOREAN

from bert_data import BertDataError


def as_documents(texts):
    return "||".join(texts) + "|"


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,text", "{number},{text}"),
        ("id;text;label", "r{number};{text};good"),
        ("text,stars", "{text},5"),
        ("author|text", "Ann|{text}"),
    ],
)
def test_stray_quotes_that_pair_up_swallow_no_rows(read, caplog, header, row, count):
    texts = ['"Great', *["Fine."] * (count - 2), 'It is 5"', "Last."]
    rows = [row.format(number=number, text=text) for number, text in enumerate(texts)]
    table = "\n".join([header, *rows])
    with pytest.raises(BertDataError, match=f"a.csv, line 2: .* {count} lines, which look like"):
        read("a.csv", table)
    assert read("a.csv", skip_bad_rows=True) == as_documents(texts[1:])
    assert "1 bad row passed over" in caplog.text


def test_neighbouring_rows_with_stray_quotes_are_told_by_their_ids(read):
    table = 'id,text\n1,"Great\n2,It is 5"\n3,Last.'
    assert read("a.csv", table, skip_bad_rows=True) == 'It is 5"||Last.|'


def test_a_field_that_really_holds_rows_can_be_read(read):
    assert read("a.csv", 'id,text\n1,"A\n2,b\n3,c"', format_check=False) == "A|2,b|3,c|"
    assert read("a.csv", 'id,text\n1,"A\n2,""b""\n3,c"') == 'A|2,"b"|3,c|'


@pytest.mark.parametrize("later_row", ["9,Plain.", '9,"Plain."', '9,"\nPlain."'])
def test_a_quote_that_never_closes_costs_one_row(read, caplog, later_row):
    rows = ["id,text", "0,First.", '1,"Open', *(f"{n},Fine." for n in range(5000)), later_row]
    expected = as_documents(["First.", *["Fine."] * 5000, "Plain."])
    assert read("a.csv", "\n".join(rows), skip_bad_rows=True) == expected
    assert "1 bad row passed over, first" in caplog.text and "line 3 (" in caplog.text


@pytest.mark.parametrize("broken", ['1,"One\nTwo, too\n\nThree" more', '1,"One\nTwo'])
def test_a_broken_row_of_several_lines_is_one_bad_row(read, caplog, broken):
    assert read("a.csv", f'id,text\n{broken}\n2,"Kept."\n', skip_bad_rows=True) == "Kept.|"
    assert "1 bad row passed over" in caplog.text


def test_a_short_row_between_stray_quotes_in_a_tsv_hides_no_others(read, caplog):
    table = 'id\ttext\n1\t"Great\n\n2\tFine.\nshort\n3\tIt is 5"\n'
    assert read("a.tsv", table, skip_bad_rows=True) == '"Great||Fine.||It is 5"|'
    assert "1 bad row passed over" in caplog.text


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "columns", ["id text", "text id", "label text", "text label", "id text label", "text"]
)
def test_reviews_of_several_lines_are_read_whole(read, columns, delimiter):
    lines = [
        line for path in (ENGLISH, KOREAN) for line in path.read_text("utf-8").splitlines() if line
    ]
    draw = random.Random(0)
    texts = ["\n".join(draw.sample(lines, draw.randint(2, 4))) for _ in range(300)]
    texts += [
        "Great, really.\nBattery, fine.\nScreen, too.",
        "Bad.\n1,000 dollars lost",
        "Gut\n4,5 Sterne",
        "Roses are red,\nviolets are blue,\nsugar is sweet,",
        "It had 1,200 rooms\nand 3,400 beds\nfor 5,600 guests.",
        "My list:\n1, price\n2, size",
        "좋아요\n배송빠르고,품질좋아요",
    ]
    table = io.StringIO()
    writer = csv.DictWriter(table, columns.split(), extrasaction="ignore", delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"id": n, "text": text, "label": "good"} for n, text in enumerate(texts))
    as_json = "".join(f'{{"text": "{text}"}}\n' for text in map(escaped, texts))
    assert read("a.csv", table.getvalue()) == read("a.jsonl", as_json)


def escaped(text):
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("content\nFirst.\nSecond.\nText\nThird.", "content"),
        ("content\nFirst.\n\nText\nThird.", "content"),
        ("id,body\n1,Rain.\n2,text\n3,Snow.", "body, id"),
        ("label,body\r\r\ngood,Rain.\r\r\nbad,Text\r\r\ngood,Snow.", "body, label"),
        (",body\n0,text\n1,Snow.", "body"),
        ("id;body\n1;Rain, text, snow\n2;Hail.", "body, id"),
        ('id,body\n1,"Rain\nText\nSnow"', "body, id"),
    ],
    ids=range(7),
)
def test_a_cell_is_not_taken_for_the_header(read, table, columns):
    with pytest.raises(BertDataError, match=f"line 1: there is no 'text' among .*{columns}"):
        read("a.csv", table)


@pytest.mark.parametrize(
    "above", ["Reviews\n", "Reviews,\nMay 2026,\n", "Exported by,Ann\n\n", "Source,web\n,\n"]
)
def test_titles_above_the_header(read, above):
    assert read("a.csv", above + "id,text\n1,Rain.\n") == "Rain.|"


def test_names_for_groups_of_columns_above_the_header(read):
    assert read("a.csv", "Review,,Rating\nid,text,stars\n1,Rain.,5") == "Rain.|"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.tsv", ["id\ttext", "1\tOpens early.\r Shuts late.", "2\tLast."]),
        ("a.csv", ["text,id", "Opens early.\r Shuts late.,1", "Last.,2"]),
        ("a.csv", ["text", "Opens early.\r Shuts late.", "Last."]),
        ("a.jsonl", ['{"text": "Opens early.\r Shuts late."}', '{"id": 2,\r"text": "Last."}']),
        ("a.json", ['{"text": "Opens early.\r Shuts late."}', '{"text": "Last."}']),
    ],
)
def test_a_bare_cr_within_a_row_ends_no_row(read, name, lines, end):
    assert read(name, end.join(lines)) == "Opens early.|Shuts late.||Last.|"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,text\r1,"One.\nTwo."\r2,Three.\r'),
        ("a.csv", 'id,text\n1,"One.\nTwo."\n2,Three.\r3,\r'),
        ("a.jsonl", '{"text": "One.\\nTwo."}\r\r{"text": "Three."}\r'),
    ],
)
def test_a_cr_between_rows_still_ends_one(read, name, content):
    assert read(name, content) == "One.|Two.||Three.|"


def test_an_empty_quoted_cell_hides_no_swallowed_rows(read):
    table = 'id,text\n1,"Great\n2,Fine.\n3,""\n4,Good.\n5,It is 5"\n6,Last.\n'
    with pytest.raises(BertDataError, match="line 2: a quote opens a field of 5 lines"):
        read("a.csv", table)


@pytest.mark.parametrize(
    ("first_cell", "text"),
    [
        ("pos", "배송빠름,좋아요\n가격굿,만족\n포장굿,추천\n최고,재구매"),
        ("7", "锌很重要。\nZNT6,ZNT7也是。"),
    ],
)
def test_among_real_fields_of_several_lines_a_few_commas_are_chance(read, first_cell, text):
    start = "key,text\n" + f'{first_cell},"One.\nTwo."\n' * 3
    assert read("a.csv", f'{start}{first_cell},"{text}"\n').endswith(text.replace("\n", "|") + "|")
    swallowed = f"{first_cell},Fine.\n" * 10
    with pytest.raises(BertDataError, match="line 8: a quote opens a field of 12 lines"):
        read("a.csv", f'{start}{first_cell},"Great\n{swallowed}{first_cell},It is 5"\n')


def test_joined_files_may_order_their_columns_differently(read):
    table = "id,text\n1,One.\ntext,id\nTwo.,2\nid,text\n3,Three.\n"
    assert read("a.csv", table) == "One.||Two.||Three.|"
