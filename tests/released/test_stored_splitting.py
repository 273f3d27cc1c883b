"""Stores and cleaned text of release 0.3.0, whose sentences were split by other rules."""

import json
import shutil

import numpy as np
import pytest
from support import ROOT, write

from bert_data import clean, encode, prepare

DOCUMENT_COUNT = 11


@pytest.fixture(autouse=True)
def released_directory(tmp_path, monkeypatch):
    source = ROOT / "tests/released/splitting-0.3.0"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "released"))


@pytest.fixture(params=["wordpiece-store", "byte-bpe-store"])
def old_store(request):
    return request.param


def count_documents(store):
    return len(np.load(f"{store}/text_hashes.npy"))


def read_texts(path):
    with open(path, encoding="utf-8") as file:
        return [json.loads(line)["text"] for line in file]


def test_encode_with_new_splitting_keeps_the_held_out_split(old_store):
    encode("raw.jsonl", old_store, "new")
    old_hashes, new_hashes = (np.load(f"{store}/text_hashes.npy") for store in (old_store, "new"))
    assert (old_hashes >> 32 == new_hashes >> 32).all()
    # Only a new cut without a space, in Japanese or Chinese, changes the lower half.
    assert np.flatnonzero(old_hashes != new_hashes).tolist() == [0, 1, 3, 4, 5]


def test_clean_with_new_splitting_holds_out_the_same_documents():
    clean("raw.jsonl", "new", drop_boilerplate=3, eval_fraction=0.3)
    for name in "train-00000-of-00001.jsonl", "eval-00000-of-00001.jsonl":
        assert read_texts(f"new/{name}") == read_texts(f"cleaned/{name}")


@pytest.mark.parametrize("copy", ["raw.jsonl", "sentences.txt", "new-store"])
@pytest.mark.parametrize("order", [1, -1])
def test_drop_duplicates_with_old_store_drops_resplit_copies(old_store, copy, order):
    prepare("raw.jsonl", "sentences.txt")
    encode("raw.jsonl", old_store, "new-store")
    encode([old_store, copy][::order], old_store, "joined", drop_duplicates=True)
    assert count_documents("joined") == DOCUMENT_COUNT


def test_drop_duplicates_on_joined_store_drops_resplit_copies(old_store):
    encode([old_store, "raw.jsonl"], old_store, "joined")
    encode("joined", old_store, "deduplicated", drop_duplicates=True)
    assert count_documents("joined") == 2 * count_documents("deduplicated") == 2 * DOCUMENT_COUNT


def test_drop_duplicates_with_old_store_keeps_other_words_and_other_order(old_store, tmp_path):
    original = read_texts("raw.jsonl")[6]
    texts = [original.replace("zog sie", "zo gsie"), original.replace("zog sie", "sie zog")]
    path = write(tmp_path / "variants.txt", "\n\n".join(texts))
    encode([old_store, path], old_store, "joined", drop_duplicates=True, max_unk_rate=1)
    assert count_documents("joined") == DOCUMENT_COUNT + 2


def test_prepare_with_old_cleaned_text_keeps_all_text_and_the_stored_sentence_ends(tmp_path):
    prepare("cleaned", tmp_path / "sentences.txt")
    sentences = (tmp_path / "sentences.txt").read_text("utf-8").split("\n")
    expected = "".join(read_texts("cleaned/train-00000-of-00001.jsonl"))
    assert "".join("".join(sentences).split()) == "".join(expected.split())
    # Without `sentence_ends.json`, nothing would end these.
    assert (
        sum(sentence.endswith(" items") for sentence in sentences) == expected.count(" items") > 0
    )


def test_encode_with_old_cleaned_text_stores_every_document():
    encode("cleaned", "wordpiece-store", "store")
    assert count_documents("store") == DOCUMENT_COUNT
