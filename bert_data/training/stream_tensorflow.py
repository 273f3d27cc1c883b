"""The `tf.data` pipeline that `to_tensorflow` returns for a stream."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bert_data.arrays import Array
from bert_data.sampling.batch import Batch
from bert_data.sampling.stream.rows import PhaseRows, Stream
from bert_data.shards.stream_layout import layout_of_phase
from bert_data.training.steps import rows_by_phase


class _Part(NamedTuple):
    """The rows of one phase, and the first of each step among them."""

    phase: PhaseRows
    rows: range | Array
    starts: range


def load(
    stream: Stream,
    rows: range | Array,
    batch_size: int,
    drop_remainder: bool,
    num_hosts: int,
    host_index: int,
) -> Any:
    """One host's batches of these rows, phase by phase.

    A step is `batch_size * num_hosts` consecutive rows. A phase's last step may be short, and then
    leaves out the rows that cannot be shared equally. So all hosts get batches of the same shapes.
    """
    step = batch_size * num_hosts
    fewest = step if drop_remainder else num_hosts
    parts = [
        _Part(phase, some, range(0, len(some) - fewest + 1, step))
        for phase, some in rows_by_phase(stream, rows)
    ]

    def batches() -> Iterator[Batch]:
        for phase, some, starts in parts:
            features = layout_of_phase(phase).features()
            for start in starts:
                size = min(step, len(some) - start) // num_hosts
                batch = phase.take(np.asarray(some[start + host_index * size :][:size]))
                yield {it.name: batch[it.name] for it in features}

    phases = [part.phase for part in parts if part.starts] or stream.phases
    signature = _signature(phases, batch_size if drop_remainder else None)
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    steps = sum(len(part.starts) for part in parts)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
    options = tf.data.Options()
    if num_hosts > 1:
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.prefetch(tf.data.AUTOTUNE).with_options(options)


def _signature(phases: list[PhaseRows], batch_size: int | None) -> dict[str, Any]:
    """The shape and type of each feature. A width that differs between the phases is left open."""
    layouts = list(map(layout_of_phase, phases))
    signature = {}
    for feature in layouts[0].features():
        width, *others = {layout.width(feature) for layout in layouts}
        shape = [batch_size, None if others else width]
        signature[feature.name] = tf.TensorSpec(shape, tf.float32 if feature.is_float else tf.int32)
    return signature
