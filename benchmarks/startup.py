"""The sample config: the first run ever, which compiles the kernels, and later ones."""

import shutil
from pathlib import Path

from measure import BERT_DATA, machine, median_of, print_table, run


def compare(repeats: int, scratch: Path) -> None:
    for name in "configs", "sample_corpus":
        shutil.copytree(Path(__file__).parent.parent / name, scratch / name)
    command = [*BERT_DATA, "run", scratch / "configs" / "sample.toml", "--overwrite"]
    cache = {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
    runs = {
        "the first run, compiling": run(command, cache),
        "later runs": median_of(repeats, lambda: run(command, cache)),
        "`bert-data --help`": median_of(repeats, lambda: run([*BERT_DATA, "--help"])),
    }
    rows = [[name, f"{each.seconds:.2f}"] for name, each in runs.items()]
    print_table(f"configs/sample.toml, on {machine()}", ["Run", "Seconds"], rows)
