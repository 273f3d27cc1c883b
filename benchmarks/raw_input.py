"""Raw files to shards: against the same text already split, and against other pipelines."""

import csv
import gzip
import json
import shutil
import statistics
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import BERT_DATA, Run, machine, print_table, run

_RECIPE = "--objective mlm --cross-documents --masking none --dupe-factor 1 --max-seq-length 512"
_COPIES = 5
_SENTENCES_IN_A_PARAGRAPH = 5
_PEER_SCRIPT = Path(__file__).with_name("raw_input_peers.py")
_TABLE = pa.schema({"id": pa.int64(), "text": pa.string()})

Rows = Iterable[dict[str, object]]


def rows_of(corpus: Path, copies: int) -> Iterator[dict[str, object]]:
    """A row for each document of each copy."""
    texts = list(documents_in(corpus.read_text("utf-8")))
    return ({"id": number, "text": text} for number, text in enumerate(texts * copies))


def documents_in(text: str) -> Iterator[str]:
    """Each document, with its sentences joined into paragraphs."""
    step = _SENTENCES_IN_A_PARAGRAPH
    for document in text.strip().split("\n\n"):
        lines = document.split("\n")
        yield "\n".join(" ".join(lines[at : at + step]) for at in range(0, len(lines), step))


def write_json_lines(path: Path, rows: Rows) -> Path:
    is_packed = path.suffix == ".gz"
    with gzip.open(path, "wb", compresslevel=1) if is_packed else path.open("wb") as file:
        file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n".encode() for row in rows)
    return path


def _write_json(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows):
            file.write(("," if number else "[") + json.dumps(row, ensure_ascii=False))
        file.write("]")


def _write_delimited(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(
            file, _TABLE.names, delimiter="," if path.suffix == ".csv" else "\t"
        )
        writer.writeheader()
        writer.writerows(rows)


def _write_columns(path: Path, rows: Rows) -> None:
    new_writer = pq.ParquetWriter if path.suffix == ".parquet" else pa.ipc.new_stream
    rows = iter(rows)
    with new_writer(path, _TABLE) as writer:
        while batch := list(islice(rows, 1000)):  # as `datasets` writes them
            writer.write_batch(pa.RecordBatch.from_pylist(batch, _TABLE))


_WRITERS = {
    "jsonl": write_json_lines,
    "jsonl.gz": write_json_lines,
    "json": _write_json,
    "csv": _write_delimited,
    "tsv": _write_delimited,
    "parquet": _write_columns,
    "arrow": _write_columns,
}


def _create(text: Path, vocab: Path, out: Path, *options: object) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    arguments = [text, "--vocab", vocab, "--output-dir", out, *_RECIPE.split(), *options]
    return run([*BERT_DATA, "create-pretraining", *arguments])


def _manifest(out: Path) -> dict:
    return json.loads((out / "manifest.json").read_text())


def compare(corpus: Path, vocab: Path, repeats: int, scratch: Path) -> None:
    raw = write_json_lines(scratch / "raw.jsonl", rows_of(corpus, _COPIES))
    split = scratch / "split.txt"
    split.write_bytes((corpus.read_bytes() + b"\n") * _COPIES)
    jobs = {
        "already split": (split, "--workers", 2),
        "JSON Lines": (raw, "--workers", 2),
        "JSON Lines, one worker": (raw, "--workers", 1),
        "JSON Lines, `--verbatim`": (raw, "--workers", 2, "--verbatim"),
    }
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    _create(corpus, vocab, scratch / "out")  # Fills the kernel cache.
    for _ in range(repeats):  # In turns, so that a slow minute slows them all.
        for name, (text, *options) in jobs.items():
            runs[name].append(_create(text, vocab, scratch / name, *options))
    two, one = (_manifest(scratch / name)["shards"] for name in list(jobs)[1:3])
    if two != one:
        raise SystemExit("One worker and two gave different shards.")

    tokens = _manifest(scratch / "JSON Lines, `--verbatim`")["statistics"]["tokens"]
    parts = scratch / "parts"  # datatrove gives each task whole files.
    parts.mkdir()
    for half in range(2):
        write_json_lines(parts / f"{half}.jsonl", islice(rows_of(corpus, _COPIES), half, None, 2))
    for peer, name in ("datatrove", "datatrove, two tasks"), ("datasets", "`datasets.map`, two"):
        result = run([sys.executable, _PEER_SCRIPT, peer, parts, vocab, scratch / peer])
        # Hugging Face departs from Google on a rare word, such as one with a final capital sigma.
        if abs((theirs := int(result.output.split()[-1])) - tokens) > tokens / 100_000:
            raise SystemExit(f"{peer} gave {theirs:,} tokens, and we {tokens:,}.")
        runs[name] = [result]

    seconds = {name: statistics.median(it.seconds for it in each) for name, each in runs.items()}
    rows = [
        [
            name,
            f"{seconds[name]:.1f}",
            f"{seconds[name] / seconds['already split']:.2f}",
            f"{max(it.megabytes for it in runs[name]):.0f}",
        ]
        for name in runs
    ]
    header = ["Input or peer", "Seconds", "Times as long as already split", "Memory, MB"]
    print_table(f"{raw.stat().st_size / 1e6:.0f} MB of raw input, on {machine()}", header, rows)


def memory(corpus: Path, vocab: Path, scratch: Path) -> None:
    """A gigabyte in each format, which must all give the same shards, and one huge line."""
    copies, out, results, shards = -(-(10**9) // corpus.stat().st_size), scratch / "out", {}, []
    for suffix, write in _WRITERS.items():
        path = scratch / f"raw.{suffix}"
        write(path, rows_of(corpus, copies))
        results[f"1 GB, `.{suffix}`"] = _create(path, vocab, out)
        shards.append(_manifest(out)["shards"])
        path.unlink()
    line = (corpus.read_bytes().replace(b"\n", b" ") * 2)[: 60 * 10**6].decode(errors="ignore")
    huge = write_json_lines(scratch / "line.jsonl", [{"text": line}])
    results["a 60 MB line of JSON"] = _create(huge, vocab, out)
    results["the same, `--verbatim`"] = _create(huge, vocab, out, "--verbatim")
    (scratch / "line.txt").write_text(line, "utf-8")
    results["a 60 MB line of text"] = _create(scratch / "line.txt", vocab, out)
    rows = [[name, f"{it.megabytes:.0f}"] for name, it in results.items()]
    print_table(f"Memory on raw input, on {machine()}", ["Input", "Memory, MB"], rows)
    if any(each != shards[0] for each in shards):
        raise SystemExit("The formats gave different shards.")
