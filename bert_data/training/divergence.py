"""The error for a run that diverged, and the rows of the step at which it did."""

from itertools import batched, islice
from math import ceil
from typing import Any

import numpy as np

from bert_data.errors import BertDataError
from bert_data.training.ranks import run_on_all_ranks
from bert_data.training.torch_loader import TorchDataset

_MAX_LISTED_ROWS = 16


class DivergenceError(BertDataError):
    """A loss or a gradient is not finite, or the weights no longer predict anything."""


def format_row_range(rows: range) -> str:
    return f"rows {rows.start:,} to {rows.stop - 1:,}"


def format_shuffled_rows(dataset: TorchDataset, loader: Any, step: int, accumulation: int) -> str:
    """Name the rows of shards in the 1-based `step`, by replaying each rank's seeded sampler."""
    epoch, step_index = divmod(step - 1, ceil(len(loader) / accumulation))
    loader.set_epoch(epoch)
    steps = batched(loader.batch_sampler, accumulation, strict=False)
    batches = next(islice(steps, step_index, None))
    indices = np.concatenate(run_on_all_ranks(lambda: np.concatenate(batches)))
    rows = np.sort(dataset.selection.pick(indices)).tolist()
    listed = ", ".join(map(str, rows[:_MAX_LISTED_ROWS]))
    omitted_count = len(rows) - _MAX_LISTED_ROWS
    return f"rows {listed}" + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
