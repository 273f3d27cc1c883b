"""Sharding as the runs and the shards grow together, with the runs merged first and without."""

import shutil
import sys
import time
from pathlib import Path
from unittest import mock

from measure import machine, print_table

import bert_data
from bert_data.sampling import plan, planning

# Runs as tiny as this, and a shard for each, stand in for a corpus of thousands of times the size.
_ROWS_IN_A_RUN = 1000


def _seconds(corpus: Path, vocab: Path, out: Path, passes: int, shards: int) -> float:
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    bert_data.create_pretraining(corpus, vocab, out, dupe_factor=passes, num_shards=shards)
    return time.perf_counter() - start


def compare(corpus: Path, vocab: Path, scratch: Path) -> None:
    once = bert_data.create_pretraining(corpus, vocab, scratch / "once", dupe_factor=1)
    rows = []
    with mock.patch.object(planning, "MAX_ROWS_IN_MEMORY", _ROWS_IN_A_RUN):
        for passes in 1, 2, 4:
            count = passes * once["num_instances"] // _ROWS_IN_A_RUN
            merged = _seconds(corpus, vocab, scratch / "out", passes, count)
            with mock.patch.object(plan, "MAX_OPEN_FILES", sys.maxsize):
                searched = _seconds(corpus, vocab, scratch / "out", passes, count)
            rows.append([count, f"{merged:.1f}", f"{searched:.1f}"])
    header = ["Runs, and shards", "Seconds", "Seconds if each shard searches every run"]
    print_table(f"Sharding, on {machine()}", header, rows)
