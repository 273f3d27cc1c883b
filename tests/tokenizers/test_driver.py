"""The kernels that the families share, against their twins."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import tokenizers
from small_tokenizers import hard_texts, precompiled
from tokenizers import Tokenizer, models, normalizers

from bert_data.native.jit import kernel
from bert_data.readers.documents import as_one_line
from bert_data.tokenizers.driver.kernels import CUTS_PADDING, find_cuts
from bert_data.tokenizers.driver.normalizer import Normalizer, Stripper
from bert_data.tokenizers.driver.text_kernels import TEXT_PADDING
from bert_data.tokenizers.driver.trie_kernels import (
    MAX_VALUE,
    NO_NODE,
    NO_VALUE,
    build_trie,
    child,
    value_at,
)
from bert_data.tokenizers.files.tokenizer_file import TokenizerFile
from bert_data.tokenizers.spacing import with_prefix_spaces

pytestmark = pytest.mark.kernel

NORMALIZERS = {
    "NFC": lambda: normalizers.NFC(),
    "NFKC": lambda: normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()]),
    "NFD": lambda: normalizers.Sequence([normalizers.Replace("aa", "b"), normalizers.NFD()]),
    "XLM-R's": precompiled,
    "ALBERT's": lambda: normalizers.Sequence(
        [
            normalizers.Replace("''", '"'),
            normalizers.NFKD(),
            normalizers.StripAccents(),
            normalizers.Lowercase(),
            precompiled(),
        ]
    ),
}


@given(st.lists(st.text("ab  \t한", max_size=150), max_size=5))
def test_cuts_equal_twin(lines):
    text = "".join(f"{line}\n" for line in lines).encode()
    cuts = np.empty(len(text) + CUTS_PADDING, np.int32)
    padded = np.frombuffer(text + bytes(TEXT_PADDING), np.uint8).copy()
    count, longest = find_cuts(padded, len(text), cuts)
    assert cuts[: count + 1].tolist() == tokenizers.cuts(text)
    assert longest == max(map(len, text.split(b"\n")))


@given(st.lists(st.text("a <한", max_size=80), max_size=6), st.sets(st.integers(0, 5)))
def test_prefix_spaces_equal_twin(lines, but):
    but = [number for number in but if number < len(lines)]
    text = "".join(f"{line}\n" for line in lines).encode()
    assert with_prefix_spaces(text, (b" ", b"<a"), but).decode().split("\n")[:-1] == [
        line if not line or line.startswith((" ", "<a")) or number in but else f" {line}"
        for number, line in enumerate(lines)
    ]


@kernel
def walk(trie, root, symbols):
    node = root
    for symbol in symbols:
        node = child(trie, node, symbol)
        if node == NO_NODE:
            return NO_VALUE
    return value_at(trie, node)


keys = st.tuples(
    st.sampled_from([1, 2]),
    st.lists(st.sampled_from([0, 1, 2, 97, 0x110005]), min_size=1, max_size=5).map(tuple),
)


@given(
    st.lists(st.tuples(keys, st.integers(0, MAX_VALUE)), max_size=60), st.lists(keys, max_size=9)
)
def test_a_trie_equals_a_dict(entries, others):
    trie = build_trie(
        symbols=np.array([symbol for (_, key), _ in entries for symbol in key]),
        lengths=np.array([len(key) for (_, key), _ in entries]),
        roots=np.array([root for (root, _), _ in entries]),
        values=np.array([value for _, value in entries]),
    )
    expected = dict(entries)
    for root, key in [*expected, *others]:
        assert walk(trie, root, np.array(key)) == expected.get((root, key), NO_VALUE)


@pytest.fixture(scope="module", params=NORMALIZERS)
def check_normal_forms(request):
    tokenizer = Tokenizer(models.WordLevel({"a": 0}, "a"))
    tokenizer.normalizer = NORMALIZERS[request.param]()
    steps = TokenizerFile(tokenizer.to_str().encode(), "test").steps("normalizer")

    ours = Normalizer("test", steps)

    def check(texts):
        lines = b"".join(as_one_line(text) + b"\n" for text in texts)
        normal, stops = ours.normalize(lines)
        assert normal.split(b"\n")[:-1] == [
            as_one_line(tokenizer.normalizer.normalize_str(text)) for text in texts
        ]
        assert stops.tolist() == [at for at, byte in enumerate(lines) if byte == 0x0A]

    return check


def test_the_normalizer_equals_the_librarys(check_normal_forms):
    settings(max_examples=200)(
        given(st.lists(hard_texts, max_size=3))(lambda texts: check_normal_forms(texts))
    )()


@given(st.lists(st.text("a한 \t\n\xa0\u3000\x1c", max_size=6)), st.booleans(), st.booleans())
def test_stripping_equals_the_librarys(texts, left, right):
    ours = Stripper({"strip_left": left, "strip_right": right})
    stripped, _ = ours.normalize(b"".join(as_one_line(text) + b"\n" for text in texts))
    theirs = map(normalizers.Strip(left, right).normalize_str, texts)
    assert stripped.split(b"\n")[:-1] == list(map(as_one_line, theirs))


def test_so_does_the_normalizer_for_every_character_beside_others(check_normal_forms):
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xF900]
    check_normal_forms([f"{char} Ａ{char}e{char}\xa0{char}ᄀ{char}" for char in characters])
