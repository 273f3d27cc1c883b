"""A view of several stores, against the lists of documents that it stands for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_data.engine.job import Job
from bert_data.readers.documents import origins_in
from bert_data.store import view as views
from bert_data.store.copying import copy_view
from bert_data.store.view import Segment, StoreView
from bert_data.store.writing import StoreBlock, write_store
from bert_data.tokenizers.encoded import Block

documents = st.lists(st.lists(st.integers(5, 99), min_size=1, max_size=6), min_size=1, max_size=8)


def store_of(prefix, documents):
    """Each document is one sentence, on the line of its number."""
    ids, count = np.concatenate(documents).astype(np.uint16), len(documents)
    block = Block(ids, np.cumsum([*map(len, documents)]), np.arange(1, count + 1))
    origins = origins_in(0, np.arange(count))
    return write_store(prefix, "uint16", [StoreBlock(block, ids % 2, origins, np.arange(count))])


def starts_with_an_odd_id(part):
    text = part.open()
    return text.ids[text.token_bounds(part.documents)[:-1]] % 2 == 1


def contents_of(view):
    numbers, ids = np.concatenate([np.zeros(0, int), *(it.numbers() for it in view.parts)]), []
    for part in view.parts:
        text = part.open()
        documents = np.split(text.ids, text.token_bounds(part.documents))[1:-1]
        ids += [documents[place].tolist() for place in np.flatnonzero(part.is_chosen())]
    return list(zip(view.origins(numbers).tolist(), ids, strict=True))


@given(corpora=st.lists(documents, min_size=1, max_size=3), tokens=st.integers(1, 20))
def test_a_view_of_several_stores_splits_and_copies(tmp_path_factory, corpora, tokens):
    folder = tmp_path_factory.mktemp("views")
    segments = [
        Segment(store_of(folder / str(number), each), range(len(each)), number, 10 * number)
        for number, each in enumerate(corpora)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "tokens_for_a_task", lambda total: tokens)
        view = StoreView.of_segments(segments)
    expected = [
        ((source, 10 * source, line), ids)
        for source, each in enumerate(corpora)
        for line, ids in enumerate(each)
    ]
    assert contents_of(view) == expected

    job = Job(folder, 1, None)
    for side, parity in zip(view.split(job, "", starts_with_an_odd_id), (1, 0), strict=True):
        chosen = [(origin, ids) for origin, ids in expected if ids[0] % 2 == parity]
        assert contents_of(side) == chosen
        assert side.size == (len(chosen), sum(len(ids) for _, ids in chosen))
        sample, documents = side.sample(10**6)
        assert [*zip(side.origins(documents).tolist(), sample.tolist(), strict=True)] == [
            (origin, id_) for origin, ids in chosen for id_ in ids
        ]
        assert contents_of(StoreView.of_store(copy_view(job, "", side, "uint16"))) == chosen


def test_a_view_of_a_whole_store_is_not_copied(tmp_path):
    store, job = store_of(tmp_path / "store", [[5, 6], [7]]), Job(tmp_path, 1, None)
    every, none = StoreView.of_store(store).split(job, "", starts_with_an_odd_id)
    assert copy_view(job, "", every, "uint16") is store
    assert copy_view(job, "", every, "uint16", separator=3).array("ids").tolist() == [5, 6, 3, 7, 3]
    assert none.whole_store() is None
