"""Scaling a micro-batch's loss, so that a step has the loss of one large batch.

`transformers.Trainer` expects a model to divide its loss by the predictions of a whole step. BERT
and most like it average over their own micro-batch, so there the loss is multiplied by the
accumulation steps and the ranks. Here each micro-batch counts for its share of the step.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from bert_data.shards.hugging_face import (
    LABELS,
    NEXT_SENTENCE_LABEL,
    NOT_PREDICTED,
    SENTENCE_ORDER_LABEL,
)
from bert_data.training.libraries import torch

Inputs = Mapping[str, Any]

_PAIR_LOGITS = {NEXT_SENTENCE_LABEL: "seq_relationship_logits", SENTENCE_ORDER_LABEL: "sop_logits"}


def count_per_rank(batches: Sequence[Inputs], accelerator: Any) -> Any:
    """The predictions and rows in these batches, averaged over the ranks as gradients are."""
    counts = sum(_count(batch).to(accelerator.device) for batch in batches)
    return accelerator.reduce(counts, "sum") / accelerator.num_processes


def scale_loss(loss: Any, inputs: Inputs, outputs: Inputs, totals: Any | None) -> Any:
    """Multiply a micro-batch's mean loss by its fraction of `totals`, which default to its own."""
    counts = _count(inputs)
    prediction_share, row_share = counts / (counts if totals is None else totals).clamp(min=1e-6)
    pair_loss = _pair_loss(inputs, outputs)
    # An average over no predictions is NaN.
    masked_lm_loss = torch.where(prediction_share > 0, loss.mean() - pair_loss, 0)
    return masked_lm_loss * prediction_share + pair_loss * row_share


def _count(batch: Inputs) -> Any:
    """The number of predictions and of rows in a batch."""
    predictions = (batch[LABELS] != NOT_PREDICTED).sum()
    return torch.stack([predictions, predictions.new_tensor(len(batch[LABELS]))])


def _pair_loss(inputs: Inputs, outputs: Inputs) -> Any:
    """The part of a pre-training model's loss that is an average over rows, not predictions."""
    for label, logits in _PAIR_LOGITS.items():
        if label in inputs and logits in outputs:
            return torch.nn.functional.cross_entropy(outputs[logits].float(), inputs[label])
    return 0
