"""What --redact replaces, and what it leaves alone."""

import json
import random

import pytest
from support import write

from bert_data.config.settings import REDACTION_KINDS, CorpusSettings
from bert_data.errors import UsageError
from bert_data.readers.redaction import redact

MATCHES = {
    "email": [
        "info@example.com",
        "help.desk+news@mail.example.co.kr",
        "café_1@example.org",
        "01012345678@example.com",
        "ivan@пример.рф",
        "иван@mail.ru",
        "nguyễn.văn@example.com",
        "nguye\u0302\u0303n@example.com",
        "अजय@डाटा.भारत",
        "info@예시.한국",
        "info@xn--e1afmkfd.xn--p1ai",
        "ｉｎｆｏ＠ｅｘａｍｐｌｅ．ｃｏｍ",
        "info\u200b@exam\xadple.com",
        "info%40example.com",
        '"john doe"@example.com',
        "o’brien@example.ie",
        "taro.@docomo.ne.jp",
        "root@[192.0.2.1]",
        "john@gmail.con",
        "editor@self.com",
        "test@例子.测试",
    ],
    "url": [
        "https://example.com",
        "HTTP://example.com:8080/a/b?x=1&y=2#top",
        "www.example.co.kr/a",
        "https://example.org/wiki/Set_(mathematics)",
        "ftp://guest@example.org/pub",
        "http://192.0.2.1/index.html",
        "https://example.com/a?ids[]=1&token=SECRET",
        "https://example.com/a?filter[user][id]=1&token=SECRET",
        'https://example.com/a?q={"a":[1]}&token=SECRET',
        "https://example.com/a?q=abc서울:)&token=SECRET",
        "https://example.com/a서울/SECRET",
        "https://example.com/a?q=[[1],[2]]&token=SE서울CRET",
        "https://example.com/😀/SECRET",
        "https://www.예시.한국/SECRET",
        "https://user:p!s$@example.com/SECRET",
        "postgres://user:SECRET@db.example.com:5432/main",
        r"https:\/\/example.com\/SECRET",
        "ｈｔｔｐ：／／ｅｘａｍｐｌｅ．ｃｏｍ／ａ",
    ],
    "ip": [
        "192.0.2.17",
        "10.0.0.1",
        "5.188.210.7",
        "2001:db8::8a2e:370:7334",
        "2001:0db8:0000:0000:0000:ff00:0042:8329",
        "fe80::1",
        "::ffff:192.0.2.1",
        "13.107.21.20",
        "23.20.1.5",
        "192.168.001.010",
        "１９２．０．２．１７",
        "64:ff9b:0:0:0:0:c000:201",
    ],
    "phone": [
        "010-1234-5678",
        "010 1234 5678",
        "010.1234.5678",
        "01012345678",
        "010 - 1234 - 5678",
        "02-123-4567",
        "(031) 123-4567",
        "０９０－１２３４－５６７８",
        "(202) 555-0143",
        "202-555-0143",
        "202.555.0143",
        "1-800-555-0143",
        "+1 (202) 555-0143",
        "+12025550143",
        "+82 10-1234-5678",
        "(+82) 10 1234 5678",
        "+44 (0)20 7946 0958",
        "+33 1 99 00 12 34",
        "020 7946 0958",
        "07700 900123",
        "01 99 00 12 34",
        "138-0013-8000",
        "0755-12345678",
        "15012345678",
        "212 555 0143",
        "+34 612 345 000",
        "+299 32 10 00",
        "+1.2125550143",
        "0044 20 7946 0958",
        "044 668 18 00",
        "0412 345 678",
        "030/1234567",
        "0812345678",
        "8 (495) 123-45-67",
        "(11) 91234-5678",
        "212\u2011555\u20110143",
        "010\xa01234\u202f5678",
        "010\u200b-1234\u200b-5678",
        "090ー1234ー5678",
        "010·1234·5678",
        "010_1234_5678",
        "010. 1234. 5678",
        "82-10-1234-5678",
        "۰۹۱۲ ۳۴۵ ۶۷۸۹",
        "+९१ ९८७६५ ४३२१०",
    ],
    "card": [
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "4012888888881881",
        "3782 822463 10005",
        "6011111111111117",
        "4532015112830366120",
        "4532 0151 1283 0366 120",
        "4222222222222",
        "6759649826438453",
        "6759 6498 2643 8453",
        "675964982648",
        "4111.1111.1111.1111",
        "4111/1111/1111/1111",
        "41111111 11111111",
        "４１１１　１１１１　１１１１　１１１１",
    ],
    "rrn": ["900101-1234567", "040229 - 3234567", "9001011234568", "９００１０１－１２３４５６７"],
}
CASES = [(kind, match) for kind, matches in MATCHES.items() for match in matches]

