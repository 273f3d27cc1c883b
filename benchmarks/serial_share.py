"""How much of a 2 GB run no number of workers can share, and how much faster two are than one."""

import json
import shutil
import sys
import time
from pathlib import Path

from measure import machine, print_table, run
from scale import write_corpus

import bert_data

_COPIES = 40
# With the defaults the disk may set the pace, and hide what is serial. One pass is the harder case.
_RECIPES = {
    "the defaults": {},
    "`--dupe-factor 1`": {"dupe_factor": 1},
    "that, with `--drop-near-duplicates --eval-fraction 0.01`": {
        "dupe_factor": 1,
        "drop_near_duplicates": True,
        "eval_fraction": 0.01,
    },
}


def _seconds_in_shared_stages(options: dict[str, object]) -> float:
    """Do a run, and add up the stages that have more than one task."""
    seconds = 0.0

    def note(stage: str, done: int, total: int) -> None:
        nonlocal seconds
        if total > 1 and done in (0, total):
            seconds += time.perf_counter() * (1 if done else -1)

    bert_data.create_pretraining(**options, progress=note)
    return seconds


def compare(corpus: Path, vocab: Path, scratch: Path) -> None:
    text, out, rows = write_corpus(scratch / "text.txt", corpus, _COPIES), scratch / "out", []
    paths = {"inputs": str(text), "vocab": str(vocab), "output_dir": str(out)}
    for name, options in _RECIPES.items():
        runs = []
        for workers in 1, 2:
            arguments = json.dumps(paths | options | {"workers": workers})
            runs.append(run([sys.executable, __file__, arguments]))
            shutil.rmtree(out)
        one, two = runs
        serial = one.seconds - float(one.output.split()[-1])
        figures = (one.seconds, two.seconds, serial)
        rows.append([name, *(f"{each:.1f}" for each in figures), f"{serial / one.seconds:.1%}"])
    header = ["Options", "Seconds, one worker", "Two", "Serial seconds", "Serial share"]
    print_table(f"{text.stat().st_size / 1e9:.1f} GB, on {machine()}", header, rows)


if __name__ == "__main__":
    print(_seconds_in_shared_stages(json.loads(sys.argv[1])))
