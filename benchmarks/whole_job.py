"""The whole job at 1 GB and at 10: compressed sources, a Hub tokenizer, cleaning and packing."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measure import BERT_DATA, machine, print_table, run
from raw_input import rows_of
from scale import respelled

_OPTIONS = (
    "--vocab answerdotai/ModernBERT-base --verbatim --drop-near-duplicates --objective mlm --pack "
    "--masking none --dupe-factor 1 --max-seq-length 1024"
)
_SOURCES = ("first", "second", "third")


def _write_copy(text: bytes, folder: Path, number: int) -> None:
    """Every tenth copy repeats the one before, and the others are not near each other."""
    path = folder / _SOURCES[number % len(_SOURCES)] / f"{number:04}.jsonl.gz"
    path.write_bytes(gzip.compress(respelled(text, number - (number % 10 == 9)), compresslevel=1))


def compare(corpus: Path, scratch: Path) -> None:
    text = "".join(
        json.dumps(row, ensure_ascii=False) + "\n" for row in rows_of(corpus, 1)
    ).encode()
    sources, out = scratch / "sources.toml", scratch / "out"
    sources.write_text("".join(f'[[source]]\nname = "{it}"\ninputs = "{it}"\n' for it in _SOURCES))
    for name in _SOURCES:
        (scratch / name).mkdir()
    command = [*BERT_DATA, "create-pretraining", "--sources", sources, "--output-dir", out]
    rows, written = [], 0
    for copies in len(_SOURCES), -(-(10**9) // len(text)), -(-(10**10) // len(text)):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(partial(_write_copy, text, scratch), range(written, copies)))
        written = copies
        done = run([*command, *_OPTIONS.split()])
        shards = sum(path.stat().st_size for path in out.glob("train-*"))
        gigabytes = copies * len(text) / 1e9
        figures = gigabytes, done.seconds, done.seconds / gigabytes, shards / 1e9
        rows.append([*(f"{each:.1f}" for each in figures), f"{done.megabytes:.0f} MB"])
        shutil.rmtree(out)
    header = ["GB of text", "Seconds", "For each GB", "GB of shards", "Memory"]
    print_table(f"{_OPTIONS}, on {machine()}", header, rows[1:])  # The first run only warms up.
