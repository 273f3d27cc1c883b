"""The kernel that finds where words start, against its twin."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import tokenizers
from support import SPECIALS

from bert_data.config.settings import TokenizerSettings
from bert_data.tokenizers.wordpiece.casing import with_defaults
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer

VOCABULARY = BertTokenizer([*SPECIALS, "a", "##a", "北", "京", "."], "test").with_settings(
    with_defaults(TokenizerSettings())
)


def word_starts(lines):
    return VOCABULARY.encoder.encode_texts(lines).word_starts(VOCABULARY.starts_word)


@pytest.mark.kernel
@given(st.lists(st.text("a北北京京. ?", max_size=30), max_size=6))
def test_word_starts_equal_twin(lines):
    expected = []
    for line in lines:
        flagged = VOCABULARY.encoder.encode_texts([line]).flagged_ids.tolist()
        expected += tokenizers.word_starts(line, flagged, VOCABULARY.starts_word)
    assert word_starts(lines)[0].tolist() == expected


def test_ideographs_make_words_only_in_a_line_with_spaces():
    starts, unsegmented = word_starts(["北京 aa.", "北京北"])
    assert starts.tolist() == [1, 0, 1, 0, 1, 1, 1, 1]
    assert unsegmented == 2
