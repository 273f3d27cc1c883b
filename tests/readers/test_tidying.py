"""A huge line is tidied in pieces, with the same result as if it were whole."""

import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_data.readers import tidying
from bert_data.readers.documents import as_one_line
from bert_data.store.blocks import find_untidy_lines
from bert_data.store.text_kernels import STABLE_RANGES

texts = st.text("ae   \t\xa0\u2000\u3000\ufeff\u0301\u0323\u1100\u1161😀", max_size=30)


@given(texts, st.integers(1, 8), st.booleans())
def test_pieces_give_what_the_whole_does(text, piece_length, nfc):
    stripped = text.replace("\ufeff", "").strip()
    expected = unicodedata.normalize("NFC", stripped) if nfc else stripped
    paragraphs = [text]
    with patch.object(tidying, "PIECE_LENGTH", piece_length):
        assert tidying.tidy_lines(f"{text}\n".encode(), nfc) == [expected.encode()]
        assert tidying.tidy_paragraph(text.encode(), nfc) == expected
        tidying.compose_in_place(paragraphs)
        verbatim = tidying.compose(as_one_line(f"{text}\r\n{text}"))
    assert paragraphs == [unicodedata.normalize("NFC", text)]
    assert verbatim == as_one_line(unicodedata.normalize("NFC", f"{text}\r\n{text}"))


@given(
    st.lists(st.tuples(texts | st.just("a\x0b"), st.sampled_from(["\n", "\n", "\r\n", "\r", ""]))),
    st.booleans(),
)
def test_a_text_is_tidied_as_its_lines_are(lines, nfc):
    text = "".join(line + end for line, end in lines).encode()
    expected = tidying.tidy_lines(text, nfc)
    assert tidying.tidy_text(text, nfc) == (b"".join(it + b"\n" for it in expected), len(expected))


def outcome(text, *finder):
    try:
        return tidying.tidy_text(text, True, *finder)
    except UnicodeDecodeError as error:
        return error.reason


pieces = st.one_of(
    texts.map(str.encode),
    st.text("한글é漢、か\x85\u2003", max_size=4).map(str.encode),
    st.sampled_from([b"\n", b"\r", b"word " * 20, b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xc0\x80"]),
    st.sampled_from(["한".encode()[:1], "한".encode()[:2], b"\x80", b"\xc3", b"\xff"]),
)


@pytest.mark.kernel
@given(st.lists(pieces, max_size=6))
def test_the_kernel_finds_every_line_that_changes_or_is_invalid(parts):
    text = b"".join(parts) + b"\n"
    assert outcome(text, find_untidy_lines) == outcome(text)


@pytest.mark.kernel
def test_the_kernel_passes_over_common_text():
    text = "Plain.\n\n한국어 문장이다.\n中文，日本語です。\nΕλλάδα\xa0и Việt\n".encode()
    bounds, lines = find_untidy_lines(text * 3)
    assert (len(bounds), lines) == (0, 15)


def test_nfc_leaves_the_stable_characters_alone():
    stable = [chr(code) for first, last in STABLE_RANGES for code in range(first, last + 1)]
    pairs = (unicodedata.decomposition(chr(code)).split() for code in range(0x20000))
    seconds = {chr(int(it[1], 16)) for it in pairs if len(it) == 2 and it[0][0] != "<"}
    assert seconds.isdisjoint(stable)
    assert not any(map(unicodedata.combining, stable))
    assert all(unicodedata.normalize("NFC", char) == char for char in stable)
