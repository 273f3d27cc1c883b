"""The sentence splitter: the faults of sentencex that are mended, and that nothing stops it."""

from unittest import mock

import pytest
import sentencex
from hypothesis import given, settings
from hypothesis import strategies as st
from support import lines_of_text, write

from bert_data import UsageError, prepare
from bert_data.readers import sentences
from bert_data.readers.sentences import each_sentence, split_sentences

LONG = "The cells, " + "which had been kept in the cold for a day, " * 6
BITS = [
    *"aBI.?!\"'()[]1:;,-…。．３「」«»“”’ \xa0\u2009\u202f\u3000\x85\u2028\u2029\fก한",
    ". ",
    "Mr",
    "8. ",
    "1998 ",
    "W 9 r. ",
    "św. ",
    "— ",
    LONG,
]
texts = st.lists(st.sampled_from(BITS) | lines_of_text, max_size=14).map("".join)
CODES = "en en en en fr de de pl ru ja zh th ko es el hy my ar am hi sw"
languages = st.sampled_from(CODES.split())


@pytest.mark.parametrize(
    ("language", "gap", "expected"),
    [
        ("en", " ", ["He chose plan B\xa0.", "Then he left."]),
        ("fr", " ", ["J\u202f. Dupont est venu\u202f.", "Puis il est parti."]),
        ("en", " ", ["As Moss et al. [2004] showed, it grew.", "It is true.[3]", "So it is."]),
        ("en", " ", ["It grew (Fig. 2) fast.", "E. coli grew."]),
        ("en", " ", [LONG + "grew (Fig. 2) as others (E. coli) do.", "So it is."]),
        (
            "ja",
            "",
            ["値は３．１４です。", "「行こう。」と言った。", "「はい。」", "ところが来ない。"],
        ),
        ("en", "\u2029", ["A heading", "And its text"]),
        ("en", "\f", ["One page", "The next"]),
        ("en", " ", ["Use ASP.NET or os.Exit here.", "See https://x.org/Main.Page?Q=1 now."]),
        ("en", "  ", ["We call fmt.Println first.", "Then we stop."]),
        ("ko", " ", ["희곡 R.U.R에서 나왔다.", "자주.민주.통일을 외쳤다."]),
        ("ko", "", ["비가 온다고 밝혔다.", "이어 우산을 샀어요!", "좋았다."]),
        ("zh", "", ["真的吗?", "彼得.詹森来了。", "好。"]),
        ("el", " ", ["Έζησε τον 5ο αιώνα π.Χ. στην Αθήνα.", "Μετά έφυγε."]),
        ("hi", " ", ["उसने डिग्री प्राप्त की।)", "फिर वह घर गया।"]),
    ],
)
def test_mended_cases(language, gap, expected, capfd):
    assert split_sentences(gap.join(expected), language) == expected
    assert capfd.readouterr().err == ""


def test_thai_is_split_at_spaces_into_sentences_of_ordinary_length():
    text = " ".join(
        ["วันนี้อากาศดีมาก", "เราจึงออกไปเดินเล่นที่สวนสาธารณะ", "ใกล้ ๆ บ้าน", "ราคา 20 บาท"] * 20
    )
    found = split_sentences(text, "th")
    assert " ".join(found) == text and all(25 <= len(each) <= 120 for each in found)
    assert not any(each[0] in "ๆ2" or each[-1] == "0" for each in found)


@settings(max_examples=1500)
@given(texts, languages)
def test_any_text_is_split_without_a_panic_or_a_loss(text, language):
    with mock.patch.object(
        sentences, "_segment", lambda *it: sentencex.segment(*it[::-1]) or [it[0]]
    ):
        found = split_sentences(text, language)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(each and each == each.strip() for each in found)
    assert found == list(each_sentence(text, language))


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*"aB.?!\"'()[]1,", ". ", " ", "Net", LONG]), max_size=14), languages
)
def test_spaced_text_is_cut_only_at_its_spaces(bits, language):
    text = "".join(bits)
    assert " ".join(split_sentences(text, language)).split() == text.split()


def test_a_panic_that_nobody_foresaw_stops_no_run():
    panic = type("PanicException", (BaseException,), {})
    with mock.patch.object(sentencex, "segment", side_effect=panic):
        assert split_sentences("Rain fell. We left.", "en") == ["Rain fell. We left."]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(BITS), min_size=1, max_size=4).map("".join), languages)
def test_the_work_is_linear_in_the_text(unit, language):
    """Each call of sentencex has a bounded text, and all of them a bounded multiple of ours."""
    text = unit * (5000 // len(unit) + 1)
    with (
        mock.patch.object(sentences, "_WINDOW_CHARACTERS", 300),
        mock.patch.object(sentences, "_segment", wraps=sentences._segment) as segment,
    ):
        split_sentences(text, language)
    lengths = [len(call.args[0]) for call in segment.call_args_list]
    assert max(lengths, default=0) <= 300 and sum(lengths) <= 12 * len(text)


@pytest.mark.parametrize(
    ("code", "right"), [("rus", "ru"), ("fra", "fr"), ("fre", "fr"), ("gr", "el")]
)
def test_another_kind_of_language_code_names_the_right_one(tmp_path, code, right):
    text = write(tmp_path / "text", "Fine.")
    with pytest.raises(UsageError, match=f"use {right}$"):
        prepare(text, tmp_path / "out", input_format="paragraphs", language=code)
    for language in right, "ceb", "tl", "pt-BR":
        prepare(text, tmp_path / language, input_format="paragraphs", language=language)


def test_wikiextractors_markers_go(tmp_path):
    body = 'Section::::History.\nBULLET::::- An item\nSee &lt;a href="x%20y"&gt;this&lt;/a&gt; too.'
    raw = write(tmp_path / "raw", f'<doc id="1">\n{body}\n</doc>\n')
    prepare(raw, tmp_path / "out", input_format="wikiextractor")
    assert (tmp_path / "out").read_text() == "History.\nAn item\nSee this too.\n"
