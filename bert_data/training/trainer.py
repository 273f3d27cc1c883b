"""Hugging Face's `Trainer`, set up for our streams and shards."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

from bert_data.errors import UsageError
from bert_data.shards.hugging_face import NEXT_SENTENCE_LABEL, SENTENCE_ORDER_LABEL
from bert_data.training.checkpoints import (
    list_checkpoint_steps,
    select_checkpoint,
    validate_same_step,
)
from bert_data.training.collator import Collator
from bert_data.training.data_state import (
    DataState,
    SourcePosition,
    describe_data,
    list_source_positions,
    merge_positions,
    state_to_resume,
)
from bert_data.training.divergence import DivergenceError, format_row_range, format_shuffled_rows
from bert_data.training.dynamic_masks import DynamicMasks
from bert_data.training.eval_sets import EvalSets, default_eval_dataset
from bert_data.training.libraries import torch, transformers
from bert_data.training.loss import Inputs, count_per_rank, scale_loss
from bert_data.training.ranks import run_on_all_ranks
from bert_data.training.steps import StepSampler
from bert_data.training.stream_dataset import StreamDataset
from bert_data.training.stream_run import (
    check_epochs,
    check_fits_model,
    load_steps,
    plan_steps,
    warn_of_unused_order,
)
from bert_data.training.torch_loader import TorchDataset


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, set up for what `open_stream` or `open_dataset` returns.

    >>> Trainer(model, args, train_dataset=open_stream("store")).train()  # doctest: +SKIP

    It takes the base class's arguments. The default collator is `Collator`, and the default eval
    sets are the data's own, one for each source. A stream is read once, in order, and resumes by
    row. A checkpoint of other data is refused. Under accumulation and on several processes, a step
    has the loss and gradients of one large batch. A step whose loss or gradient is not finite
    raises `BertDataError`, before it changes the weights.
    """

    args: Any
    control: Any
    eval_dataset: Any
    inherited_positions: Sequence[SourcePosition] = ()  # of the initial model, in any data

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        *others: Any,
        **options: Any,
    ) -> None:
        train = _for_torch(train_dataset, args.seed if args else 0)
        held_out = _for_torch(eval_dataset)
        if held_out is None and args and args.eval_strategy != "no":
            held_out = default_eval_dataset(train)
        super().__init__(model, args, data_collator, train, held_out, *others, **options)
        self.data_collator = data_collator or Collator(self.model.config)
        # This tells the base class that `compute_loss` has scaled the loss for accumulation.
        self.model_accepts_loss_kwargs = True
        self._resumed: DataState | None = None
        self._steps: StepSampler | None = None  # on a stream
        self._step_loss: Any = 0  # the sum over the current step's micro-batches
        if isinstance(train, StreamDataset):
            check_epochs(train, self.args)
            warn_of_unused_order(train, self.args)
            if not data_collator:
                check_fits_model(train, self.model.config)

    # Reading a stream

    def get_train_dataloader(self) -> Any:
        dataset, args = self.train_dataset, self.args
        if not isinstance(dataset, StreamDataset):
            return super().get_train_dataloader()
        size = self._train_batch_size
        ranks = self.get_total_train_batch_size(args) // size // args.gradient_accumulation_steps
        self._steps = plan_steps(dataset, args, size, ranks, self._resumed)
        collator = self._get_collator_with_removed_columns(self.data_collator, "training")
        return load_steps(dataset, self._steps, collator, args)

    def set_initial_training_values(self, args: Any, *others: Any, **options: Any) -> Any:
        if isinstance(self.train_dataset, StreamDataset):  # Its loader is the whole run.
            args = copy.copy(args)
            args.num_train_epochs = 1
        epoch_count, *values, step_count = super().set_initial_training_values(
            args, *others, **options
        )
        # The base class checks for the end only after a step, so it would take one too many.
        is_complete = self._resumed and self._resumed.step >= step_count
        return 0 if is_complete else epoch_count, *values, step_count

    def log(self, logs: dict[str, float], *others: Any, **options: Any) -> None:
        if "loss" in logs and (row := self._next_row()) is not None:
            logs["row"] = row
        super().log(logs, *others, **options)

    def _next_row(self) -> int | None:
        return self._get_row_after(self.state.global_step)

    def _get_row_after(self, step: int) -> int | None:
        """Return the stream's row that follows the 1-based `step`. None for other datasets."""
        if self._resumed and step == self._resumed.step:
            return self._resumed.row
        rows = self._steps.get_rows(step) if self._steps else None
        return rows.stop if rows else None

    # Saving and resuming

    def train(self, resume_from_checkpoint: Any = None, *others: Any, **options: Any) -> Any:
        if resume_from_checkpoint is True:
            directory = self.args.output_dir
            resume_from_checkpoint = select_checkpoint(directory, list_checkpoint_steps(directory))
            if not resume_from_checkpoint:
                raise UsageError(
                    f"{self.args.output_dir}: has no complete checkpoint to resume from",
                    "leave out resume_from_checkpoint",
                )
        validate_same_step(resume_from_checkpoint)
        run_on_all_ranks(lambda: self._resume_from(resume_from_checkpoint))
        self._step_loss = 0
        return super().train(resume_from_checkpoint, *others, **options)

    def count_steps_after(self, checkpoint: str | None) -> int:
        """The steps that are left after a checkpoint. Raises if it was trained on other data."""
        step_count = self._count_total_steps(checkpoint)
        return max(0, step_count - (self._resumed.step if self._resumed else 0))

    def _count_total_steps(self, checkpoint: str | None) -> int:
        self._resume_from(checkpoint)
        return self.set_initial_training_values(self.args, self.get_train_dataloader())[-1]

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model and, beside it, what it was trained on. Each checkpoint starts so."""
        super().save_model(output_dir, _internal_call)
        step, row = self.state.global_step, self._next_row()
        if self.args.should_save and step and (facts := self._describe_data(row)):
            positions = list_source_positions(self.train_dataset.stream, row) if row else []
            positions = merge_positions(positions, self.inherited_positions)
            state = DataState(step, row, facts, positions=positions)
            state.write(output_dir or self.args.output_dir)

    def _resume_from(self, checkpoint: str | None) -> None:
        self._resumed = state_to_resume(checkpoint, self.train_dataset, self.args)
        if checkpoint and (state := self._resumed):
            state.refuse_other_data(checkpoint, self._describe_data(state.row))

    def _describe_data(self, row: int | None) -> dict[str, Any]:
        rows_in_a_step = self.get_total_train_batch_size(self.args)
        return describe_data(self.train_dataset, row, rows_in_a_step, self.args)

    # Evaluating

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """Read our datasets in this process, as starting workers would take longer than reading."""
        dataset = self.eval_dataset if eval_dataset is None else _for_torch(eval_dataset)
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset
        if not _is_managed_dataset(dataset):
            return super().get_eval_dataloader(eval_dataset)
        args, self.args = self.args, copy.copy(self.args)
        self.args.dataloader_num_workers, self.args.dataloader_persistent_workers = 0, False
        self.args.dataloader_prefetch_factor = self.args.dataloader_multiprocessing_context = None
        try:
            return super().get_eval_dataloader(dataset)
        finally:
            self.args = args

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """As the base class's. Several sources also give `eval_loss`, their mean by rows."""
        if eval_dataset is None and self.eval_dataset is None:
            self.eval_dataset = default_eval_dataset(self.train_dataset)
        eval_dataset = _for_torch(eval_dataset)
        metrics = super().evaluate(eval_dataset, ignore_keys, metric_key_prefix)
        sets = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(sets, EvalSets):
            mean = sets.mean_loss(metrics, metric_key_prefix)
            self.log(mean)
            metrics |= mean
            handler = self.callback_handler
            self.control = handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    # Detecting divergence

    def training_step(self, *others: Any, **options: Any) -> Any:
        loss = super().training_step(*others, **options)
        self._step_loss = self._step_loss + loss
        return loss

    def _get_grad_norm(self, *others: Any, **options: Any) -> Any:
        """Raise unless the step is finite. The base class calls this just before the update."""
        grad_norm = super()._get_grad_norm(*others, **options)
        values = {"loss": self.accelerator.reduce(self._step_loss, "mean")}
        self._step_loss = 0
        # In float16 an overflow is routine: the step is skipped, and the loss scale is lowered.
        if grad_norm is not None and self.accelerator.mixed_precision != "fp16":
            values["gradient norm"] = grad_norm
        for name, value in values.items():
            if not math.isfinite(number := value.item() if torch.is_tensor(value) else value):
                step = self._describe_step(self.state.global_step + 1)
                raise DivergenceError(f"in {step}, the {name} is {number}", "lower learning_rate")
        return grad_norm

    def _describe_step(self, step: int) -> str:
        """Name the 1-based `step` and, if they are known, its rows. Every rank must call this."""
        dataset, args = self.train_dataset, self.args
        if self._steps and (rows := self._steps.get_rows(step)):
            return f"step {step:,} ({format_row_range(rows)})"
        if isinstance(dataset, TorchDataset) and not args.ignore_data_skip:
            loader = self.callback_handler.train_dataloader
            accumulation = args.gradient_accumulation_steps
            return f"step {step:,} ({format_shuffled_rows(dataset, loader, step, accumulation)})"
        return f"step {step:,}"

    # The loss

    def get_batch_samples(
        self, epoch_iterator: Iterator[Inputs], num_batches: int, device: Any
    ) -> tuple[list[Inputs], Any]:
        """The micro-batches of a step. Their sizes are counted here, before any is trained on."""
        batches, num_items = super().get_batch_samples(epoch_iterator, num_batches, device)
        if num_items is not None:
            self._step_counts = count_per_rank(batches, self.accelerator)
        return batches, num_items

    def compute_loss(
        self,
        model: Any,
        inputs: Inputs,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        if "cu_seq_lens_q" in inputs and self.args.n_gpu > 1:
            raise UsageError(
                "FlashAttention's flat batch cannot be divided between GPUs by DataParallel",
                f"start one process for each GPU, with torchrun --nproc-per-node {self.args.n_gpu}",
            )
        if self.compute_loss_func or num_items_in_batch is None:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        # Evaluation drops the rows that pad its last batches, so each rank's loss must stand alone.
        totals = self._step_counts if model.training else None
        # Without `num_items_in_batch`, every model averages over the batch that it is given.
        # It gets a copy, because label smoothing takes the labels out.
        loss, outputs = super().compute_loss(model, dict(inputs), return_outputs=True)
        loss = scale_loss(loss, inputs, outputs, totals)
        return (loss, outputs) if return_outputs else loss

    def _set_signature_columns_if_needed(self) -> None:
        """For ALBERT, keep a pair's label under BERT's name too, which Parquet shards use."""
        super()._set_signature_columns_if_needed()
        columns = self._signature_columns
        if SENTENCE_ORDER_LABEL in columns and NEXT_SENTENCE_LABEL not in columns:
            columns.append(NEXT_SENTENCE_LABEL)


def _is_managed_dataset(dataset: Any) -> bool:
    """Whether `dataset` is a stream's or shards' dataset, or a subset of one."""
    while isinstance(dataset, torch.utils.data.Subset):
        dataset = dataset.dataset
    return isinstance(dataset, StreamDataset | TorchDataset)


def _for_torch(data: Any, seed: int = 0) -> Any:
    """One of our `Dataset`s as a PyTorch dataset. Anything else stays as it is."""
    if isinstance(data, dict):
        return {name: _for_torch(each, seed) for name, each in data.items()}
    if not hasattr(data, "to_torch"):
        return data
    dataset = data.to_torch()
    if isinstance(dataset, TorchDataset) and dataset.masks:  # A stream has a seed of its own.
        dataset.masks = DynamicMasks(dataset.selection.shard_set, dataset.masks.settings, seed)
    return dataset
