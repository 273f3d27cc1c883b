"""The TFRecord writer and reader against their twins, and the twins against TensorFlow."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import tfrecord
from support import ROOT, SPECIALS, write

from bert_data.config.settings import MaskSettings
from bert_data.sampling.batch import Frame, InstanceBuilder, concatenate
from bert_data.sampling.masking.masker import Masker
from bert_data.sampling.rows import ROW
from bert_data.shards.layout import Layout
from bert_data.shards.tfrecord import writer
from bert_data.shards.tfrecord.reader import TFRecordShard
from bert_data.shards.tfrecord.writer_kernels import LONGEST_NAME
from bert_data.store.gathering import TokenArrays
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer

edges = st.sampled_from([0, 1, 127, 128, 16383, 16384, 2**21 - 1])


@st.composite
def layouts_and_examples(draw, integers):
    layout = Layout(draw(st.integers(1, 140)), draw(st.integers(1, 40)))

    def values(name, width):
        kind = st.floats(width=32, allow_nan=False) if "weights" in name else integers
        return st.lists(kind, min_size=1, max_size=4).map(lambda some: (some * width)[:width])

    example = st.fixed_dictionaries({n: values(n, w) for n, w in layout.widths().items()})
    examples = draw(st.lists(example, min_size=1, max_size=5))
    return layout, [{name: each[name] for name in layout.widths()} for each in examples]


def to_message(tf, example):
    def feature(values):
        if isinstance(values[0], float):
            return tf.train.Feature(float_list=tf.train.FloatList(value=values))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    features = {name: feature(values) for name, values in example.items()}
    return tf.train.Example(features=tf.train.Features(feature=features))


def builder_for(instances, length, cap=1):
    """A builder of masked instances, each of two spans of these ids."""
    sizes = np.array([len(ids) for ids in instances])
    rows = np.zeros(len(instances), ROW)
    rows["key"] = rows["label"] = np.arange(len(rows))
    rows["lengths"] = np.stack([sizes - sizes // 2, sizes // 2], axis=1)
    rows["starts"] = (np.cumsum(sizes) - sizes)[:, None] + rows["lengths"][:, :1] * [0, 1]
    source = TokenArrays(np.concatenate(instances).astype(np.int32), None)
    masks = Masker(MaskSettings(), BertTokenizer([*SPECIALS, "a"], "test"), 0).tables(length, False)
    frame = Frame(length, Template([2], [3], [3], pad=0, has_types=True))
    return InstanceBuilder(frame, source, rows, masks=masks, cap=cap)


def serialized(builder, names):
    return b"".join(data.tobytes() for data, _ in writer.serialize(builder, names))


@pytest.mark.kernel
@given(
    instances=st.lists(
        st.lists(edges | st.integers(0, 2**21 - 1), min_size=1, max_size=140),
        min_size=1,
        max_size=7,
    ),
    spare=st.integers(3, 40),
    cap=st.integers(1, 40),
    at_once=st.integers(1, 1000),
)
def test_writer_equals_twin(instances, spare, cap, at_once):
    length = max(map(len, instances)) + spare
    names = {name: name for name in Layout(length, cap).widths()}
    batch = concatenate(list(builder_for(instances, length, cap).batches()))
    examples = (
        {name: batch[name][row].tolist() for name in names} for row in range(len(instances))
    )
    expected = b"".join(tfrecord.frame(tfrecord.serialize(each)) for each in examples)
    with mock.patch.object(writer, "TOKENS_AT_ONCE", at_once):
        assert serialized(builder_for(instances, length, cap), names) == expected


@pytest.mark.kernel
@given(case=layouts_and_examples(edges | st.integers(0, 2**63 - 1)))
def test_reader_equals_twin(tmp_path, case):
    layout, examples = case
    data = b"".join(tfrecord.frame(tfrecord.serialize(each)) for each in examples)
    shard = TFRecordShard(str(write(tmp_path / "shard", data)))
    [parsed] = shard.blocks(layout)
    assert shard.find_layout() == layout
    for row, record in enumerate(tfrecord.unframe(data)):
        found = {name: array[row].tolist() for name, array in parsed.valid_batch().items()}
        assert found == tfrecord.parse(record) == examples[row]


@given(case=layouts_and_examples(edges))
def test_twins_equal_tensorflow(tf, tmp_path, case):
    example = case[1][0]
    message, record = to_message(tf, example), tfrecord.serialize(example)
    assert tf.train.Example.FromString(record) == message
    assert tfrecord.parse(message.SerializeToString()) == example
    with tf.io.TFRecordWriter(str(tmp_path / "shard")) as writer:
        writer.write(record)
    assert (tmp_path / "shard").read_bytes() == tfrecord.frame(record)


def test_the_writer_works_on_a_cpu_without_the_crc_instruction():
    check = (
        "from bert_data.native.intrinsics import has_crc32c_instruction as has; assert not has();"
        "from shards import test_record_kernels as tests; tests.test_writer_equals_twin()"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-c", f"import conftest; {check}"]
    subprocess.run(command, cwd=ROOT / "tests", env=environment, check=True)


@pytest.mark.kernel
@pytest.mark.parametrize("id_", [-1, 2**21])
def test_the_writer_refuses_what_it_cannot_encode(id_):
    with pytest.raises(ValueError, match="negative, or too large"):
        serialized(builder_for([[5, id_]], 8), {"a": "input_ids", "b": "masked_lm_ids"})


@pytest.mark.kernel
def test_the_longest_prefix_fits_and_a_longer_name_is_refused():
    name, instances = "n" * LONGEST_NAME, [[300] * 20_000]
    [batch] = builder_for(instances, 20_003).batches()
    expected = tfrecord.frame(tfrecord.serialize({name: batch["input_ids"][0].tolist()}))
    assert serialized(builder_for(instances, 20_003), {name: "input_ids"}) == expected
    with pytest.raises(ValueError, match="name"):
        serialized(builder_for(instances, 20_003), {name + "n": "input_ids"})
