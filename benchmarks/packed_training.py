"""Does packing teach more in a step? Train a tiny BERT on short documents, padded and packed."""

import argparse
import statistics
import tempfile
import time
from itertools import chain, islice, repeat
from pathlib import Path

import torch
import transformers
from measure import machine, print_table
from torch.utils.data import DataLoader

import bert_data

_VOCAB_SIZE, _LENGTH, _BATCH_SIZE = 2000, 128, 16
_SEEDS = (0, 1, 2)


def _train(shards: Path, seed: int, steps: int) -> transformers.BertForMaskedLM:
    transformers.set_seed(seed)
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=_VOCAB_SIZE, num_hidden_layers=2, **sizes)
    model = transformers.BertForMaskedLM(config)
    dataset = bert_data.open_dataset(shards).to_torch(seed=seed)
    loader = DataLoader(dataset, _BATCH_SIZE, shuffle=True, collate_fn=bert_data.Collator(config))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for batch in islice(chain.from_iterable(repeat(loader)), steps):
        model(**batch).loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model.eval()


@torch.inference_mode()
def _eval_loss(model: transformers.BertForMaskedLM, shards: Path) -> float:
    dataset = bert_data.open_dataset(shards, "eval").to_torch()
    total = predictions = 0
    for batch in DataLoader(dataset, 256, collate_fn=bert_data.Collator(model.config)):
        count = int((batch["labels"] != -100).sum())
        total += count * float(model(**batch).loss)
        predictions += count
    return total / predictions


def compare(corpus: Path, reading: dict[str, object], steps: int, scratch: Path) -> None:
    """Both models are judged on the same padded instances, with the same masks."""
    vocab, padded, packed = (scratch / name for name in ("vocab", "padded", "packed"))
    bert_data.build_vocab(
        corpus, vocab, vocab_size=_VOCAB_SIZE, character_coverage=0.999, **reading
    )
    recipe = {"objective": "mlm", "masking": "none", "dupe_factor": 1, "max_seq_length": _LENGTH}
    rows = []
    for shards in padded, packed:
        options = recipe | reading | {"eval_fraction": 0.1, "pack": shards == packed}
        train = bert_data.create_pretraining(corpus, vocab, shards, **options)["splits"]["train"]
        start = time.perf_counter()
        losses = [_eval_loss(_train(shards, seed, steps), padded) for seed in _SEEDS]
        seconds = (time.perf_counter() - start) / len(_SEEDS)
        figures = [f"{each:.3f}" for each in (*losses, statistics.mean(losses))]
        tokens = _BATCH_SIZE * train["tokens"] / train["instances"]
        rows.append([shards.name, f"{tokens:,.0f}", *figures, f"{seconds:.0f}"])
    print_table(
        f"Eval loss after {steps:,} steps of {_BATCH_SIZE} rows of {corpus.name}, on {machine()}",
        ["Rows", "Tokens in a step", *(f"Seed {seed}" for seed in _SEEDS), "Mean", "Seconds"],
        rows,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a table of short documents")
    parser.add_argument("--text-key", action="append", required=True)
    parser.add_argument("--language", default="en")
    parser.add_argument("--steps", type=int, default=1000)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        reading = {"text_key": asked.text_key, "language": asked.language}
        compare(asked.corpus, reading, asked.steps, Path(scratch))
