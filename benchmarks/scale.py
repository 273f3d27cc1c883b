"""Time and memory as the corpus grows."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from measure import BERT_DATA, Run, machine, median_of, print_table, run

_FILES = 10_000


def respelled(text: bytes, number: int) -> bytes:
    """Each number respells some English endings in its own way, so the distinct words grow too."""
    mark = bytes([97 + number % 26, 97 + number // 26 % 26])
    for ending in (b"ion", b"ing", b"ed", b"er", b"es") if number else ():
        text = text.replace(ending + b" ", ending + mark + b" ")
    return text


def varied_copies(corpus: Path, copies: int) -> Iterator[bytes]:
    text = corpus.read_bytes()
    return (respelled(text, number) + b"\n" for number in range(copies))


def write_corpus(path: Path, corpus: Path, copies: int) -> Path:
    with path.open("wb") as file:
        file.writelines(varied_copies(corpus, copies))
    return path


def _timed(repeats: int, out: Path, *arguments: object) -> Run:
    def once() -> Run:
        shutil.rmtree(out, ignore_errors=True)
        return run([*BERT_DATA, *arguments, "--output-dir", out])

    return median_of(repeats, once) if repeats else once()


def compare(corpus: Path, vocab: Path, repeats: int, scratch: Path) -> None:
    """The corpus, and once ten times as much."""
    large, out, rows = write_corpus(scratch / "large.txt", corpus, 10), scratch / "out", []
    for command, *options in (
        ("build-vocab", "--lower-case"),
        ("create-pretraining", "--vocab", vocab),
    ):
        small, big = (
            _timed(n, out, command, x, *options) for x, n in ((corpus, repeats), (large, 0))
        )
        times = [f"{small.seconds:.1f}", f"{big.seconds:.1f}", f"{big.seconds / small.seconds:.1f}"]
        rows.append([f"`{command}`", *times, f"{small.megabytes:.0f}", f"{big.megabytes:.0f}"])
    sizes = [f"{path.stat().st_size / 1e6:.0f} MB" for path in (corpus, large)]
    header = [
        "Command",
        *(f"Seconds, {x}" for x in sizes),
        "Ratio",
        *(f"Memory, {x}" for x in sizes),
    ]
    print_table(f"Growth, on {machine()}", header, rows)


def one_file_and_many(corpus: Path, vocab: Path, scratch: Path) -> None:
    """Forty times the corpus. One pass, so that the shards fit an ordinary disk."""
    copies, out, rows, hashes = 40, scratch / "out", [], []
    (scratch / "many").mkdir()
    for number, copy in enumerate(varied_copies(corpus, copies)):
        documents, parts = copy.split(b"\n\n"), _FILES // copies
        for part in range(parts):
            some = documents[len(documents) * part // parts : len(documents) * (part + 1) // parts]
            (scratch / "many" / f"{number:02d}-{part:03d}").write_bytes(b"\n\n".join(some))
    whole = write_corpus(scratch / "huge.txt", corpus, copies)
    for name, path in ("one file", whole), (f"{_FILES:,} files", scratch / "many"):
        result = _timed(0, out, "create-pretraining", path, "--vocab", vocab, "--dupe-factor", 1)
        hashes.append(json.loads((out / "manifest.json").read_text("utf-8"))["shards"])
        rows.append([f"`create-pretraining --dupe-factor 1`, {name}", result])
    rows.append(["`build-vocab`, one file", _timed(0, out, "build-vocab", whole, "--lower-case")])
    print_table(
        f"{whole.stat().st_size / 1e9:.1f} GB, on {machine()}",
        ["Command", "Seconds", "Memory, MB"],
        [[name, f"{each.seconds:.0f}", f"{each.megabytes:.0f}"] for name, each in rows],
    )
    if hashes[0] != hashes[1]:
        raise SystemExit("One file and many gave different shards.")
