"""Training a vocabulary: our algorithms beside Hugging Face's trainers, as whole processes."""

import argparse
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import BERT_DATA, Run, machine, median_of, print_table, run

_TOKENIZERS = """
import sys
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

corpus, folder, size, casing = sys.argv[1:]
tokenizer = Tokenizer(models.WordPiece())
tokenizer.normalizer = normalizers.BertNormalizer(lowercase=casing == "--lower-case")
tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
trainer = trainers.WordPieceTrainer(vocab_size=int(size), special_tokens=special)
tokenizer.train([corpus], trainer)
tokenizer.model.save(folder)
"""
_TOKENIZERS_BYTE_LEVEL = """
import sys
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

corpus, folder, size = sys.argv[1:]
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
trainer = trainers.BpeTrainer(vocab_size=int(size), special_tokens=special)
trainer.initial_alphabet = pre_tokenizers.ByteLevel.alphabet()
tokenizer.train_from_iterator((line.rstrip() for line in open(corpus, encoding="utf-8")), trainer)
tokenizer.save(f"{folder}/tokenizer.json")
"""


def compare(
    corpus: Path, held_out: Path, size: int, lower_case: bool, repeats: int, scratch: Path
) -> None:
    import tokenizers

    casing = "--lower-case" if lower_case else "--no-lower-case"
    build = [*BERT_DATA, "build-vocab", corpus, "--output-dir", scratch, "--vocab-size", size]
    python, library = [sys.executable, "-c"], f"tokenizers {tokenizers.__version__}"
    commands = {f"{library}, WordPiece": [*python, _TOKENIZERS, corpus, scratch, size, casing]}
    for name in "wordpiece", "bpe", "unigram":
        commands[f"--algorithm {name}"] = [*build, "--algorithm", name, casing]
    commands[f"{library}, byte-level BPE"] = [
        *python,
        _TOKENIZERS_BYTE_LEVEL,
        corpus,
        scratch,
        size,
    ]
    commands["--algorithm byte-bpe"] = [*build, "--algorithm", "byte-bpe"]

    def afresh(command: list[object]) -> Run:
        shutil.rmtree(scratch)
        scratch.mkdir()
        return run(command)

    rows = []
    for name, command in commands.items():
        timed = median_of(repeats, partial(afresh, command))
        if name.startswith(library):
            baseline = timed.seconds
        judge = [*BERT_DATA, "vocab", "report", held_out, "--vocab", scratch, "--json"]
        judge += [casing] * (casing in command)
        [verdict] = json.loads(run(judge).output.splitlines()[-1])
        quality = [f"{verdict['size']:,}", f"{verdict['cost']:,}", f"{verdict['unk_rate']:.3%}"]
        rows.append([name, *quality, f"{timed.seconds:.1f}", f"{baseline / timed.seconds:.1f}"])
    print_table(
        f"Trained on {corpus.name}, judged on {held_out}, on {machine()}",
        ["Trainer", "Size", "Held-out cost", "[UNK] words", "Seconds", "Times tokenizers' speed"],
        rows,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--size", type=int, default=30000)
    parser.add_argument("--lower-case", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        compare(**vars(parser.parse_args()), scratch=Path(scratch))
