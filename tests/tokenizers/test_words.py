"""What a word is, in each family of tokenizer; and the kernel against its twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from multilingual import byte_level_vocabulary
from reference import tokenizers
from support import SPECIALS

from bert_data.config.settings import TokenizerSettings
from bert_data.tokenizers.wordpiece.casing import with_defaults
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer
from bert_data.tokenizers.words import WordFinder

LETTERS = "abのでกา한국"
WORDPIECE = BertTokenizer(
    [*SPECIALS, *LETTERS, *(f"##{letter}" for letter in LETTERS), *"北京大学.。("], "test"
).with_settings(with_defaults(TokenizerSettings()))


@pytest.fixture(scope="module")
def vocabularies(tmp_path_factory):
    # The last two merges each join the end of one character to the start of the next.
    merges = [b" a", b"ab", "北".encode()[:2], "京".encode()[1:], "北京".encode()[2:4], b"\xb0\xe3"]
    return {
        "wordpiece": WORDPIECE,
        "bytes": byte_level_vocabulary(tmp_path_factory.mktemp("bytes"), []),
        "merged": byte_level_vocabulary(tmp_path_factory.mktemp("merged"), merges),
    }


def words_in(text, vocabulary):
    lines = vocabulary.encoder.encode_texts([text])
    ids = lines.ids("int32")
    known, _ = lines.word_starts(vocabulary.starts_word)
    starts = WordFinder(vocabulary).in_text(ids, np.array([0, len(ids)]), known)
    words = np.split(ids, np.flatnonzero(starts[1:]) + 1)
    return "|".join(vocabulary.join_tokens(word).replace(" ", "") for word in words)


@pytest.mark.parametrize("family", ["wordpiece", "bytes"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("abab (ab. 한국 국한.", "abab|(|ab|.|한국|국한|."),
        ("北京大学。北京", "北|京|大|学|。|北|京"),
        ("北京ののでab大学", "北|京|の|の|で|ab|大|学"),
        ("กากา", "ก|า|ก|า"),
        ("กา" * 15 + " กา", "|".join("กา" * 16)),
        ("กา" * 7 + " " + "กา" * 5, "|".join("กา" * 12)),
        ("北京大学北 ab", "北|京|大|学|北|ab"),
        ("北京 大学 。 北京 大学", "北京|大学|。|北京|大学"),
        ("北京 ので のの 大学 。", "北京|ので|のの|大学|。"),
        ("กากา กา ากา", "กากา|กา|ากา"),
    ],
)
def test_every_family_has_the_same_words(vocabularies, family, text, words):
    assert words_in(text, vocabularies[family]) == words


def test_tokens_that_share_a_character_are_one_word(vocabularies):
    text = "大北京大"
    merged = vocabularies["merged"]
    merged_pieces = merged.encoder.encode_texts([text]).per_line()[0]
    assert "北京".encode()[2:4] in [merged.token_bytes[id_] for id_ in merged_pieces]
    assert words_in(text, merged) == "大|北京|大"


def test_a_space_between_two_sentences_does_not_make_them_words(vocabularies):
    assert words_in("北京。 大学。", vocabularies["bytes"]) == "北|京|。|大|学|。"


def test_each_packed_sequence_is_segmented_or_not_by_itself(vocabularies):
    vocabulary = vocabularies["bytes"]
    cls, sep = vocabulary.special_ids.cls, vocabulary.special_ids.sep
    first, second = vocabulary.encoder.encode_texts(["北京 大学", "北京"]).per_line()
    ids = np.array([[cls, *first, sep, cls, *second, sep, 1]], np.int32)
    [starts] = WordFinder(vocabulary).in_rows(ids, np.array([ids.size - 1]))
    assert np.diff(np.flatnonzero(starts)).tolist() == [1, 6, 7, 1, 1, 3, 3]


@pytest.mark.kernel
@pytest.mark.parametrize("family", ["wordpiece", "merged"])
@given(
    texts=st.lists(
        st.text(LETTERS + "北京大学北京.。(’😀  \n", max_size=30), min_size=1, max_size=4
    ),
    cut=st.integers(0, 3),
)
def test_word_starts_equal_twin(vocabularies, family, texts, cut):
    vocabulary = vocabularies[family]
    finder = WordFinder(vocabulary)
    lines = vocabulary.encoder.encode_texts(texts).per_line()
    # As in a trimmed pair, a sequence may start or end in the middle of a character.
    row = [id_ for ids in lines for id_ in [*ids[cut : len(ids) - cut], vocabulary.special_ids.sep]]
    [found] = finder.in_rows(np.array([[*row, 0, 0]], np.int32), np.array([len(row)]))
    assert found.tolist() == [
        *tokenizers.find_words(row, vocabulary, finder.tables.characters),
        0,
        0,
    ]
