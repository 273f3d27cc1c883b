"""The share of their time for which the tasks of the default job hold the GIL, by py-spy."""

import shutil
import sys
from collections import Counter
from pathlib import Path

from measure import BERT_DATA, machine, print_table, run
from scale import write_corpus

_PY_SPY = Path(sys.executable).with_name("py-spy")
# A frame that is on the stack of each of a stage's tasks.
_FRAMES = {"Tokenizing": "_read_chunk (", "Writing": "publishing.py"}


def compare(cases: list[tuple[Path, Path]], repeats: int, scratch: Path) -> None:
    out, profile = scratch / "out", scratch / "profile.txt"

    def samples(corpus: Path, vocab: Path, which: str) -> Counter[str]:
        shutil.rmtree(out, ignore_errors=True)
        create = [*BERT_DATA, "create-pretraining", corpus, "--vocab", vocab, "--output-dir", out]
        create += ["--dupe-factor", 1] if corpus == larger else []
        options = [which, "--nonblocking", "--rate", 250, "--format", "raw", "--output", profile]
        run([_PY_SPY, "record", *options, "--", *create])
        counts: Counter[str] = Counter()
        for stack, count in (line.rsplit(" ", 1) for line in profile.read_text().splitlines()):
            for stage, frame in _FRAMES.items():
                counts[stage] += int(count) * ("perform (" in stack and frame in stack)
        return counts

    first = cases[0][0]
    larger = write_corpus(scratch / f"ten copies of {first.name}", first, 10)
    rows = []
    for corpus, vocab in [*cases, (larger, cases[0][1])]:
        samples(corpus, vocab, "--gil")  # Fills the kernel cache.
        holding, in_all = Counter[str](), Counter[str]()
        for _ in range(repeats):
            holding += samples(corpus, vocab, "--gil")
            in_all += samples(corpus, vocab, "--idle")
        rows.append([corpus.name, *(f"{holding[it] / in_all[it]:.1%}" for it in _FRAMES)])
    print_table(f"Holding the GIL, on {machine()}", ["Corpus", *_FRAMES], rows)
