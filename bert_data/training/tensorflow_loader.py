"""The `tf.data` pipeline that `to_tensorflow` returns."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bert_data.io import files
from bert_data.native.keyed_random import purpose_key
from bert_data.sampling.batch import Batch
from bert_data.shards.layout import Layout
from bert_data.shards.selection import Selection
from bert_data.shards.shard_set import KEYS_PER_SHARD
from bert_data.shards.tfrecord.reader import TFRecordShard
from bert_data.training.dynamic_masks import DynamicMasks

# Our shards are shuffled globally already. These only make one epoch differ from the next.
_FILES_AT_ONCE = 16
_SHUFFLE_BUFFER = 10_000

_MAX_HOST_IMBALANCE = 0.05
# Instances that are to be masked carry their `ShardSet.record_keys` under this name until then.
_KEY = "record_key"


class LoaderSettings(NamedTuple):
    batch_size: int
    shuffle: bool
    seed: int
    drop_remainder: bool
    num_hosts: int
    host_index: int
    epoch: int


def load(selection: Selection, settings: LoaderSettings, masks: DynamicMasks | None) -> Any:
    """One epoch of batches. TensorFlow reads the files itself where it can, as that is faster."""
    layout = selection.shard_set.layout
    with_keys = masks is not None
    if _tensorflow_can_read(selection):
        # Parsing a whole batch at once is several times faster than parsing each record.
        batches = _in_batches(_records(selection, settings, with_keys), settings)
        batches = batches.map(_parser(layout), num_parallel_calls=tf.data.AUTOTUNE)
    else:
        instances = _through_python(selection, with_keys)
        batches = _in_batches(instances.shard(settings.num_hosts, settings.host_index), settings)
    if masks:
        batches = _masked(batches, layout, masks, settings.epoch)
    options = tf.data.Options()
    if settings.num_hosts > 1:
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    elif selection.shard_set.manifest:
        steps, rest = divmod(len(selection.indices), settings.batch_size)
        steps += bool(rest) and not settings.drop_remainder
        batches = batches.apply(tf.data.experimental.assert_cardinality(steps))
    return batches.prefetch(tf.data.AUTOTUNE).with_options(options)


def _tensorflow_can_read(selection: Selection) -> bool:
    paths = (shard.path for shard in selection.shard_set.shards)
    is_reachable = all(path.startswith("gs://") or not files.is_url(path) for path in paths)
    is_tfrecord = all(isinstance(shard, TFRecordShard) for shard in selection.shard_set.shards)
    return selection.chosen is None and is_reachable and is_tfrecord


def _records(selection: Selection, settings: LoaderSettings, with_keys: bool) -> Any:
    """This host's records. The choice ignores the seed, since hosts may have different seeds."""
    shard_set = selection.shard_set
    shard_set.check_unchanged(range(len(shard_set.shards)))
    hosts = settings.num_hosts
    paths = [shard.path for shard in shard_set.shards]
    kinds = ["" if shard_set.manifest else TFRecordShard(path).compression for path in paths]
    # If hosts take records round-robin, this decides which of them gets each file's first record.
    records_before = shard_set.starts[:-1] if shard_set.manifest else np.arange(len(paths))
    first_keys = np.arange(len(paths)) * KEYS_PER_SHARD
    shards = tf.data.Dataset.from_tensor_slices((paths, kinds, records_before, first_keys))
    # Giving each host whole files saves reading, but the hosts must get about equal shares.
    split_by_file = hosts == 1 or _is_even(
        [entry.instances for entry in shard_set.entries] or [*map(files.size, paths)], hosts
    )
    if split_by_file:
        shards = shards.shard(hosts, settings.host_index)
    if settings.shuffle:
        shards = shards.shuffle(len(paths), _shuffle_seed(settings))

    def read(path: Any, kind: Any, before: Any, first_key: Any) -> Any:
        records = tf.data.TFRecordDataset(path, kind, buffer_size=1 << 20)
        if with_keys:
            records = tf.data.Dataset.zip(records, tf.data.Dataset.range(first_key, tf.int64.max))
        return (
            records
            if split_by_file
            else records.shard(hosts, (settings.host_index - before) % hosts)
        )

    return shards.interleave(
        read,
        cycle_length=_FILES_AT_ONCE if settings.shuffle else 1,
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=True,
    )


