"""The store's arrays against plain lists, and its kernels against their twins."""

from itertools import accumulate, chain, pairwise
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import store

from bert_data.engine import shared_files
from bert_data.engine.job import Job
from bert_data.native.hashing import hash_slices
from bert_data.readers.documents import origins_in
from bert_data.store import copying, writing
from bert_data.store.statistics import TextNotes
from bert_data.store.writing import StoreBlock, write_store
from bert_data.tokenizers.encoded import Block

# A line is a list of ids, and an empty one ends a document. An odd id starts a word.
corpora = st.lists(st.lists(st.integers(1, 99), max_size=5), max_size=30)


def block_of(lines, first_line):
    sentences = [(number, ids) for number, ids in enumerate(lines, first_line) if ids]
    ids = np.array([*chain(*lines)], np.uint16)
    seen = accumulate(map(bool, lines))
    breaks = [count for count, line in zip(seen, lines, strict=True) if not line]
    ends = [*accumulate(len(ids) for _, ids in sentences)]
    block = Block(ids, np.array(ends, int), np.array(breaks, int))
    numbers = np.array([number for number, _ in sentences], int)
    first_lines = numbers[block.first_sentences()]
    return StoreBlock(block, ids % 2, origins_in(0, first_lines), first_lines)


def documents_of(lines):
    """Each document's first line, and its sentences."""
    documents = {}
    for number, (before, line) in enumerate(pairwise([[], *lines])):
        if line:
            documents.setdefault(max(documents) if before else number, []).append(line)
    return documents


def stored(folder, blocks):
    return write_store(folder / "store", "uint16", blocks).open()


def read_back(text):
    assert text.unpack_word_starts(0, len(text.ids)).tolist() == (text.ids % 2).tolist()
    sentences = [text.ids[start:stop].tolist() for start, stop in pairwise(text.sentence_offsets)]
    documents = (sentences[first:end] for first, end in pairwise(text.document_offsets))
    return dict(zip(text.origins["line"].tolist(), documents, strict=True))


@given(lines=corpora, cuts=st.lists(st.integers(0, 30)))
def test_a_store_holds_its_documents_however_the_blocks_are_cut(tmp_path, lines, cuts):
    bounds = pairwise(sorted([0, *cuts, 30]))
    text = stored(tmp_path, (block_of(lines[first:end], first) for first, end in bounds))
    assert read_back(text) == documents_of(lines)


def read_block(item):
    return [block_of(*item)]


@given(
    lines=corpora,
    cuts=st.lists(st.integers(0, 30)),
    page=st.sampled_from([1, 3, 8, 4096]),
    tokens=st.integers(1, 30),
)
def test_many_tasks_write_the_store_that_one_would(tmp_path_factory, lines, cuts, page, tokens):
    folder = tmp_path_factory.mktemp("parts")
    items = [(lines[first:end], first) for first, end in pairwise(sorted([0, *cuts, 30]))]
    pieces = [(item, block_of(*item).tokens.extent()) for item in items]
    new_store = writing.NewStore(Job(folder, 2, None), "uint16", lines)
    with (
        mock.patch.object(shared_files, "PAGE_BYTES", page),
        mock.patch.object(writing, "tokens_for_a_task", return_value=tokens),
    ):
        written = new_store.write("Storing", read_block, pieces, TextNotes({"word": 1}))
    alone = stored(folder, [block_of(lines, 0)])
    for name, file in written.store.files.items():
        assert file.path.read_bytes() == getattr(alone, name).tobytes()
    assert new_store.recall() == written == (written.store, TextNotes({"word": 1}))


@pytest.mark.parametrize("array", ["ids", "word_starts", "origins"])
def test_any_damage_to_a_store_of_many_parts_is_seen_and_mended(tmp_path, monkeypatch, array):
    monkeypatch.setattr(shared_files, "PAGE_BYTES", 8)
    monkeypatch.setattr(writing, "tokens_for_a_task", lambda in_all: 1)
    items = [([[1, 2, 3], [4, 5, 7, 9, 11] * 3, []], 3 * number) for number in range(3)]
    pieces = [(item, block_of(*item).tokens.extent()) for item in items]
    new_store = writing.NewStore(Job(tmp_path, 1, None), "uint16", "text")
    path = new_store.write("Storing", read_block, pieces).store.files[array].path
    sound = path.read_bytes()
    flipped = (sound[:n] + bytes([sound[n] ^ 255]) + sound[n + 1 :] for n in range(len(sound)))
    for damaged in [*flipped, sound[:-1], sound + b"\0"]:
        path.write_bytes(damaged)
        assert new_store.recall() is None
        new_store.write("Storing", read_block, pieces)
        assert path.read_bytes() == sound


def test_a_part_that_is_not_of_its_stated_extent_is_refused(tmp_path):
    item = [[1, 2, 3]], 0
    pieces = [(item, block_of(*item).tokens.extent()._replace(tokens=2))]
    with pytest.raises(ValueError, match="room"):
        writing.NewStore(Job(tmp_path, 1, None), "uint16", "text").write("", read_block, pieces)


@given(lines=corpora, chosen=st.integers(0, 2**30), window=st.integers(1, 20), ends=st.booleans())
def test_chosen_documents_keep_their_words_and_origins(tmp_path, lines, chosen, window, ends):
    documents = documents_of(lines)
    keep = np.array([chosen >> line & 1 for line in documents], bool)
    text = stored(tmp_path, [block_of(lines, 0)])
    with mock.patch.object(copying, "_TOKENS_AT_ONCE", window):
        choice = copying.Selection.of_documents(text, range(len(keep)), keep)
        choice = choice._replace(separator=101 if ends else None)
        copy = stored(tmp_path, choice.blocks())
    assert choice.extent()[:3] == (len(copy.ids), len(copy.sentence_offsets) - 1, keep.sum())
    assert read_back(copy) == {
        line: [*sentences[:-1], sentences[-1] + [101] * ends]
        for line, sentences in documents.items()
        if chosen >> line & 1
    }


@pytest.mark.kernel
@given(st.lists(st.lists(st.integers(0, 2**16 - 1), max_size=9), min_size=1))
def test_hashes_equal_twin_whatever_the_type(stretches):
    bounds = np.cumsum([0, *map(len, stretches)])
    for kind in np.uint16, np.int32:
        hashes = hash_slices(np.array([*chain(*stretches)], kind), bounds)
        assert hashes.tolist() == [*map(store.hash_tokens, stretches)]
