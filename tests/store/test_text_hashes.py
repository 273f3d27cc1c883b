"""The hash of a document's text, and the text that is kept or decoded for the filters."""

import sys
import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.store import hash_text
from support import ENGLISH, KOREAN, TRICKY, write

from bert_data import encode
from bert_data.readers import chunks
from bert_data.readers.documents import as_one_line
from bert_data.store.blocks import join_slices
from bert_data.store.text_hashes import hash_texts
from bert_data.store.text_kernels import BUFFER_BYTES, DIGEST, digest_slices

texts = st.text(
    st.sampled_from([*TRICKY, *"ab \n\r\u3000\xa0e\u0301"]) | st.characters(codec="utf-8")
)


def as_slices(encoded):
    bounds = np.cumsum([0, *map(len, encoded)])
    return np.frombuffer(b"".join(encoded), np.uint8), bounds[:-1], bounds[1:]


def hashes_of(*texts):
    return hash_texts(*as_slices([as_one_line(text) for text in texts])).tolist()


@pytest.mark.kernel
@given(st.lists(texts, min_size=1, max_size=4), st.sampled_from([1, 20, 300]))
def test_hashes_equal_twin(texts, copies):
    texts = [text * copies for text in texts]
    assert hashes_of(*texts) == [*map(hash_text, texts)]


@pytest.mark.kernel
def test_every_space_is_known_and_nothing_that_composes_is_overlooked():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    digests, may_compose = np.empty(len(characters), DIGEST), np.empty(len(characters), bool)
    buffer = np.empty(BUFFER_BYTES, np.uint8)
    digest_slices(*as_slices([each.encode() for each in characters]), buffer, digests, may_compose)
    assert (digests["length"] == 0).tolist() == [each.isspace() for each in characters]

    stable = {characters[at] for at in np.flatnonzero(~may_compose)}
    seconds = {each for it in characters for each in unicodedata.normalize("NFD", it)[1:]}
    assert not stable & seconds and not any(map(unicodedata.combining, stable))
    assert all(unicodedata.is_normalized("NFC", it) or it.isspace() for it in stable)


@pytest.mark.kernel
@given(st.binary(max_size=50), st.lists(st.tuples(*[st.integers(0, 50)] * 2), max_size=5))
def test_joining_slices_equals_python(text, pairs):
    pairs = [sorted(min(each, len(text)) for each in pair) for pair in pairs]
    starts, stops = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    joined = join_slices(np.frombuffer(text, np.uint8), starts, stops)
    assert joined.tobytes() == b"".join(text[start:stop] for start, stop in pairs)


def test_the_hash_is_a_promise():
    assert hashes_of("Rain fell. 비가 왔다.") == [1187595788625612338]


def test_spacing_tells_documents_apart_but_never_splits_them():
    one, other = hashes_of("아버지가 방에", "아버지 가방에")
    assert one != other and one >> 32 == other >> 32


@pytest.mark.parametrize("options", [{}, {"nfc": False}, {"verbatim": True}])
def test_a_store_has_the_hash_of_each_whole_document(sample_vocab, tmp_path, monkeypatch, options):
    """Documents span chunks, and some start or end with lines that have no token."""
    lines = (
        ENGLISH.read_text("utf-8") + unicodedata.normalize("NFD", KOREAN.read_text("utf-8"))
    ).split()
    lines = [" ".join(lines[start : start + 9]) for start in range(0, len(lines), 9)]
    cuts = [0, 1, 3, 200, 201, 260, len(lines)]
    documents = ["\n".join(lines[start:stop]) for start, stop in pairwise(cuts)]
    documents[3] = "\x01\n" * 600 + documents[3] + "\n\x02" * 600
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 500)
    text = write(tmp_path / "text", "\n\n".join(documents))
    encode(text, sample_vocab, tmp_path / "store", max_unk_rate=1, **options)
    assert np.load(tmp_path / "store/text_hashes.npy").tolist() == [*map(hash_text, documents)]
