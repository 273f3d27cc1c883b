"""Random Bs from the whole corpus: the cost for many sources, and the rows of release 0.3.0."""

import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import xxhash
from support import SPECIALS, shard_bytes, write, write_vocab

from bert_data import create_pretraining, encode, open_stream
from bert_data.sampling.stream import blocks, stores

pytestmark = pytest.mark.slow

OPTIONS = {"objective": "nsp", "random_next_from": "corpus", "max_seq_length": 32}


def encode_sources(directory, source_count):
    """Encode sources that differ in size and weight. The first is a single long document."""
    vocab = write_vocab(directory / "vocab.txt", [*SPECIALS, *(f"w{n}" for n in range(997))])
    sources = []
    for index in range(source_count):
        lines = [
            " ".join(f"w{(index * 131 + line * 17 + word) % 997}" for word in range(3 + line % 9))
            + "\n" * (1 + (index > 0 and line % 7 == 6))
            for line in range(30 + 40 * (index % 4 == 0))
        ]
        path = write(directory / f"{index}.txt", "".join(lines))
        sources.append({"name": f"s{index}", "inputs": path, "repeat": 1 + index % 3 / 2})
    encode(vocab=vocab, output_dir=directory / "store", sources=sources)
    return directory / "store"


def read_stream(store):
    batches = open_stream(store, **OPTIONS).batches(64)
    return b"".join(batch["input_ids"].tobytes() for batch in batches)


def write_shards(store):
    with TemporaryDirectory(dir=store.parent) as directory:
        create_pretraining(store, None, directory, workers=1, dupe_factor=2, **OPTIONS)
        return b"".join(shard_bytes(Path(directory)).values())


def count_python_calls(function, *arguments):
    """Count the calls of the package's functions, in every thread."""
    call_count = 0

    def count_call(frame, event, argument):
        nonlocal call_count
        call_count += event == "call" and "/bert_data/" in frame.f_code.co_filename

    threading.setprofile_all_threads(count_call)
    try:
        function(*arguments)
    finally:
        threading.setprofile_all_threads(None)
    return call_count


@pytest.mark.parametrize(("make_rows", "source_count"), [(read_stream, 8), (write_shards, 24)])
def test_random_next_from_corpus_with_many_sources_does_linear_work(
    tmp_path, make_rows, source_count
):
    small_store = encode_sources(tmp_path / "small", source_count)
    large_store = encode_sources(tmp_path / "large", 4 * source_count)
    make_rows(small_store)  # Imports and compilation are not counted.
    small_count = count_python_calls(make_rows, small_store)
    assert 2 < count_python_calls(make_rows, large_store) / small_count < 4.4


@pytest.mark.parametrize(
    ("make_rows", "expected_hash"),
    [(read_stream, "fd42e0e3ffc506f7"), (write_shards, "c1d217ec4a6f200a")],
)
def test_random_next_from_corpus_gives_the_released_rows(
    tmp_path, monkeypatch, make_rows, expected_hash
):
    monkeypatch.setattr(blocks, "BLOCK_TOKENS", 8)
    monkeypatch.setattr(blocks, "WINDOW_TOKENS", 256)
    monkeypatch.setattr(stores, "SNAP_TOKENS", 2)
    assert xxhash.xxh3_64_hexdigest(make_rows(encode_sources(tmp_path, 9))) == expected_hash
