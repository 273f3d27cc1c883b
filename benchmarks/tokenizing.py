"""`encode_file` beside the fastest tokenizers there are, each in a process of its own."""

import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import machine, print_table

_PEERS = ("gigatoken", "nanotoken", "tokie", "tokenizers", "tensorflow_text")
WORDPIECE_PEERS = ("nanotoken", "tokie", "tokenizers", "tensorflow_text")
BPE_PEERS = ("gigatoken", "tokie", "tokenizers")
UNIGRAM_PEERS = ("tokie", "tokenizers")
# The peers depart from Google's rules on a few characters.
_MOST_DIFFERENT_IDS = 0.001


class Case(NamedTuple):
    corpus: Path
    model: Path
    peers: Sequence[str]  # those that take this kind of tokenizer


def different_share(ours: np.ndarray, theirs: np.ndarray) -> float:
    """By each id's count, since one piece more or less shifts all that follow."""
    size = max(ours.max(), theirs.max()) + 1
    gaps = np.bincount(ours, minlength=size) - np.bincount(theirs, minlength=size)
    return np.abs(gaps).sum() / 2 / len(ours)


def time_in_turns(case: Case, peers: Path, repeats: int, scratch: Path) -> dict[str, float]:
    """Each library's median seconds. They take turns, so that a slow minute slows them all."""
    script = Path(__file__).with_name("encode_once.py")
    processes = {
        name: subprocess.Popen(
            [
                sys.executable if name == "ours" else peers,
                script,
                name,
                case.model,
                case.corpus,
                scratch / f"{name}.npy",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in ("ours", *case.peers)
    }
    times: dict[str, list[float]] = {name: [] for name in processes}
    for _ in range(repeats + 1):
        for name, process in processes.items():
            print(file=process.stdin, flush=True)
            times[name].append(float(process.stdout.readline()))
    for name, process in processes.items():
        process.communicate()
        if process.returncode:
            sys.exit(f"{name} failed.")
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def compare(cases: Sequence[Case], peers: Path, repeats: int, scratch: Path) -> None:
    """`peers` is the Python that has the other libraries."""
    rows, worst = [], 0.0
    for case in cases:
        seconds = time_in_turns(case, peers, repeats, scratch)
        speeds = {name: case.corpus.stat().st_size / 1e6 / each for name, each in seconds.items()}
        ours, our_ids = speeds.pop("ours"), np.load(scratch / "ours.npy")
        cells = dict.fromkeys(_PEERS, "")
        for name, speed in speeds.items():
            ids = np.load(scratch / f"{name}.npy")
            gap = different_share(our_ids, ids)
            worst = max(worst, gap * (name == "tokenizers"))
            cells[name] = (
                f"{speed:.0f} ({'same' if np.array_equal(ids, our_ids) else f'{gap:.3%}'})"
            )
        ratio = f"{ours / max(speeds.values()):.1f}"
        rows.append([case.corpus.name, case.model.name, f"{ours:.0f}", *cells.values(), ratio])
    print_table(
        f"Tokenizing, in MB/s (and the share of ids that differ from ours), on {machine()}",
        ["Corpus", "Vocabulary", "`encode_file`", *_PEERS, "Times the fastest"],
        rows,
    )
    if worst > _MOST_DIFFERENT_IDS:
        sys.exit("Our ids differ from those of tokenizers.")
