"""`build-vocab` on text without word spaces, beside as much English."""

import argparse
import random
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import BERT_DATA, Run, machine, median_of, print_table, run

_BYTES = 10_000_000
_CONTEXT = 3


def _continued(sample: str) -> bytes:
    """The sample, and then new text in which every few characters follow each other as there."""
    following = defaultdict(list)
    for at in range(len(sample)):
        following[sample[at : at + _CONTEXT]].append(sample[at + _CONTEXT : at + _CONTEXT + 1])
    draw, context, text = random.Random(0), sample[:_CONTEXT], bytearray(sample.encode())
    while len(text) < _BYTES:
        character = draw.choice(following[context])
        context = context[1:] + character if character else sample[:_CONTEXT]
        text += character.encode()
    return bytes(text)


def compare(english: Path, others: list[Path], scratch: Path) -> None:
    def train(corpus: Path) -> Run:
        shutil.rmtree(scratch / "vocab", ignore_errors=True)
        options = ["--no-split-cjk", "--no-format-check", "--output-dir", scratch / "vocab"]
        return run([*BERT_DATA, "build-vocab", corpus, *options])

    runs = {}
    for path in english, *others:
        text = _continued(path.read_text("utf-8")[:_BYTES])[:_BYTES]
        (scratch / "text").write_bytes(text[: text.rindex(b"\n") + 1])
        runs[path.name] = median_of(1, lambda: train(scratch / "text"))
    baseline = runs[english.name].seconds
    print_table(
        f"build-vocab --no-split-cjk on {_BYTES // 10**6} MB, on {machine()}",
        ["Text", "Seconds", "Times as long", "Memory"],
        [
            (name, f"{it.seconds:.1f}", f"{it.seconds / baseline:.1f}", f"{it.megabytes:.0f} MB")
            for name, it in runs.items()
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path)
    parser.add_argument("others", type=Path, nargs="+", help="such as Thai or Chinese")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(asked.english, asked.others, Path(scratch))
