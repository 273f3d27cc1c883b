"""Each recipe's speed per token, beside the default's."""

import json
import shutil
from collections import Counter
from pathlib import Path

from measure import BERT_DATA, Run, machine, print_table, run, summary

_RECIPES = [
    "",
    "--objective sop",
    "--objective mlm",
    "--objective mlm --cross-documents --max-seq-length 512",
    "--objective mlm --pack --max-seq-length 512",
    "--masking whole-word",
    "--masking span",
    "--masking none",
    "--mask-weights WEIGHTS",
    "--objective sop --masking span --schema albert --mask-weights WEIGHTS",
    "--schema model-garden",
    "--format parquet",
    "--format mds",
]


def compare(corpus: Path, vocab: Path, repeats: int, scratch: Path) -> None:
    weights, out = scratch / "weights.txt", scratch / "out"
    commonest = Counter(corpus.read_text("utf-8").lower().split()).most_common(10_000)
    weights.write_text("".join(f"{word} 3\n" for word, _ in commonest[100:]), "utf-8")

    manifests = {}

    def create(recipe: str) -> Run:
        shutil.rmtree(out, ignore_errors=True)
        options = [weights if word == "WEIGHTS" else word for word in recipe.split()]
        paths = [corpus, "--vocab", vocab, "--output-dir", out]
        done = run([*BERT_DATA, "create-pretraining", *paths, *options])
        manifests[recipe] = json.loads((out / "manifest.json").read_text("utf-8"))
        return done

    # In turn, so that all meet the same moods of the machine. The first round compiles.
    rounds = [[create(recipe) for recipe in _RECIPES] for _ in range(repeats + 1)][1:]
    rows, baseline = [], None
    for recipe, runs in zip(_RECIPES, zip(*rounds, strict=True), strict=True):
        seconds, manifest = summary(runs).seconds, manifests[recipe]
        train = manifest["splits"]["train"]
        baseline = baseline or train["tokens"] / seconds
        padding = 1 - train["tokens"] / train["instances"] / manifest["settings"]["max_seq_length"]
        rate, speed = train["predictions"] / train["tokens"], train["tokens"] / seconds / baseline
        name = f"`{recipe}`" if recipe else "the defaults"
        rows.append([name, f"{seconds:.1f}", f"{speed:.2f}", f"{padding:.2%}", f"{rate:.2%}"])
    header = ["Options", "Seconds", "Relative speed per token", "Padding", "Predicted"]
    print_table(f"{corpus.name}, on {machine()}", header, rows)