def _shuffle_seed(settings: LoaderSettings) -> int:
    """A seed for each pair of seed and epoch."""
    if not settings.epoch:
        return settings.seed
    return int(purpose_key(settings.seed, "shuffle", settings.epoch)) >> 1


def _is_even(sizes: list[int], hosts: int) -> bool:
    shares = [sum(sizes[host::hosts]) for host in range(hosts)]
    return min(shares) >= (1 - _MAX_HOST_IMBALANCE) * max(shares)


def _in_batches(instances: Any, settings: LoaderSettings) -> Any:
    if settings.shuffle:
        instances = instances.shuffle(_SHUFFLE_BUFFER, _shuffle_seed(settings))
    return instances.batch(settings.batch_size, settings.drop_remainder)


def _signature(layout: Layout) -> dict[str, Any]:
    """The shape and type of each feature of a batch. Integers are 32-bit, as TPUs want."""
    return {
        layout.stored_name(feature): tf.TensorSpec(
            [None, layout.width(feature)], tf.float32 if feature.is_float else tf.int32
        )
        for feature in layout.features()
    }


def _parser(layout: Layout) -> Any:
    signature = _signature(layout)
    features = {
        name: tf.io.FixedLenFeature(
            spec.shape[1:], spec.dtype if spec.dtype.is_floating else tf.int64
        )
        for name, spec in signature.items()
    }

    def parse(records: Any, keys: Any = None) -> dict[str, Any]:
        parsed = tf.io.parse_example(records, features)
        batch = {name: tf.cast(parsed[name], spec.dtype) for name, spec in signature.items()}
        return batch if keys is None else batch | {_KEY: keys}

    return parse


def _through_python(selection: Selection, with_keys: bool) -> Any:
    """The instances as our own readers give them, for shards that TensorFlow cannot read."""
    layout = selection.shard_set.layout

    def blocks() -> Iterator[Batch]:
        for keys, block in selection.keyed_blocks():
            batch = {
                layout.stored_name(each): block[each.name].astype("f4" if each.is_float else "i4")
                for each in layout.features()
            }
            yield batch | {_KEY: keys} if with_keys else batch

    signature = _signature(layout) | ({_KEY: tf.TensorSpec([None], tf.int64)} if with_keys else {})
    return tf.data.Dataset.from_generator(blocks, output_signature=signature).unbatch()


def _masked(batches: Any, layout: Layout, masks: DynamicMasks, first_epoch: int) -> Any:
    """Mask the batches. Each pass through the result is the next epoch."""
    epochs = itertools.count(first_epoch)
    signature = _signature(masks.layout)

    def in_numpy(epoch: int, keys: Any, *arrays: Any) -> list[Any]:
        batch = dict(zip(layout.widths(), arrays, strict=True))
        return list(masks.apply(batch, keys, int(epoch)).values())

    def mask(epoch: Any, batch: dict[str, Any]) -> dict[str, Any]:
        given = [batch[layout.stored_name(feature)] for feature in layout.features()]
        types = [spec.dtype for spec in signature.values()]
        found = tf.numpy_function(in_numpy, [epoch, batch[_KEY], *given], types)
        shapes = ([given[0].shape[0], spec.shape[1]] for spec in signature.values())
        return dict(zip(signature, map(tf.ensure_shape, found, shapes), strict=True))

    scalar = tf.TensorSpec([], tf.int64)
    this_epoch = tf.data.Dataset.from_generator(lambda: [next(epochs)], output_signature=scalar)
    numbered = tf.data.Dataset.zip(
        this_epoch.flat_map(lambda epoch: tf.data.Dataset.from_tensors(epoch).repeat()), batches
    )
    return numbered.map(mask, num_parallel_calls=tf.data.AUTOTUNE)
