"""The checksum that matches documents across changes in sentence splitting."""

from types import SimpleNamespace

import numpy as np
import pytest

from bert_data.filters.resplit_keys import ResplitKeys

WIDE_STOP = "。".encode()
PIECES = [*map(str.encode, ["雨", "。", "。2", "2", " 2", "a", " a", "b", " b"])]
PIECES += WIDE_STOP[:1], WIDE_STOP[1:]


def compute_checksums(*documents):
    """The checksum of each list of pieces, after another document's token."""
    keys = ResplitKeys.from_tokenizer(SimpleNamespace(token_bytes=PIECES))
    pieces = [piece for document in [["a"], *documents] for piece in document]
    ids = [PIECES.index(piece.encode() if isinstance(piece, str) else piece) for piece in pieces]
    bounds = np.cumsum([1, *map(len, documents)])
    return keys.compute_checksums(np.array(ids, np.uint16), bounds).tolist()


@pytest.fixture(autouse=True, params=[1, 2, 1000])
def window_size(request, monkeypatch):
    monkeypatch.setattr("bert_data.arrays._WINDOW", request.param)


def test_checksum_with_other_token_boundaries_or_space_after_stop_is_equal():
    checksums = compute_checksums(
        ["雨", "。2", " a"],
        ["雨", "。", "2", " a"],
        ["雨", "。", " 2", " a"],
        ["雨", WIDE_STOP[:1], WIDE_STOP[1:], "2", " a"],
    )
    assert len(set(checksums)) == 1


def test_checksum_with_other_neighbouring_document_is_equal():
    first, _, _, second = compute_checksums([" a", "b"], ["。"], [], [" a", "b"])
    assert first == second


def test_checksum_with_other_spaces_between_words_differs():
    checksums = compute_checksums(["a", " b", "a"], ["a", "b", " a"], ["a", "b", "a"], ["a", "b"])
    assert len(set(checksums)) == 4
