"""Tokenize a file with one library at each line of input, and print the time; then save the ids.

Runs in the library's own environment. Building the tokenizer is not timed; reading the file is.
Every repeat gets a fresh tokenizer, so no word cache is warm.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def lines_of(corpus: str) -> list[str]:
    return Path(corpus).read_bytes().decode().split("\n")


def ours(model: Path, corpus: str):
    import bert_data

    tokenizer = bert_data.load_tokenizer(model / "tokenizer.json")
    tokenizer.encode_batch([])  # Builds the tries, as the others do on loading.
    return lambda: tokenizer.encode_file(corpus), lambda result: result.ids


def gigatoken(model: Path, corpus: str):
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer(str(model / "tokenizer.json"))
    source = gigatoken.TextFileSource([corpus], separator=b"\n")
    return lambda: tokenizer.encode_files(source), lambda x: awkward.flatten(x).to_numpy()


def tokie(model: Path, corpus: str):
    import tokie

    tokenizer = tokie.Tokenizer.from_json(str(model / "tokenizer.json"))
    return lambda: tokenizer.encode_files([corpus], separator=b"\n"), lambda result: result[0]


def nanotoken(model: Path, corpus: str):
    import nanotoken

    tokenizer = nanotoken.Tokenizer(str(model / "tokenizer.json"))
    source = nanotoken.TextFileSource([corpus], separator="\n")
    return lambda: tokenizer.encode_files(source, add_special_tokens=False), lambda x: x.ids


def tokenizers(model: Path, corpus: str):
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return (
        lambda: tokenizer.encode_batch(lines_of(corpus), add_special_tokens=False),
        lambda result: [id_ for encoding in result for id_ in encoding.ids],
    )


def tensorflow_text(model: Path, corpus: str):
    import tensorflow as tf
    import tensorflow_text

    config = json.loads((model / "tokenizer_config.json").read_text())
    tokenizer = tensorflow_text.FastBertTokenizer(
        lines_of(str(model / "vocab.txt"))[:-1],
        lower_case_nfd_strip_accents=config["do_lower_case"],
    )
    # One call uses one thread, so tf.data spreads batches over the cores.
    lines = tf.data.TextLineDataset(corpus, buffer_size=1 << 20).batch(2048)
    batches = lines.map(lambda x: tokenizer.tokenize(x).flat_values, tf.data.AUTOTUNE)
    return lambda: list(batches.as_numpy_iterator()), np.concatenate


if __name__ == "__main__":
    library, model, corpus, ids_file = sys.argv[1:]
    for _ in sys.stdin:
        encode, ids_of = globals()[library](Path(model), corpus)
        result = None  # Freeing the last result is not the library's work either.
        start = time.perf_counter()
        result = encode()
        print(time.perf_counter() - start, flush=True)
    np.save(ids_file, np.asarray(ids_of(result), np.int32))
