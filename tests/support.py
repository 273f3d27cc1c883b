"""Corpora and helpers that several test modules use."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

import bert_data

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
ENGLISH, KOREAN = SAMPLES = [ROOT / "sample_corpus" / name for name in ("en.txt", "ko.txt")]
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
COMMAND = [sys.executable, "-m", "bert_data"]

# Each of these takes its own path through the tokenizer.
TRICKY = (
    "aAbZ09 \t.,'#$<>[]\0\x0b\x1c\x7f\x85\xa0\xadéÉßİΣσςǅ\u0301\u0323\u0344\u037e\u09cb\u1b44"
    "\u1fef\u2000\u200b\u2028\u2260\u3000\u302e\u302f。世界\uf900가각한\u1100\u1161が\ufeff\ufffd"
    "\U0001d165\U0001d160😀\U00020000\U0002f800\U000e0001"
)
lines_of_text = st.text(
    st.sampled_from(TRICKY) | st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=40
)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_vocab(path, tokens):
    return write(path, "".join(f"{token}\n" for token in tokens))


def contents(folder, pattern="*"):
    found = {path.name: path.read_bytes() for path in sorted(Path(folder).glob(pattern))}
    assert found
    return found


def tree(folder):
    """The content of every file below a folder, by its path from there."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def shard_bytes(folder):
    return contents(folder, "*-of-*")


def load_all(path, **options):
    [batch] = bert_data.open_dataset(path, **options).batches(10**9)
    return batch


def true_ids(batch):
    """`input_ids` with the masks undone."""
    ids = batch["input_ids"].copy()
    if "masked_lm_weights" in batch:
        rows, slots = np.nonzero(batch["masked_lm_weights"])
        ids[rows, batch["masked_lm_positions"][rows, slots]] = batch["masked_lm_ids"][rows, slots]
    return ids


def is_predicted(batch):
    flags = np.zeros(batch["input_ids"].shape, bool)
    rows, slots = np.nonzero(batch["masked_lm_weights"])
    flags[rows, batch["masked_lm_positions"][rows, slots]] = True
    return flags


def in_own_mounts(setup, command, **options):
    """Run a command where these mounts are made, which nothing else sees."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs Linux's user namespaces")
    script = f'{setup} && exec "$@"'
    command = [*unshare, "sh", "-c", script, "sh", *map(str, command)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def is_within_sampling_error(hits, trials, probability):
    return abs(hits - trials * probability) <= 4 * (trials * probability * (1 - probability)) ** 0.5


class PositionCorpus:
    """Every token is unique, and its id says where in the corpus it stands."""

    FIRST_ID = 8
    PAD, UNK, CLS, SEP, MASK = 3, 4, 5, 6, 7

    def __init__(self, folder, documents=60, seed=0):
        draw = random.Random(seed)
        words, texts, places = [], [], []
        for document in range(documents):
            lines = []
            for sentence in range(draw.randint(1, 25)):
                length = draw.choice([1, 3, 8, 12, 20, 30, 150 if draw.random() < 0.2 else 15])
                line = [f"d{document}s{sentence}t{token}" for token in range(length)]
                places += [(document, token == 0, token == length - 1) for token in range(length)]
                words += line
                lines.append(" ".join(line))
            texts.append("\n".join(lines))
        self.text = write(folder / "corpus.txt", "\n\n".join(texts) + "\n")
        # [PAD] is not 0 here, so that padding with 0 shows.
        unused = [f"[unused{n}]" for n in range(3)]
        self.vocab = write_vocab(folder / "vocab.txt", unused + SPECIALS + words)
        self.size = len(words)
        columns = np.array([(-1, 0, 0)] * self.FIRST_ID + places).T
        self.document_of, self.starts_sentence, self.ends_sentence = columns
        # Only these documents have a line that a pair may be cut in.
        is_long = np.array([False] * self.FIRST_ID + [word.endswith("t149") for word in words])
        self.is_near_a_long_line = np.isin(self.document_of, self.document_of[is_long])

    def create(self, folder, **options):
        bert_data.create_pretraining(self.text, self.vocab, folder, **options)
        return load_all(folder)

    def segments(self, batch):
        """Each instance's stretches of text between [CLS] and the [SEP]s, with the masks undone."""
        for ids, mask in zip(true_ids(batch), batch["input_mask"], strict=True):
            ids = ids[: mask.sum()]
            assert ids[0] == self.CLS and ids[-1] == self.SEP
            parts = np.split(ids[1:], np.flatnonzero(ids[1:] == self.SEP)[:-1] + 1)
            yield [part[:-1] for part in parts]

    def is_stretch_of_one_document(self, ids):
        same_document = self.document_of[ids[0]] == self.document_of[ids[-1]] >= 0
        return same_document and (np.diff(ids) == 1).all()
