"""Does the stream teach as well as shards? Train a tiny BERT on each, for the same steps."""

import argparse
import shutil
import statistics
import tempfile
from itertools import islice
from pathlib import Path

import torch
import transformers
from measure import machine, print_table
from torch.utils.data import DataLoader

import bert_data
from bert_data.inspection.dataset import Dataset

_VOCAB_SIZE, _LENGTH, _BATCH_SIZE, _STORED_PASSES = 8000, 128, 32, 10
_RECIPE = {"objective": "mlm", "pack": True, "max_seq_length": _LENGTH}
_SEEDS = (0, 1, 2)
_CONFIG = transformers.BertConfig(
    vocab_size=_VOCAB_SIZE,
    num_hidden_layers=2,
    hidden_size=64,
    intermediate_size=256,
    num_attention_heads=2,
    hidden_dropout_prob=0,
    attention_probs_dropout_prob=0,
)


def _losses(model: transformers.BertForMaskedLM, batch: dict) -> torch.Tensor:
    """Each prediction's loss. The head is most of so small a model, so it runs only on those."""
    labels = batch.pop("labels")
    hidden = model.bert(**batch).last_hidden_state[labels >= 0]
    return torch.nn.functional.cross_entropy(
        model.cls(hidden), labels[labels >= 0], reduction="none"
    )


def _loader(data: Dataset, shuffle: bool = False) -> DataLoader:
    return DataLoader(data.to_torch(), _BATCH_SIZE, shuffle, collate_fn=bert_data.Collator(_CONFIG))


def _eval_loss(loader: DataLoader, steps: int, seed: int, held_out: list[dict]) -> float:
    transformers.set_seed(seed)
    model = transformers.BertForMaskedLM(_CONFIG)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, betas=(0.9, 0.98), fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for batch in islice(loader, steps):
        _losses(model, batch).mean().backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    with torch.inference_mode():
        return float(torch.cat([_losses(model, dict(batch)) for batch in held_out]).mean())


def _megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.iterdir()) / 1e6:.0f} MB"


def compare(corpus: Path, passes: int, scratch: Path) -> None:
    """A seed sets the data and the weights. All are judged on the eval shards of the first."""
    vocab, store, shards = (scratch / name for name in ("vocab", "store", "shards"))
    bert_data.build_vocab(corpus, vocab, vocab_size=_VOCAB_SIZE, character_coverage=0.999)
    bert_data.encode(corpus, vocab, store, eval_fraction=0.02)
    steps = passes * len(bert_data.open_stream(store, **_RECIPE)) // _BATCH_SIZE
    held_out, from_stream, from_shards = [], [], []
    for seed in _SEEDS:
        options = _RECIPE | {"random_seed": seed}
        shutil.rmtree(shards, ignore_errors=True)
        bert_data.create_pretraining(store, None, shards, dupe_factor=_STORED_PASSES, **options)
        held_out = held_out or list(_loader(bert_data.open_dataset(shards, "eval")))
        stream = bert_data.open_stream(store, tokens=steps * _BATCH_SIZE * _LENGTH, **options)
        from_stream.append(_eval_loss(_loader(stream), steps, seed, held_out))
        loader = _loader(bert_data.open_dataset(shards), shuffle=True)
        from_shards.append(_eval_loss(loader, steps, seed, held_out))
    print_table(
        f"Eval loss after {passes} passes over {corpus.name}, in {steps:,} steps, on {machine()}",
        ["Rows from", *(f"Seed {seed}" for seed in _SEEDS), "Mean", "Disk"],
        [
            (name, *(f"{it:.3f}" for it in (*losses, statistics.mean(losses))), _megabytes(folder))
            for name, losses, folder in (
                ("stream", from_stream, store),
                ("shards", from_shards, shards),
            )
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--passes", type=int, default=4, choices=range(1, _STORED_PASSES + 1))
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(asked.corpus, asked.passes, Path(scratch))
