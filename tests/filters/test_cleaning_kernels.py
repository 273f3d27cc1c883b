"""The kernels that find words and compare documents, against their twins."""

import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import filters
from support import TRICKY

from bert_data.filters import exclude, kernels
from bert_data.filters.holding_out import places_among
from bert_data.filters.junk import repeats
from bert_data.filters.kernels import WORD
from bert_data.filters.near_duplicates import MULTIPLIERS, OFFSETS, jaccard_of_pairs
from bert_data.filters.words import TextBatch, new_bloom_filter

pytestmark = pytest.mark.kernel

any_text = st.lists(
    st.sampled_from([*TRICKY, "Alphabetical", "`@[{z ", *"ab 12-.+#|\n北京がกิ한👍"])
    | st.characters(codec="utf-8"),
    max_size=60,
).map("".join)
# Few words, so that n-grams recur.
repetitive = st.lists(st.sampled_from(["ab ", "cd ", "北", "京", "ก"]), max_size=30).map("".join)


def several(texts):
    return st.lists(texts, min_size=1, max_size=4)


def words_in(texts):
    return TextBatch.from_texts([text.encode() for text in texts]).words


def by_text(values, words):
    return [part.tolist() for part in np.split(values, words.ends[:-1])]


def twin_ngrams(texts, count):
    return [filters.hash_ngrams(filters.find_words(text), count * WORD) for text in texts]


def ngram_set(ngrams, also_in_filter=()):
    ordered, bits = np.array(sorted(ngrams), np.uint64), new_bloom_filter(len(ngrams))
    kernels.add_to_bloom_filter(bits, np.array([*ngrams, *also_in_filter], np.uint64))
    return bits, ordered


@given(several(any_text))
def test_words_equal_twin(texts):
    words = words_in(texts)
    expected = [filters.find_words(text) for text in texts]
    assert by_text(np.stack(words[:-1], axis=1), words) == [
        [[word.hash, *word[1:]] for word in each] for each in expected
    ]
    assert words.counts.tolist() == [filters.length_of(each) / WORD for each in expected]


@given(several(any_text | st.text("한글ㅋㅠ\u1100\u1161\u11a8 a1.", max_size=20)))
def test_respaced_words_any_text_equal_reference(texts):
    words = TextBatch.from_texts([text.encode() for text in texts]).respaced_words
    expected = [filters.find_words(text, filters.get_respaced_kind) for text in texts]
    assert by_text(np.stack(words[:-1], axis=1), words) == [
        [[word.hash, *word[1:]] for word in text_words] for text_words in expected
    ]


@given(st.binary(max_size=40), st.integers(0, 40))
def test_text_that_is_invalid_or_cut_stays_within_its_slices(text, cut):
    words = TextBatch.from_texts([text[:cut], text[cut:]]).words
    assert by_text(words.hashes, words) == [
        TextBatch.from_texts([each]).words.hashes.tolist() for each in (text[:cut], text[cut:])
    ]


def test_composition_changes_no_word():
    characters = map(chr, range(sys.maxunicode + 1))
    composed = [each for each in characters if unicodedata.normalize("NFD", each) != each]
    texts = [f"a {each}b 1{each} c" for each in composed]
    one, other = (
        words_in(unicodedata.normalize(it, text) for text in texts) for it in ("NFC", "NFD")
    )
    ours, theirs = by_text(one.hashes, one), by_text(other.hashes, other)
    assert [each for each, a, b in zip(composed, ours, theirs, strict=True) if a != b] == []


@given(several(repetitive), st.integers(1, 5), st.integers(1, 40))
def test_ngrams_and_their_repeats_equal_twins(texts, count, window):
    words, expected = words_in(texts), twin_ngrams(texts, count)
    assert by_text(words.ngrams(count), words) == expected
    found = repeats(words.ngrams(count), words.ends, window)
    assert by_text(found, words) == [filters.repeats(each, window) for each in expected]


@given(several(repetitive), several(repetitive))
def test_looking_up_equals_a_search(wanted, texts):
    ordered = sorted({ngram for each in twin_ngrams(wanted, 2) for ngram in each} - {0})
    ngrams = words_in(texts).ngrams(2)
    assert places_among(ngram_set(ordered), ngrams).tolist() == [
        ordered.index(each) if each in ordered else kernels.NOT_FOUND for each in ngrams.tolist()
    ]


@given(several(repetitive), several(repetitive), st.integers(3, 9))
def test_passages_equal_twin(items, texts, count):
    least, texts = min(6, count), [*texts, *items, f"cd {items[0]} cd"]
    passages = {ngram for each in twin_ngrams(items, count) for ngram in each} - {0}
    openings = [ngram for each in twin_ngrams(items, least) for ngram in each]
    words = words_in(texts)
    found = exclude.starts_of_passages(ngram_set(passages, openings), count, words)
    assert by_text(found, words) == [
        filters.passage_starts(filters.find_words(text), passages, least * WORD, count * WORD)
        for text in texts
    ]


@given(several(repetitive))
def test_signatures_equal_twin(texts):
    words, signatures = words_in(texts), np.full((len(texts), len(OFFSETS)), 2**32 - 1, np.uint32)
    kernels.lower_signatures(words.ngrams(2), words.ends, MULTIPLIERS, OFFSETS, signatures)
    assert signatures.tolist() == [
        filters.signature(each, MULTIPLIERS.tolist(), OFFSETS.tolist())
        for each in twin_ngrams(texts, 2)
    ]


@given(several(st.tuples(repetitive, repetitive)))
def test_jaccard_equals_twin(pairs):
    found = jaccard_of_pairs(words_in([text for pair in pairs for text in pair]))
    assert found.tolist() == [filters.jaccard(*twin_ngrams(pair, 5)) for pair in pairs]
