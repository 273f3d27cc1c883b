"""Run the benchmarks beside their peers, check that the outputs agree, and print tables."""

import argparse
import shutil
import tempfile
from pathlib import Path

import beyond_memory
import cleaning
import first_batch
import gil
import many_runs
import pipelines
import raw_input
import recipes
import scale
import serial_share
import shards
import startup
import stream
import tokenizing
import whole_job
from huggingface_hub import hf_hub_download
from tokenizing import BPE_PEERS, UNIGRAM_PEERS, WORDPIECE_PEERS, Case

_BERT_FILES = ("vocab.txt", "tokenizer.json", "tokenizer_config.json")
_MODELS = {
    "google-bert/bert-base-uncased": _BERT_FILES,
    "google-bert/bert-base-multilingual-cased": _BERT_FILES,
    "FacebookAI/roberta-base": ("tokenizer.json",),
    "answerdotai/ModernBERT-base": ("tokenizer.json",),
    "FacebookAI/xlm-roberta-base": ("tokenizer.json",),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("tokenizer.json",),
}
_USUAL = [
    "shards",
    "recipes",
    "gil",
    "first-batch",
    "startup",
    "tokenize",
    "pipelines",
    "raw",
    "scale",
    "cleaning",
]
_LARGE = [
    "huge",
    "raw-memory",
    "beyond-memory",
    "raw-cleaning",
    "many-documents",
    "many-runs",
    "stream",
    "serial",
    "whole-job",
]


def download(model: str, folder: Path) -> Path:
    target = folder / model.partition("/")[2]
    target.mkdir()
    for name in _MODELS[model]:
        shutil.copy(hf_hub_download(model, name), target)
    return target


def main(models: Path) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("english", type=Path, help="English text, one sentence per line")
    parser.add_argument("others", type=Path, nargs="*", help="text in other languages, to tokenize")
    parser.add_argument("--only", nargs="+", choices=_USUAL + _LARGE, default=_USUAL)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", type=Path, required=True, help=argparse.SUPPRESS)
    asked = parser.parse_args()

    uncased, multilingual, roberta, modern, xlmr, smol = (
        download(model, models) for model in _MODELS
    )
    english, repeats = asked.english, asked.repeats
    cases = [
        Case(english, uncased, WORDPIECE_PEERS),
        *(Case(each, multilingual, WORDPIECE_PEERS) for each in asked.others),
        *(Case(english, model, BPE_PEERS) for model in (roberta, modern)),
        *(Case(each, xlmr, UNIGRAM_PEERS) for each in (english, *asked.others)),
    ]

    def compare_pipelines(scratch: Path) -> None:
        *bpe, unigram = pipelines.write_all([english, *asked.others], roberta, xlmr, scratch)
        cases = [Case(english, model, BPE_PEERS) for model in (roberta, *bpe)]
        # gigatoken refuses SmolLM2's vocabulary, which lacks some bytes.
        cases += [Case(english, model, UNIGRAM_PEERS) for model in (smol, unigram)]
        tokenizing.compare(cases, asked.peers, repeats, scratch)

    benchmarks = {
        "pipelines": compare_pipelines,
        "tokenize": lambda scratch: tokenizing.compare(cases, asked.peers, repeats, scratch),
        "startup": lambda scratch: startup.compare(repeats, scratch),
        "shards": lambda scratch: shards.compare(english, uncased / "vocab.txt", scratch),
        "raw": lambda scratch: raw_input.compare(english, uncased, repeats, scratch),
        "gil": lambda scratch: gil.compare(
            [(english, uncased), *((each, multilingual) for each in asked.others[:1])],
            repeats,
            scratch,
        ),
        "first-batch": lambda scratch: first_batch.compare(english, uncased, repeats, scratch),
        "raw-memory": lambda scratch: raw_input.memory(english, uncased, scratch),
        "scale": lambda scratch: scale.compare(english, uncased, repeats, scratch),
        "recipes": lambda scratch: recipes.compare(english, uncased, repeats, scratch),
        "cleaning": lambda scratch: cleaning.compare(
            english, uncased, asked.peers, repeats, scratch
        ),
        "raw-cleaning": lambda scratch: cleaning.raw_text(
            english, uncased, asked.peers, repeats, scratch
        ),
        "many-documents": lambda scratch: cleaning.many_documents(english, uncased, scratch),
        "many-runs": lambda scratch: many_runs.compare(english, uncased, scratch),
        "stream": lambda scratch: stream.compare(english, uncased, repeats, scratch),
        "serial": lambda scratch: serial_share.compare(english, uncased, scratch),
        "whole-job": lambda scratch: whole_job.compare(english, scratch),
        "huge": lambda scratch: scale.one_file_and_many(english, uncased, scratch),
        "beyond-memory": beyond_memory.compare,
    }
    for name in asked.only:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as models:
        main(Path(models))
