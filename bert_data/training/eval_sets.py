"""The held-out documents that go with a training dataset, as a dataset for each source."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import DEFAULT_SOURCE
from bert_data.sampling.batch import POSITIONS, SEQUENCE_IDS, WEIGHTS, Batch
from bert_data.shards.selection import Selection
from bert_data.shards.sequence_sources import SequenceSources, read_sequence_sources
from bert_data.shards.shard_set import ShardSet
from bert_data.training.dynamic_masks import DynamicMasks
from bert_data.training.libraries import torch
from bert_data.training.stream_dataset import StreamDataset
from bert_data.training.torch_loader import TorchDataset

MAX_SAMPLE_ROWS = 2048  # of each source
_MIN_SAMPLE_ROWS, _MIN_TOTAL_SAMPLE_ROWS = 8, 32
_SELECTION_SAMPLE_ROWS = 256
_MAX_EVALUATION_COUNT = 10
# Eval rows for each training row. With no backward pass, that is about 5% of the compute.
_EVAL_ROW_FRACTION = 0.15

_log = logging.getLogger(__name__)


class EvalSets(dict[str, Any]):
    """The eval datasets of several sources, by name."""

    def __init__(self, datasets: Mapping[str, Any], row_counts: Mapping[str, int]) -> None:
        """`row_counts` are the sources' sizes, of which `datasets` may be samples."""
        super().__init__(datasets)
        self.row_counts = row_counts

    def mean_loss(self, metrics: Mapping[str, float], prefix: str) -> dict[str, float]:
        """One more metric: the mean of the sources' losses, weighted by their rows."""
        counts = self.row_counts
        total = sum(metrics[f"{prefix}_{name}_loss"] * count for name, count in counts.items())
        return {f"{prefix}_loss": total / sum(counts.values())}


def default_eval_dataset(train: Any) -> Any:
    """Return a bounded sample of the held-out rows: one dataset, `EvalSets`, or None."""
    sets = _find_eval_sets(train)
    row_counts = {name: len(dataset) for name, dataset in sets.items()}
    held_out = EvalSets(sets, row_counts) if len(sets) > 1 else next(iter(sets.values()), None)
    return held_out and sample_eval_dataset(held_out, MAX_SAMPLE_ROWS)


def sample_eval_dataset(eval_dataset: Any, sample_size: int) -> Any:
    """Keep the first `sample_size` rows of each source. Held-out rows are shuffled already."""
    if isinstance(eval_dataset, EvalSets):
        samples = {
            name: sample_eval_dataset(rows, sample_size) for name, rows in eval_dataset.items()
        }
        return EvalSets(samples, eval_dataset.row_counts)
    if len(eval_dataset) <= sample_size:
        return eval_dataset
    return torch.utils.data.Subset(eval_dataset, range(sample_size))


def plan_evaluations(
    eval_dataset: Any, train_row_count: int, selects_best: bool
) -> tuple[int, int]:
    """Return each source's sample size, and the number of evaluations, within a run's budget.

    With `selects_best` the size is fixed, since losses from before an extension are compared too.
    """
    datasets = eval_dataset.values() if isinstance(eval_dataset, EvalSets) else [eval_dataset]
    row_budget = int(train_row_count * _EVAL_ROW_FRACTION)
    total_size = max(row_budget // _MAX_EVALUATION_COUNT, _MIN_TOTAL_SAMPLE_ROWS)
    sample_size = max(total_size // len(datasets), _MIN_SAMPLE_ROWS)
    sample_size = _SELECTION_SAMPLE_ROWS if selects_best else sample_size
    rows_per_evaluation = sum(min(len(dataset), sample_size) for dataset in datasets)
    return sample_size, max(1, min(row_budget // rows_per_evaluation, _MAX_EVALUATION_COUNT))


def list_loss_names(eval_dataset: Any) -> list[str]:
    """List the losses among the metrics of an evaluation on `eval_dataset`."""
    sources = eval_dataset if isinstance(eval_dataset, EvalSets) else ()
    return [*(f"eval_{source}_loss" for source in sources), "eval_loss"]


def _find_eval_sets(dataset: Any) -> dict[str, Any]:
    """By source, with the dataset's kind of masks. Empty if nothing is known to be held out."""
    if isinstance(dataset, StreamDataset):
        return {
            name: StreamDataset(stream, range(len(stream)), dataset.own_attention_mask)
            for name, stream in dataset.stream.eval_streams().items()
        }
    if isinstance(dataset, TorchDataset) and (split := dataset.selection.shard_set.eval_split()):
        return _eval_shards(split, dataset)
    return {}


class _OneSource(TorchDataset):
    """The rows that have text of one source. If they are packed, only that text is predicted."""

    def __init__(self, whole: TorchDataset, sequences: SequenceSources, source: int) -> None:
        self._instance_of = sequences.instances
        self._is_own = sequences.sources == source
        rows = np.unique(sequences.instances[self._is_own])
        selection = Selection(whole.selection.shard_set, rows)
        super().__init__(selection, whole.masks, whole.own_attention_mask)

    def _read(self, numbers: Array) -> Batch:
        batch = super()._read(numbers)
        if SEQUENCE_IDS not in batch or WEIGHTS not in batch:
            return batch
        firsts = np.searchsorted(self._instance_of, self.selection.pick(numbers))
        sequence_ids = np.take_along_axis(batch[SEQUENCE_IDS], batch[POSITIONS], axis=1)
        is_own = self._is_own.take(firsts[:, None] + sequence_ids - 1, mode="clip")
        return batch | {WEIGHTS: batch[WEIGHTS] * is_own}


def _eval_shards(shard_set: ShardSet, train: TorchDataset) -> dict[str, Any]:
    masks = train.masks and DynamicMasks(shard_set, train.masks.settings, seed=0)
    whole = TorchDataset(Selection(shard_set), masks, train.own_attention_mask)
    names = [source.name for source in shard_set.sources] or [DEFAULT_SOURCE]
    if len(names) == 1:
        return {names[0]: whole}
    if (sequences := read_sequence_sources(shard_set)) is None:
        _log.warning(
            f"{shard_set.name}: an origins file is missing or damaged, so there is one eval loss "
            "for all sources; run the command that wrote the folder again, which repairs it"
        )
        return {DEFAULT_SOURCE: whole}
    found = np.unique(sequences.sources).tolist()
    return {names[source]: _OneSource(whole, sequences, source) for source in found}
