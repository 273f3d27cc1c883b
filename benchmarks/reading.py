"""Reading shards: `open_dataset` and its loaders beside a plain tf.data pipeline."""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import tensorflow as tf
from measure import machine, print_table

import bert_data

_BATCH = 256


def rate(batches: Callable[[], Iterable[object]], size: int) -> float:
    next(iter(batches()))  # Loads the kernels and builds the graphs.
    start = time.perf_counter()
    return size * sum(1 for _ in batches()) / (time.perf_counter() - start)


def compare(folder: Path) -> None:
    data = bert_data.open_dataset(folder)
    features = {name: tf.io.FixedLenFeature(a.shape, a.dtype) for name, a in data[0].items()}
    plain = tf.data.TFRecordDataset(sorted(map(str, folder.glob("train-*.tfrecord"))))
    plain = plain.batch(_BATCH).map(lambda records: tf.io.parse_example(records, features))
    rates = {
        "tf.data, parsing whole batches": rate(lambda: plain, _BATCH),
        "batches()": rate(lambda: data.batches(_BATCH), _BATCH),
        "iterating over instances": rate(lambda: data, 1),
        "to_tensorflow(), shuffled": rate(lambda: data.to_tensorflow(_BATCH), _BATCH),
        "random instances": rate(lambda: data.sample(min(len(data), 50_000)), 1),
    }
    baseline = next(iter(rates.values()))
    print_table(
        f"{len(data):,} instances, on {machine()}",
        ["Reader", "Instances a second", "Times tf.data"],
        [[name, f"{each:,.0f}", f"{each / baseline:.2f}"] for name, each in rates.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of create-pretraining")
    compare(parser.parse_args().folder)
