"""The stream's kernels against their twins, and how sources are interleaved."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import sampling as twins
from reference.native import key_of

from bert_data.sampling.stream.interleaving import count_rows, rows_by_source
from bert_data.sampling.stream.kernels import copy_spans, permute


@pytest.mark.kernel
@given(st.integers(1, 70), st.integers(0, 2**64 - 1))
def test_permutations_equal_twin(size, purpose):
    found = np.empty((size, 3), np.int64)
    for value in range(size):
        permute(value, size, np.uint64(purpose), found[value])
    for number, column in enumerate(found.T.tolist()):
        assert column == [twins.permute(it, size, key_of(purpose, number)) for it in range(size)]
        assert sorted(column) == list(range(size))


@pytest.mark.kernel
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 24)), min_size=1), st.booleans())
def test_copying_spans_equals_slicing(spans, with_words):
    ids = np.arange(64, dtype=np.uint16) * 7 % 64
    starts, lengths = np.array(spans).T.copy()
    copied = np.zeros(lengths.sum(), np.uint16)
    flags = np.zeros(len(copied) if with_words else 0, np.uint8)
    bits = np.packbits(ids % 3 == 0, bitorder="little")
    copy_spans(ids, bits, starts, lengths, np.cumsum(lengths) - lengths, copied, flags)
    assert copied.tolist() == [id_ for start, length in spans for id_ in ids[start:][:length]]
    assert flags.tolist() == ((copied % 3 == 0).tolist() if with_words else [])


@given(
    st.lists(st.floats(0.01, 100) | st.just(0.0), min_size=1, max_size=9).filter(any),
    st.sampled_from([0, 10**12]),
)
def test_each_source_has_its_share_of_any_stretch_and_its_rows_in_order(weights, start):
    found = {it: own for it, _, own in rows_by_source(weights, np.arange(start, start + 500))}
    before, after = count_rows(weights, start), count_rows(weights, start + 500)
    for source, weight in enumerate(weights):
        assert list(found.get(source, [])) == list(range(before[source], after[source]))
        expected = 500 * weight / sum(weights)
        assert abs(after[source] - before[source] - expected) <= (4 if weight else 0)
