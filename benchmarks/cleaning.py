"""What cleaning costs, how it compares with datatrove's MinHash, and how it grows."""

import json
import random
import re
import shutil
import statistics
from bisect import bisect
from pathlib import Path

from measure import BERT_DATA, Run, machine, print_table, run, summary
from raw_input import documents_in, write_json_lines
from scale import varied_copies

_PEER_SCRIPT = Path(__file__).with_name("minhash_peer.py")
_NEAR = "--drop-near-duplicates"
_OPTIONS = [
    "",
    "--drop-duplicates",
    _NEAR,
    "--drop-junk",
    "--drop-boilerplate 10",
    "--eval-fraction 0.01",
]
_PLANTED = 600
_SIMILARITIES = [0, 0.5, 0.6, 0.7, 0.8, 0.9]


def _create(corpus: Path, model: Path, out: Path, options: str) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    paths = [corpus, "--vocab", model, "--output-dir", out]
    return run([*BERT_DATA, "create-pretraining", *paths, "--dupe-factor", 1, *options.split()])


def compare(corpus: Path, model: Path, peers: Path, repeats: int, scratch: Path) -> None:
    rounds = [
        [_create(corpus, model, scratch / "out", options).seconds for options in _OPTIONS]
        for _ in range(repeats + 1)
    ]
    medians = [statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]
    print_table(
        f"Cleaning {corpus.name}, with --dupe-factor 1, on {machine()}",
        ["Option", "Seconds", "Times as long"],
        [
            (options or "none", f"{seconds:.2f}", f"{seconds / medians[0]:.2f}")
            for options, seconds in zip(_OPTIONS, medians, strict=True)
        ],
    )
    _against_datatrove(corpus, model, peers, scratch)


def _against_datatrove(corpus: Path, model: Path, peers: Path, scratch: Path) -> None:
    """Both get the corpus, and copies of some documents with up to a tenth of the words changed."""
    draw = random.Random(0)
    documents = corpus.read_text("utf-8").strip().split("\n\n")
    originals = draw.sample([n for n, each in enumerate(documents) if len(each) > 1500], _PLANTED)
    copies = range(len(documents), len(documents) + _PLANTED)
    documents += [_edited(documents[number], draw) for number in originals]

    text = scratch / "planted.txt"
    text.write_text("\n\n".join(documents), "utf-8")
    (scratch / "parts").mkdir()
    for part in range(2):
        rows = [{"id": str(n), "text": each} for n, each in enumerate(documents)][part::2]
        write_json_lines(scratch / "parts" / f"{part}.jsonl", rows)
    ours = _create(text, model, scratch / "out", _NEAR)
    theirs = run([peers, _PEER_SCRIPT, scratch / "parts", scratch / "datatrove"])
    print_table(
        "Near-duplicates",
        ["Program", "Seconds", "Times as long"],
        [
            (name, f"{each.seconds:.1f}", f"{each.seconds / ours.seconds:.0f}")
            for name, each in {"ours, text to shards": ours, "datatrove's MinHash": theirs}.items()
        ],
    )

    first_lines = [1]
    for document in documents:
        first_lines.append(first_lines[-1] + document.count("\n") + 2)
    listed = (scratch / "out" / "dropped.jsonl").read_bytes().splitlines()
    dropped = [
        {bisect(first_lines, json.loads(line)["line"]) - 1 for line in listed},
        set(json.loads(re.findall(r"^\[[\d, ]*\]$", theirs.output, re.M)[-1])),
    ]
    pairs: dict[float, list[set[int]]] = {least: [] for least in _SIMILARITIES}
    for original, copy in zip(originals, copies, strict=True):
        similarity = _jaccard(documents[original], documents[copy])
        pairs[_SIMILARITIES[bisect(_SIMILARITIES, similarity) - 1]].append({original, copy})
    rows = [
        (f"from {least}", len(some), *(sum(bool(it & each) for it in some) for each in dropped))
        for least, some in pairs.items()
    ]
    others = [len(each - {*originals, *copies}) for each in dropped]
    print_table(
        "Planted pairs that lose a document",
        ["Exact Jaccard of word 5-grams", "Pairs", "Ours", "datatrove"],
        [*rows, ("other documents dropped", "", *others)],
    )