HARMLESS = [
    "1914-1918, 1939–1945, and 1990 1991 1992 1993",
    "pp. 1234-1256, 100-200-3000",
    "2024-01-15 10:30:45, 01.02.2020, 2022. 1. 6., 01-02-2020 1230, 20240115",
    "the phone 1999-2004, a call 2024-01-15",
    "version 45.0.2.1, v31.2.3.4, 2.6.32.5, 1.2.3.4.5, Chrome/120.0.0.0, 10.0.19041.1",
    "Digest (27.1.6.8), 3.1.2.4 and EC 1.1.1.1, 192.0.2.256",
    "$1,234,567.89, 12 012 345 678 won, +25 000 000 000, 13800000000元, $202.555.0143",
    "ISBN 978-0-306-40615-7, ISBN 0-306-40615-2, 9780306406157, ISBN 030-640-6152, ISSN 0378-5955",
    "doi:10.1016/0022-2836(81)90087-5 and 10.1234/021-555-0143",
    "+37.77492950 -122.4194155, 37.5665° N, +40.689247-074.044502",
    "4111 1111 1111 1112, 0.4111111111111111, 1234 5678 9012 3452",
    "3000 4111 1111 1111 1111 5000 6000",
    "901301-1234567, 030229-3234567, 900101-9234567, 9001011234567, 880104-3014809",
    "01 12 23 34 45",
    "rows[2000::2], std::vector, face::add, 12:30:45, 00:1a:2b:3c:4d:5e",
    "icon@2x.png, left-pad@1.3.0, @mention, a @ b.com, awww.so.cute",
    "1+23456789012, 02134-1234, 0306406152, 0101101001, 3.14159265358979, 1.200.000.000",
    "y = x@self.weight",
    "out = hidden@self.data + q@k.transpose(1, 2)",
    "scores = query@layer.weight",
    "y = x@encoder.projection + hidden@self.head.weight",
    "part 12-212-555-0143-77, 212-555-0143-0144, 0.15012345678, 15012345678.25",
    "0.012 345 678 901, 07 31 12 44 09 18 27 03, 15000000000, 1700000000000",
    "d41d8cd98f15012345678b204e9800998ecf8427, abcdef0a-0212-4345-8123-abcdefabcdef",
    "00:1a:2b:3c:4d:5e:6f:70",
]


@pytest.mark.parametrize(("kind", "match"), CASES)
@pytest.mark.parametrize(
    "around", ["{}", "Try {}.", "({}), or", "연락은{}로", "请用{}联系。", "<b>{}</b>"]
)
def test_a_match_is_replaced_whole_whatever_is_around_it(kind, match, around):
    counts = {}

    assert redact(around.format(match), REDACTION_KINDS, counts) == around.format(f"<{kind}>")
    assert counts == {kind: 1}


@pytest.mark.parametrize("text", HARMLESS)
def test_other_numbers_stay(text):
    assert redact(text, REDACTION_KINDS) == text


