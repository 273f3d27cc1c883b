"""The Parquet writer: pyarrow must read what `to_hugging_face`, its twin, makes in NumPy."""

import io

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bert_data.io.files import NewFile
from bert_data.shards.hugging_face import to_hugging_face
from bert_data.shards.layout import Layout
from bert_data.shards.parquet.writer import write_table

pytestmark = pytest.mark.kernel


def random_batch(rows, layout, ids):
    length, cap = layout.max_seq_length, layout.max_predictions_per_seq
    draw = np.random.default_rng(ids)
    batch = {
        name: draw.integers(
            0, ids if name in ("input_ids", "masked_lm_ids") else 2, (rows, width), np.int32
        )
        for name, width in layout.widths().items()
    }
    counts = draw.integers(0, min(cap, length) + 1, rows)
    batch["masked_lm_weights"] = (np.arange(cap) < counts[:, None]).astype(np.float32)
    batch["masked_lm_positions"][:] = 0
    for positions, count in zip(batch["masked_lm_positions"], counts, strict=True):
        positions[:count] = np.sort(draw.choice(length, count, replace=False))
    return batch


@given(st.integers(1, 9), st.integers(2, 300), st.integers(1, 40), st.integers(1, 2**18))
@example(rows=3, length=32768, cap=1, ids=5)  # the longest runs
@example(rows=8, length=16384, cap=16384, ids=2**21)  # more ids than a dictionary takes
def test_pyarrow_reads_the_columns_of_the_twin(rows, length, cap, ids):
    layout, sink = Layout(length, cap), io.BytesIO()
    batch = random_batch(rows, layout, ids)
    write_table(NewFile("", sink), [batch, batch], layout)
    table = pyarrow.parquet.read_table(sink, page_checksum_verification=True)
    expected = to_hugging_face(batch, layout)
    assert table.to_pydict() == {name: values.tolist() * 2 for name, values in expected.items()}
