"""The parts of BPE against their twins: the patterns, and merging characters."""

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import bpe
from small_tokenizers import by_library, library_ids, our_ids

from bert_data import load_tokenizer
from bert_data.native.jit import kernel
from bert_data.readers.documents import as_one_line
from bert_data.tokenizers.bpe.byte_level import LLAMA3_PATTERN, QWEN2_PATTERN, character_classes
from bert_data.tokenizers.bpe.encoder import BYTE_TOKENS, BpeModel, CharacterBpeEncoder
from bert_data.tokenizers.bpe.pattern_kernels import end_of_gpt2_word, end_of_llama_word
from bert_data.tokenizers.driver.text_kernels import TEXT_PADDING
from bert_data.tokenizers.spacing import NO_PREFIX

pytestmark = pytest.mark.kernel

TWINS = {
    "gpt2": (0, bpe.gpt2_words),
    "digits": (0, bpe.gpt2_words_with_lone_digits),
    "llama3": (3, regex.compile(LLAMA3_PATTERN).findall),
    "qwen2": (1, regex.compile(QWEN2_PATTERN).findall),
}


@kernel
def end_of_word(text, start, end, classes, max_digits):
    if max_digits:
        return end_of_llama_word(text, start, end, classes, max_digits)[0]
    return end_of_gpt2_word(text, start, end, classes)[0]


@pytest.mark.parametrize("name", TWINS)
@given(st.text("   ''sSſtlLreVa한12½.!\n\r\t\xa0", max_size=30))
@settings(max_examples=300)
def test_words_are_those_of_the_pattern(name, text):
    (max_digits, twin), line = TWINS[name], as_one_line(text)
    data = np.frombuffer(line + b"\n" + bytes(TEXT_PADDING), np.uint8)
    classes = character_classes(name == "digits")
    words, start = [], 0
    while start < len(line):
        stop = end_of_word(data, start, len(line), classes, max_digits)
        words.append(line[start:stop])
        start = stop
    assert words == list(map(as_one_line, twin(text)))


@given(
    draws=st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), max_size=25),
    texts=st.lists(st.text("aabb한  ▁x😀\n", max_size=80), max_size=4),
    splits_at_spaces=st.booleans(),
)
@settings(max_examples=150)
def test_merging_characters_equals_twin(draws, texts, splits_at_spaces):
    tokens, merges = [*"ab한▁"], []
    for draw in draws:
        merges.append(tuple(tokens[each % len(tokens)] for each in draw))
        tokens += {"".join(merges[-1])} - set(tokens)
    ids = {token: id_ for id_, token in enumerate(tokens + BYTE_TOKENS)}
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    expected = [
        [ids[token] for token in bpe.tokenize_characters(text, tokens, ranks, splits_at_spaces)]
        for text in texts
    ]
    encoder = CharacterBpeEncoder(BpeModel("test", ids, merges), {}, splits_at_spaces, NO_PREFIX)
    assert encoder.encode_texts(texts * 2).per_line() == expected * 2  # The second time cached.


@pytest.mark.parametrize("name", ["digits", "llama3"])
def test_every_character_has_the_librarys_class(tokenizer_files, name):
    """Its steps and `regex` may each know another version of Unicode."""
    codes = [*range(0x3400), *range(0xA000, 0xAC00), *range(0xF900, 0x20000)]
    parts = [f"the{char}  {char}1{char}'{char}e" for char in map(chr, codes)]
    texts = ["".join(parts[at : at + 100]) for at in range(0, len(parts), 100)]
    path = tokenizer_files[name]
    assert our_ids(load_tokenizer(path), texts) == library_ids(by_library(path), texts)