@pytest.mark.parametrize(
    ("before", "match", "kind"),
    [
        ("Tel: ", "555-0143", "phone"),
        ("тел. ", "123-45-67", "phone"),
        ("call me at ", "2025550143", "phone"),
        ('"home_phone": "', "2025550143", "phone"),
        ("Móvil: ", "612 345 000", "phone"),
        ("电话是", "62345678", "phone"),
        ("Card no. ", "4111 1111 1111 1112", "card"),
        ("전화번호는 ", "1588-1234", "phone"),
        ("주민등록번호 ", "9001011234567", "rrn"),
        ("the DNS server ", "9.9.9.9", "ip"),
    ],
)
def test_a_doubtful_number_goes_only_after_a_word_that_names_it(before, match, kind):
    assert redact(before + match, REDACTION_KINDS) == f"{before}<{kind}>"
    assert redact(f"{before}\n{match}", REDACTION_KINDS) == f"{before}\n{match}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("010-1234-5678/010-2345-6789,02-123-4567", "<phone>/<phone>,<phone>"),
        ("010-1234-5678 4111 1111 1111 1111 12/29", "<phone> <card> 12/29"),
        ("☎ 02)123-4567", "☎ <phone>"),
        ("+82 10 1234 5678 2명", "<phone> 2명"),
        ("192.0.2.1:8080 and 192.0.2.0/24", "<ip>:8080 and <ip>/24"),
        ("https://example.org/wiki/서울 참고", "<url> 참고"),
        ("17,01023456789,서울", "17,<phone>,서울"),
        ("李四 15012345678", "李四 <phone>"),
        ("John 212 555 0143", "John <phone>"),
        ("Cell-212-555-0143", "Cell-<phone>"),
        ("To order 1-800-555-0143x12", "To order <phone>x12"),
        ("1.010-1234-5678 2.010-2345-6789", "1.<phone> 2.<phone>"),
        ("1-010-1234-5678", "1-<phone>"),
        ("010-1234-5678-010-2345-6789", "<phone>-<phone>"),
        ("02-123-4567-02-234-5678", "<phone>-<phone>"),
        ("212.555.0143.212.555.0144", "<phone>.<phone>"),
        ("01012345678.01023456789", "<phone>.<phone>"),
        ("+82-10-1234-5678-010-2345-6789", "<phone>-<phone>"),
        ("Alice-212-555-0143-212-555-0144-212-555-0145", "Alice-<phone>-<phone>-<phone>"),
        ("900101-1234567-010-1234-5678", "<rrn>-<phone>"),
        ("900101-1234567-910202-2345678", "<rrn>-<rrn>"),
        ("4111-1111-1111-1111-5555-5555-5555-4444", "<card>-<card>"),
        ("212-555-0143-2, 2024-01-15-212-555-0143", "<phone>-2, 2024-01-15-<phone>"),
        ("4111-1111-1111-1111-12-29", "<card>-12-29"),
        ("phone=%2B12125550143", "phone=%2B<phone>"),
        ("x = john@gmail.con", "x = <email>"),
        ("x = jo@gmail.con", "x = <email>"),
        ("send(john@company.cpmm)", "send(<email>)"),
        ("john@gmail.con(home), jo@naver.kt", "<email>(home), <email>"),
        ("write to john@self.org", "write to <email>"),
        ("10:30 01 99 00 12 34", "10:30 <phone>"),
        ("client/13.107.21.20 web_10.0.0.1", "client/<ip> web_<ip>"),
        ("Tel: +34 612 345 000", "Tel: <phone>"),
        ("Tel: 555-0143, 555-0144 or 555-0145", "Tel: <phone>, <phone> or <phone>"),
        ("홍길동_01012345678.jpg", "홍길동_<phone>.jpg"),
        ("+82 10 1234 5678 010-2345-6789", "<phone> <phone>"),
        ("02 123 4567 010-2345-6789", "<phone> <phone>"),
        ("0812345678\u200b0898765432", "<phone>\u200b<phone>"),
        ("My card is 4532015112830366120.", "My card is <card>."),
        ("order 4111 1111 1111 1111", "order <card>"),
        ("Visa-4111-1111-1111-1111", "Visa-<card>"),
        ("4111 1111 1111 1111 123", "<card> 123"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "<card> <card>"),
        ("900101 1234567", "<rrn>"),
        ('{"u":"https://example.com/a","v":"what?a=1"}', '{"u":"<url>","v":"what?a=1"}'),
        ("ID900101-1234567", "ID<rrn>"),
        ("Failed login from 13.107.21.20", "Failed login from <ip>"),
        ("Failed login from 8.8.8.8", "Failed login from <ip>"),
        ("IP203.0.113.5, web-192.168.1.10.443", "IP<ip>, web-<ip>.443"),
        ("메일: 홍길동@example.kr로", "메일: <email>로"),
        ("홍길동77@예시.한국으로", "<email>으로"),
        ("邮箱：张三@例子.中国，谢谢", "邮箱：<email>，谢谢"),
        ("info@example.com입니다.그리고", "<email>입니다.그리고"),
        ("[https://example.com/a](https://example.com/b?c=1)", "[<url>](<url>)"),
        ("well...info@example.com", "well...<email>"),
        ("010-1234-\n5678 info@\nexample.com", "010-1234-\n5678 info@\nexample.com"),
    ],
)
def test_neighbours_are_told_apart(text, expected):
    assert redact(text, REDACTION_KINDS) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://wa.me/+12125550143", "https://wa.me/<phone>"),
        ("https://example.com/?phone=2125550143", "https://example.com/?phone=<phone>"),
        ("https://example.com/?n=4111111111111111", "https://example.com/?n=<card>"),
        ("https://example.com/?to=a%40example.com", "https://example.com/?to=<email>"),
        ("https://example.com/post/15012345678", "https://example.com/post/15012345678"),
    ],
)
def test_redact_without_url_kind_searches_inside_urls(text, expected):
    assert redact(text, ("email", "phone", "card")) == expected


