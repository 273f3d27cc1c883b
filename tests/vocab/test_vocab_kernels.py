"""The counting and training kernels against their twins."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import vocab
from support import lines_of_text

from bert_data.config.settings import TokenizerSettings
from bert_data.tokenizers.wordpiece.casing import basic_tokenizer, with_defaults
from bert_data.vocab import counting, wordpiece
from bert_data.vocab.counting import count_words, merge_counts
from bert_data.vocab.wordpiece import list_substrings
from bert_data.vocab.wordpiece_kernels import find_matches, score_substrings

pytestmark = pytest.mark.kernel

CASED = with_defaults(TokenizerSettings())
LOWER = with_defaults(TokenizerSettings(lower_case=True, protect=("<a>",)))
few_words = st.lists(st.text("abc", min_size=1, max_size=7), min_size=1, max_size=12).map(" ".join)


def counted(documents, settings=CASED):
    return count_words("".join(f"{document}\n\n" for document in documents).encode(), settings)


def by_word(table, column):
    return dict(zip(table.strings(), column.tolist(), strict=True))


@pytest.mark.parametrize("settings", [CASED, LOWER])
@given(
    documents=st.lists(lines_of_text | few_words | st.just("x<a>x"), max_size=6),
    cut=st.integers(0, 6),
)
def test_counts_equal_twin_whether_merged_or_not(settings, documents, cut):
    counts, weights = vocab.count_words(documents, basic_tokenizer(settings))
    forms = Counter(2 * ord(c) + (at > 0) for w in counts.elements() for at, c in enumerate(w))
    halves = [counted(documents[:cut], settings), counted(documents[cut:], settings)]
    for table in counted(documents, settings), merge_counts(halves):
        assert by_word(table, table.counts) == counts
        assert by_word(table, table.weights) == weights
        assert dict(zip(table.forms.tolist(), table.form_counts.tolist(), strict=True)) == forms


def test_counts_have_64_bits():
    table = counted(["a a a b"])
    for _ in range(40):
        table = merge_counts([table, table])
    assert by_word(table, table.counts) == {"a": 3 << 40, "b": 1 << 40}


def test_a_full_table_forgets_its_rarest_words_but_no_character(monkeypatch):
    monkeypatch.setattr(counting, "MAX_CHARACTERS", 8)
    table = counting.bounded(counted(["xyz aaa bbb", "aaa bbb"]))
    assert table.strings() == ["aaa", "bbb"]
    assert {chr(form // 2) for form in table.forms} == set("abxyz")


@given(st.lists(few_words, min_size=1, max_size=3), st.integers(0, 2**32))
def test_appraisal_equals_twin(documents, seed):
    table = counted(documents)
    listing = list_substrings(table, min_weight=0, min_count=1)
    tree, pieces = listing.tree, listing.as_pieces()
    chosen = (tree.length == 1) | (np.random.default_rng(seed).random(len(pieces)) < 0.3)
    match, worth = np.empty_like(tree.parent), np.zeros(len(pieces), np.int64)
    find_matches(tree.parent, chosen, match)
    starts = np.cumsum([0, *(table.lengths() + 1)])
    score_substrings(starts, table.weights, tree, match, np.empty(8, np.int64), worth)

    vocabulary = {piece for piece, is_chosen in zip(pieces, chosen, strict=True) if is_chosen}
    expected = vocab.score_substrings(by_word(table, table.weights), vocabulary)
    assert Counter(dict(zip(pieces, worth.tolist(), strict=True))) == expected


def test_text_without_spaces_lists_few_substrings_and_its_commonest_among_them(monkeypatch):
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice([*"abcd"], 40)) + "thecommonending" for _ in range(200)]
    table = counted(words)
    monkeypatch.setattr(wordpiece, "_ALWAYS_LISTED", 0)
    every, bounded = (list_substrings(table, 0, 1, wanted=it).as_pieces() for it in (None, 40))
    assert len(bounded) < 5_000 < 100_000 < len(every)
    assert {"##thecommonending", "a", "##a"} <= {*bounded} <= {*every}