def _edited(document: str, draw: random.Random) -> str:
    rate = draw.uniform(0, 0.1)
    return re.sub(r"[a-z]+", lambda word: "edit" if draw.random() < rate else word[0], document)


def _jaccard(*texts: str) -> float:
    words = (re.findall(r"[^\W_]+", text.lower()) for text in texts)
    one, other = ({tuple(each[n : n + 5]) for n in range(len(each) - 4)} for each in words)
    return len(one & other) / len(one | other)


def raw_text(corpus: Path, model: Path, peers: Path, repeats: int, scratch: Path) -> None:
    """Five copies of the corpus as JSON Lines, respelled so that hardly any is a duplicate."""
    texts = (text for copy in varied_copies(corpus, 5) for text in documents_in(copy.decode()))
    rows = [{"id": str(number), "text": text} for number, text in enumerate(texts)]
    parts, out = scratch / "parts", scratch / "out"
    parts.mkdir()
    for part in range(2):
        write_json_lines(parts / f"{part}.jsonl", rows[part::2])

    def ours(command: str) -> Run:
        name, *options = command.split()
        shutil.rmtree(out, ignore_errors=True)
        vocab = ["--vocab", model] if name == "encode" else []
        return run([*BERT_DATA, name, parts, *vocab, "--output-dir", out, *options])

    pairs = [
        ("encode --verbatim", "encode --verbatim --clean"),
        ("encode --language en", "encode"),
        ("encode --verbatim", "encode --verbatim --keep-language en"),
    ]
    commands = [*dict.fromkeys(each for pair in pairs for each in pair), "clean --clean"]
    rounds = [[ours(command) for command in commands] for _ in range(repeats + 1)]
    runs = dict(zip(commands, map(summary, zip(*rounds[1:], strict=True)), strict=True))
    runs["datatrove"] = run([peers, _PEER_SCRIPT, parts, scratch / "datatrove", "whole"])
    table = []
    for names in *pairs, ("clean --clean", "datatrove"):
        before, after = (runs[name] for name in names)
        ratio = f"{after.seconds / before.seconds:.2f}"
        times = f"{after.seconds:.1f}", f"{after.megabytes:.0f} MB", f"{before.seconds:.1f}"
        table.append((names[1], *times[:2], names[0], times[2], ratio))
    header = ["Command", "Seconds", "Memory", "Against", "Seconds", "Times as long"]
    print_table(f"Cleaning five copies of {corpus.name}, on {machine()}", header, table)


def many_documents(corpus: Path, model: Path, scratch: Path) -> None:
    """Documents of twelve random words, a tenth of which are copies of one."""
    words = re.findall(r"[a-z]+", corpus.read_text("utf-8")[:2_000_000])
    commands = ["encode --clean --min-document-tokens 5", "clean --clean"]
    rows = []
    for count in 1_000_000, 10_000_000:
        draw = random.Random(0)
        with (scratch / "short.txt").open("w") as file:
            for number in range(count):
                file.write(
                    " ".join(draw.choices(words, k=12) if number % 10 else words[:12]) + "\n"
                )
        for command in commands:
            name, *options = command.split()
            options += ["--vocab", model] if name == "encode" else []
            shutil.rmtree(scratch / "out", ignore_errors=True)
            paths = [scratch / "short.txt", "--output-dir", scratch / "out"]
            done = run([*BERT_DATA, name, *paths, "--document-end", "line", *options])
            with (scratch / "out" / "dropped.jsonl").open("rb") as listed:
                dropped = sum(1 for _ in listed)
            assert dropped >= count // 10 - 1
            figures = f"{dropped:,}", f"{done.seconds:.1f}", f"{done.megabytes:.0f} MB"
            rows.append((command, f"{count:,}", *figures))
    header = ["Command", "Documents", "Dropped", "Seconds", "Memory"]
    print_table(f"Short documents, on {machine()}", header, rows)
