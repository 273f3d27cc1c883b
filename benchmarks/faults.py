"""Kill, interrupt and fill the disk under every writing command, at seeded random moments.

After one to three faults the command runs to its end, and must leave exactly the files of an
unbroken run. Linux only: the disk is a small tmpfs, in a mount namespace of its own.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import cycle
from pathlib import Path

import sentencepiece
from measure import print_table

from bert_data.cli.main import main as bert_data

_FAULTS = ("kill", "interrupt", "full disk")
_TEXT_BYTES = 600_000
_COMMANDS = {
    "prepare": "prepare text --input-format paragraphs --output OUT/text.gz",
    "clean": "clean text rows.jsonl --clean --redact email --eval-fraction 0.2 --output-dir OUT",
    "clean, to Parquet": "clean rows.jsonl --drop-duplicates --format parquet --output-dir OUT",
    "build-vocab": "build-vocab text --vocab-size 3000 --output-dir OUT",
    "vocab extend": "vocab extend text --vocab vocab --num-tokens 200 --output-dir OUT",
    "vocab convert": "vocab convert pieces.model --output-dir OUT",
    "encode": "encode text --vocab vocab --drop-duplicates --output-dir OUT",
    "create-pretraining": "create-pretraining text --vocab vocab --num-shards 8 "
    "--eval-fraction 0.3 --objective sop --output-dir OUT",
    "create-pretraining, to Parquet": "create-pretraining store --num-shards 4 --dupe-factor 2 "
    "--objective mlm --masking span --mask-weights weights.txt --format parquet --output-dir OUT",
    "compat": "compat --input_file=text/a.txt --vocab_file=vocab --output_file=OUT/a,OUT/b",
}
# The exit codes that each fault may lead to, unless the run ends first.
_EXITS = {"kill": {-signal.SIGKILL}, "interrupt": {130, 1}, "full disk": {1}}


def write_inputs(corpus: Path) -> None:
    with corpus.open("rb") as file:
        first, second = (file.read(_TEXT_BYTES) + file.readline() for _ in range(2))
    Path("text").mkdir()
    Path("text/a.txt").write_bytes(first)
    Path("text/b.txt.gz").write_bytes(gzip.compress(second))
    texts = first.decode().split("\n\n")
    rows = ({"id": number, "text": text} for number, text in enumerate(texts + texts[::3]))
    Path("rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    Path("weights.txt").write_text("the 0.1\nwar 5\n")
    options = {"model_prefix": "pieces", "vocab_size": 2000, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(input="text/a.txt", **options)
    run_here("build-vocab text --vocab-size 2500 --output-dir vocab")
    run_here("encode text --vocab vocab --output-dir store")


def run_here(command: str) -> None:
    with open(os.devnull, "w") as quiet, redirect_stdout(quiet), redirect_stderr(quiet):
        if bert_data(command.split(), standalone_mode=False):
            sys.exit(f"{command} failed")


def start(command: str) -> int:
    """Run a command in a fork, which has its kernels loaded, so that faults hit the work itself."""
    ready, tell = os.pipe()
    if process := os.fork():
        os.read(ready, 1)
        os.close(ready)
        os.close(tell)
        return process
    code = 130
    try:
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, sys.stdout.fileno())
        os.dup2(log, sys.stderr.fileno())
        os.write(tell, b".")
        bert_data(command.split())
    except SystemExit as stop:
        code = stop.code
    except Exception:
        traceback.print_exc()
        code = 99
    finally:
        os._exit(code)


def wait_for(process: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def fill_disk(filler: Path) -> None:
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while file.write(bytes(1 << 20)):
            pass


def run_with_fault(command: str, fault: str, delay: float, disk: Path) -> bool:
    """Whether the fault ended the run."""
    process = start(command)
    time.sleep(delay)
    if fault == "full disk":
        os.kill(process, signal.SIGSTOP)  # Filling takes a while, and is to happen at this moment.
        fill_disk(disk / "filler")
        os.kill(process, signal.SIGCONT)
    else:
        os.kill(process, signal.SIGKILL if fault == "kill" else signal.SIGINT)
    code = wait_for(process)
    (disk / "filler").unlink(missing_ok=True)
    log = Path("log").read_text()
    if code not in {0, *_EXITS[fault]} or "Traceback" in log:
        sys.exit(f"{command}: exit {code} after a {fault}:\n{log}")
    return code != 0


def contents(folder: Path) -> dict[str, bytes | None]:
    paths = sorted(folder.rglob("*"))
    return {str(it.relative_to(folder)): it.read_bytes() if it.is_file() else None for it in paths}


def run_rounds(rounds: int, seed: int, disk: Path) -> None:
    out, draw = disk / "out", random.Random(seed)
    commands = {name: command.replace("OUT", str(out)) for name, command in _COMMANDS.items()}
    expected, seconds = {}, {}
    for name, command in commands.items():
        run_here(command)
        expected[name] = contents(out)
        shutil.rmtree(out)
        began = time.perf_counter()
        wait_for(start(command))
        seconds[name] = time.perf_counter() - began
        shutil.rmtree(out)

    tally: Counter[tuple[str, str]] = Counter()
    for number, name in zip(range(rounds), cycle(commands)):
        for fault in draw.choices(_FAULTS, k=draw.randint(1, 3)):
            delay = draw.uniform(0, seconds[name])
            tally[name, fault] += run_with_fault(commands[name], fault, delay, disk)
        if wait_for(start(commands[name])) or contents(out) != expected[name]:
            sys.exit(f"Round {number}, {name}: {[*contents(out)]}\n{Path('log').read_text()}")
        tally[name, "rounds"] += 1
        shutil.rmtree(out)
    columns = ["rounds", *_FAULTS]
    rows = [[name, *(tally[name, column] for column in columns)] for name in commands]
    rows.append(["all", *(sum(tally[name, column] for name in commands) for column in columns)])
    title = "Every round ended with the bytes of an unbroken run. Runs that each fault stopped:"
    print_table(title, ["Command", *columns], rows)
    if untried := [fault for fault in _FAULTS if not any(tally[it, fault] for it in commands)]:
        sys.exit(f"No run was stopped by: {', '.join(untried)}. That shows nothing about it.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="text with one sentence per line")
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if not asked.inside:
        unshare = ["unshare", "--map-root-user", "--mount"]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--inside"])
    # A shell's background job ignores SIGINT, and so would every command that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    corpus = asked.corpus.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        disk = Path(scratch, "disk")
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "none", disk], check=True)
        try:
            write_inputs(corpus)
            run_rounds(asked.rounds, asked.seed, disk)
        finally:
            subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    main()
