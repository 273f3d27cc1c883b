"""The stream on one core: its rate beside `datasets`, its start, and its memory."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from measure import machine, print_table, run
from scale import write_corpus

import bert_data

_LENGTH, _BATCH_SIZE, _BATCHES = 512, 32, 2000
_RECIPE = {"tokens": 1e12, "max_seq_length": _LENGTH}
_FAR_ROW = 10**9


def compare(corpus: Path, model: Path, repeats: int, scratch: Path) -> None:
    stores = {}
    for name, copies in ("100 MB", 2), ("1 GB", 20):
        text = write_corpus(scratch / "text.txt", corpus, copies)
        stores[name] = scratch / name
        bert_data.encode(text, model, stores[name])
        text.unlink()
    shards = scratch / "shards"
    recipe = {"objective": "mlm", "cross_documents": True, "masking": "none", "dupe_factor": 1}
    bert_data.create_pretraining(
        corpus, model, shards, format="parquet", max_seq_length=_LENGTH, **recipe
    )

    loaders = {
        "datasets with DataCollatorForLanguageModeling": ("peer", shards),
        "the stream": ("rate", stores["1 GB"]),
        "the stream, from a store that is not cached": ("cold", stores["1 GB"]),
    }
    starts = {
        (row, size): ("start", store, row)
        for size, store in stores.items()
        for row in (0, _FAR_ROW)
    }
    cases = loaders | starts
    rounds = [[_measure(*case) for case in cases.values()] for _ in range(repeats + 1)][1:]
    medians = {
        name: [statistics.median(values) for values in zip(*results, strict=True)]
        for name, results in zip(cases, zip(*rounds, strict=True), strict=True)
    }
    baseline = medians[next(iter(loaders))][0]
    print_table(
        f"Batches of {_BATCH_SIZE} x {_LENGTH}, on one of {machine()}",
        ["Loader", "Million tokens a second", "Ratio", "Memory beyond its imports"],
        [
            (name, f"{rate / 1e6:.1f}", f"{rate / baseline:.1f}", f"{megabytes:.0f} MB")
            for name, (rate, megabytes) in ((name, medians[name]) for name in loaders)
        ],
    )
    print_table(
        "Opening a stream, and getting one row",
        ["Text", "Row", "Milliseconds"],
        [(size, f"{row:,}", f"{1000 * medians[row, size][0]:.0f}") for row, size in starts],
    )


def _measure(*arguments: object) -> list[float]:
    """Each figure comes from a new process."""
    return json.loads(run([sys.executable, __file__, *arguments]).output.splitlines()[-1])


def _anonymous_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1000


def _rate(batches: Iterable, count: int, memory_before: float) -> list[float]:
    batches = iter(batches)
    next(batches)
    tokens, peak, start = 0, 0.0, time.perf_counter()
    for number, batch in enumerate(islice(batches, count)):
        tokens += batch["input_ids"].numel()
        peak = max(peak, _anonymous_megabytes()) if number % 20 == 0 else peak
    return [tokens / (time.perf_counter() - start), peak - memory_before]


def _read(kind: str, folder: Path) -> list[float]:
    import datasets
    import torch
    import transformers

    torch.set_num_threads(1)
    config = transformers.ModernBertConfig(pad_token_id=0)
    config._attn_implementation = "flash_attention_2"
    open_stream, collator = bert_data.open_stream, bert_data.Collator(config)
    before = _anonymous_megabytes()
    if kind == "peer":
        pattern, cache = str(folder / "train-*.parquet"), str(folder.parent / "cache")
        table = datasets.Dataset.from_parquet(pattern, cache_dir=cache).with_format("numpy")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        collate = transformers.DataCollatorForLanguageModeling(tokenizer)
        loader = torch.utils.data.DataLoader(table, _BATCH_SIZE, shuffle=True, collate_fn=collate)
        return _rate(loader, _BATCHES // 10, before)
    if kind == "cold":
        for path in folder.iterdir():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    dataset = open_stream(folder, **_RECIPE).to_torch()
    loader = torch.utils.data.DataLoader(dataset, _BATCH_SIZE, collate_fn=collator)
    return _rate(loader, _BATCHES, before)


def _start(folder: Path, row: int) -> list[float]:
    bert_data.open_stream(folder, **_RECIPE, random_seed=1)[0]  # Loads the kernels.
    start = time.perf_counter()
    bert_data.open_stream(folder, **_RECIPE)[row]
    return [time.perf_counter() - start]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="One measurement, for `compare`.")
    parser.add_argument("kind", choices=["peer", "rate", "cold", "start"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("row", type=int, nargs="?")
    asked = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    is_start = asked.kind == "start"
    print(_start(asked.folder, asked.row) if is_start else _read(asked.kind, asked.folder))
