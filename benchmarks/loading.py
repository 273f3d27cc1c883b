"""Shuffled, masked batches for PyTorch: ours beside `datasets` with transformers' collator."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import datasets
import torch
import transformers
from measure import machine, print_table
from torch.utils.data import DataLoader

import bert_data
from bert_data.config.settings import SHARD_FORMATS

_MODEL = "google-bert/bert-base-uncased"
_LENGTH, _BATCH_SIZE, _BATCHES, _ROUNDS = 512, 32, 200, 5
_RECIPE = {"objective": "mlm", "masking": "none", "dupe_factor": 1, "max_seq_length": _LENGTH}


def _tokens_a_second(dataset: torch.utils.data.Dataset, collate: Callable) -> float:
    batches = iter(DataLoader(dataset, _BATCH_SIZE, shuffle=True, collate_fn=collate))
    next(batches)
    start = time.perf_counter()
    tokens = sum(batch["input_ids"].numel() for batch in islice(batches, _BATCHES))
    return tokens / (time.perf_counter() - start)


def compare(corpus: Path, scratch: Path) -> None:
    torch.set_num_threads(1)  # As in a DataLoader's worker.
    ours = bert_data.Collator(transformers.AutoConfig.from_pretrained(_MODEL))
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
    theirs = transformers.DataCollatorForLanguageModeling(tokenizer)

    def create(name: str, **options: object) -> Path:
        bert_data.create_pretraining(corpus, _MODEL, scratch / name, **_RECIPE, **options)
        return scratch / name

    loaders = {}
    for format in SHARD_FORMATS:
        folder = create(format, format=format, cross_documents=True, num_shards=16)
        loaders[f"to_torch() on {format}"] = bert_data.open_dataset(folder).to_torch(), ours
    packed = bert_data.open_dataset(create("packed", pack=True, num_shards=16)).to_torch()
    loaders["to_torch() on packed tfrecord, with attention masks"] = packed, ours
    files = str(scratch / "parquet" / "train-*.parquet")
    table = datasets.Dataset.from_parquet(files, cache_dir=str(scratch / "cache"))
    peers = {"datasets": table, "datasets, as NumPy": table.with_format("numpy")}
    loaders |= {name: (rows, theirs) for name, rows in peers.items()}

    rounds = [[_tokens_a_second(*each) for each in loaders.values()] for _ in range(_ROUNDS)]
    rates = dict(zip(loaders, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    baseline = max(rates[name] for name in peers)
    print_table(
        f"Batches of {_BATCH_SIZE} x {_LENGTH} from {corpus.name}, on one of {machine()}",
        ["Loader", "Million tokens a second", "Times the faster peer"],
        [(name, f"{rate / 1e6:.2f}", f"{rate / baseline:.1f}") for name, rate in rates.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="English text, one sentence per line")
    with tempfile.TemporaryDirectory() as scratch:
        compare(parser.parse_args().corpus, Path(scratch))
