"""Text to shards: our commands beside Google's create_pretraining_data.py, as whole processes."""

import shutil
import sys
from pathlib import Path

import numpy as np
from measure import BERT_DATA, Run, machine, print_table, run, summary

import bert_data

_PLAIN_WRITE = """
import sys
block, left = bytes(range(256)) * 2048, int(sys.argv[2])
with open(sys.argv[1], "wb") as file:
    while left > 0:
        left -= file.write(block[:left])
"""


def figures(path: Path) -> np.ndarray:
    """Instances, mean length, masking rate and share of random next, from the records."""
    totals = np.zeros(4)
    for batch in bert_data.open_dataset(path).batches(4096):
        names = ("input_mask", "masked_lm_weights", "next_sentence_labels")
        totals += [len(batch["input_ids"]), *(batch[name].sum() for name in names)]
    instances, tokens, predictions, random_next = totals
    return np.array([instances, tokens / instances, predictions / tokens, random_next / instances])


def compare(corpus: Path, vocab: Path, scratch: Path) -> None:
    """A shared machine's speed drifts, so ours are timed in pauses all through Google's run."""

    def into_fresh(folder: Path, command: list[object]) -> Run:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return run(command)

    ours, plain, google = scratch / "ours", scratch / "plain", scratch / "google.tfrecord"
    same = scratch / "compat"
    create = [*BERT_DATA, "create-pretraining", corpus, "--vocab", vocab, "--lower-case"]
    create += ["--output-dir", ours]
    flags = [f"--input_file={corpus}", f"--vocab_file={vocab}"]
    compat = [*BERT_DATA, "compat", *flags, f"--output_file={same / 'compat.tfrecord'}"]
    into_fresh(same, compat)  # These two fill the kernel cache.
    into_fresh(ours, create)
    size = sum(path.stat().st_size for path in ours.glob("*.tfrecord"))
    write = [sys.executable, "-c", _PLAIN_WRITE, plain / "bytes", size]
    commands = {
        "create-pretraining": (ours, create),
        "a plain write of as many bytes": (plain, write),
        "compat": (same, compat),
    }
    timed: dict[str, list[Run]] = {name: [] for name in commands}

    def time_each() -> None:
        for name, command in commands.items():
            timed[name].append(into_fresh(*command))

    time_each()
    script = [sys.executable, "-m", "bert.create_pretraining_data", *flags]
    baseline = run([*script, f"--output_file={google}"], each_minute=time_each)
    runs = {name: summary(each) for name, each in timed.items()} | {"Google's script": baseline}

    print_table(
        f"{corpus.name} to {size / 1e6:,.0f} MB of shards, on {machine()}",
        ["Program", "Seconds", "Times Google's speed", "Memory, MB"],
        [
            [name, f"{r.seconds:.2f}", f"{baseline.seconds / r.seconds:.0f}", f"{r.megabytes:,.0f}"]
            for name, r in runs.items()
        ],
    )
    found = {"create-pretraining": figures(ours), "Google's script": figures(google)}
    print_table(
        "What they wrote",
        ["Program", "Instances", "Mean length", "Predicted", "Random next"],
        [[n, f"{a:,.0f}", f"{b:.1f}", f"{c:.2%}", f"{d:.1%}"] for n, (a, b, c, d) in found.items()],
    )
    if not np.allclose(*found.values(), rtol=0.02, atol=0):
        sys.exit("The figures differ by over 2%.")
    batches = (bert_data.open_dataset(path).batches(4096) for path in (same, google))
    for left, right in zip(*batches, strict=True):
        if not all(np.array_equal(left[name], right[name]) for name in right):
            sys.exit("compat wrote other records than Google's script.")
    print("\ncompat wrote the same records as Google's script.")