@pytest.mark.parametrize(
    "unit",
    ["1 ", "1", "a@", "a.", "@a.b", "홍", "홍.", "[", "(", "{", "?", "서/", ":", "\u200b1", "a+"],
)
def test_redact_long_repetitive_line_terminates(unit):
    """At quadratic cost, these lines would take hours."""
    text = f"https://example.com/a{unit * 50_000} {unit * 50_000}@example.com 010-1234-5678"

    assert redact(text, REDACTION_KINDS).endswith(" <phone>")


def test_only_the_kinds_that_are_asked_for_go_and_counts_add_up():
    counts = {"phone": 2}
    text = "info@example.com\n\n010-1234-5678 www.example.com 02-123-4567\n"

    assert (
        redact(text, ("phone",), counts) == "info@example.com\n\n<phone> www.example.com <phone>\n"
    )
    assert counts == {"phone": 4}


def test_many_lines_give_what_each_does_and_a_second_time_changes_nothing():
    rng = random.Random(0)
    pieces = [match for _, match in CASES] + [*" \n-.+(),/@:1a가", "Tel ", "ISBN ", "IP "] * 4
    for _ in range(1500):
        text = "".join(rng.choices(pieces, k=8))
        kinds = tuple(rng.sample(REDACTION_KINDS, rng.randint(1, 6)))

        once = redact(text, kinds)

        assert once.split("\n") == [redact(line, kinds) for line in text.split("\n")]
        assert redact(once, kinds) == once


@pytest.mark.parametrize("gap", ["", " ", ".", "+", "-", ":", "/"])
def test_a_long_chain_of_matches_needs_no_second_time(gap):
    for _, match in CASES:
        once = redact(gap.join([match] * 20), REDACTION_KINDS)

        assert redact(once, REDACTION_KINDS) == once


@pytest.mark.parametrize("name", ["en", "ko"])
def test_few_lines_of_an_encyclopedia_change(shared, name):
    with shared(f"corpora/{name}.txt").open() as file:
        text = file.read(3_000_000)
    kinds = tuple(kind for kind in REDACTION_KINDS if kind != "url")

    pairs = list(zip(text.split("\n"), redact(text, kinds).split("\n"), strict=True))

    assert sum(before != after for before, after in pairs) < len(pairs) / 1000


ADDRESS = "john@example.com"


@pytest.mark.parametrize(
    ("file_name", "content", "options"),
    [
        ("a.csv", f"{ADDRESS},1\nb,2\n", []),
        ("a.csv", f"A cell that is truncated at {ADDRESS},1\nb,2\n", []),
        ("a.csv", f"text,score\nHi.,{ADDRESS}\n", ["--where", "score > 3"]),
        ("a.json", json.dumps({ADDRESS: [{"text": "Hi."}], "count": 1}), []),
        ("a.jsonl", json.dumps({ADDRESS: "Hi."}), []),
        ("a.jsonl", json.dumps({ADDRESS: 1, "text": "Hi."}), ["--where", "lang = en"]),
        (
            "a.jsonl",
            json.dumps({ADDRESS: "A longer text.", "text": "Hi."}),
            ["--text-key", "text", "--text-key", "title"],
        ),
    ],
)
def test_error_quotes_no_personal_data(cli, tmp_path, file_name, content, options):
    write(tmp_path / file_name, content)
    arguments = ["clean", tmp_path / file_name, "--output-dir", tmp_path / "out", *options]

    assert "john@" in cli(*arguments, code=1).output
    assert "john" not in cli(*arguments, "--redact", "email", code=1).output


@pytest.mark.parametrize("content", [f'{{"text": {ADDRESS}}}', json.dumps({ADDRESS: "Hi."})])
def test_error_in_excluded_file_quotes_no_personal_data(cli, tmp_path, content):
    write(tmp_path / "a.txt", "Hi.")
    write(tmp_path / "test.jsonl", content)
    arguments = ["clean", tmp_path / "a.txt", "--output-dir", tmp_path / "out"]
    arguments += ["--exclude", tmp_path / "test.jsonl"]

    assert "john" not in cli(*arguments, "--redact", "email", code=1).output


def test_kinds_are_checked_and_put_in_one_order():
    assert CorpusSettings(redact=("rrn", "email", "phone")).redact == ("email", "phone", "rrn")
    with pytest.raises(UsageError, match=r"not 'email,phone'.*--redact email --redact phone"):
        CorpusSettings(redact=("email,phone",))
