"""`Trainer`'s way through a stream: what it can train on, and which rows make each step."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from bert_data.display import counted
from bert_data.errors import UsageError
from bert_data.training.collator import check_has_positions, check_takes_packed_rows
from bert_data.training.data_state import DataState
from bert_data.training.libraries import accelerate, torch, transformers
from bert_data.training.steps import PhaseSteps, StepSampler, rows_by_phase
from bert_data.training.stream_dataset import StreamDataset

_MORE_TOKENS = "to train for longer, raise the stream's tokens"

_log = logging.getLogger(__name__)


def check_fits_model(dataset: StreamDataset, config: Any) -> None:
    """Refuse now what `Collator` would refuse only when a later phase begins."""
    stream = dataset.stream
    for number, phase in enumerate(stream.phases, 1):
        settings = phase.settings
        try:
            if settings.masks.masking == "none":
                raise UsageError("has no masks, so nothing is predicted", "choose a masking")
            if settings.instances.pack:
                check_takes_packed_rows(config)
            check_has_positions(config, settings.instances.max_seq_length)
        except UsageError as error:
            place = f", phase {number}" if len(stream.phases) > 1 else ""
            raise error.within(stream.name + place) from None
    if (tokens := len(stream.stores.tokenizer)) > getattr(config, "vocab_size", tokens):
        raise UsageError(
            f"{stream.name}: its vocabulary has {tokens:,} tokens, and the model's "
            f"{config.vocab_size:,}",
            "encode the text with the model's vocabulary, or call resize_token_embeddings",
        )


def check_epochs(dataset: StreamDataset, args: Any) -> None:
    """Refuse a request for more than one epoch. The default of three only gets a warning."""
    name, epochs = dataset.stream.name, args.num_train_epochs
    if args.max_steps > 0 or epochs <= 1:
        return
    # The default is 3.0. People who ask for three write 3.
    if not isinstance(epochs, float) or epochs != transformers.TrainingArguments.num_train_epochs:
        raise UsageError(
            f"{name}: is read once, and num_train_epochs is {epochs:g}",
            f"set it to 1; {_MORE_TOKENS}, which gives new rows and masks",
        )
    _log.warning(f"{name}: is read once, not for the default of {epochs:g} epochs; {_MORE_TOKENS}")


def warn_of_unused_order(dataset: StreamDataset, args: Any) -> None:
    """Warn of the arguments that would order other data."""
    name, strategy = dataset.stream.name, getattr(args, "train_sampling_strategy", "random")
    if args.data_seed is not None:
        _log.warning(f"{name}: data_seed has no effect; for other rows, set its random_seed")
    if strategy not in ("random", "sequential"):
        _log.warning(f"{name}: is read in its own order, so {strategy} has no effect")


def plan_steps(
    dataset: StreamDataset, args: Any, batch_size: int, ranks: int, resumed: DataState | None
) -> StepSampler:
    """The steps that are left. `batch_size` is for the phases that do not set their own."""
    name, rows = dataset.stream.name, dataset.rows
    if not isinstance(rows, range) or rows.step != 1:
        raise UsageError(
            f"{name}: Trainer reads consecutive rows", "give the stream, or a slice with no step"
        )
    if args.accelerator_config.split_batches:
        raise UsageError(f"{name}: a batch is for one device", "leave out split_batches")
    done, row = (resumed.step, resumed.row or 0) if resumed else (0, 0)
    phases = _whole_steps(dataset, range(max(row, rows.start), rows.stop), args, batch_size, ranks)
    steps = done + sum(len(phase.first_rows) for phase in phases)
    if max(1, args.max_steps) > steps:
        asked = f", and max_steps is {args.max_steps:,}" if args.max_steps > 0 else ""
        raise UsageError(f"{name}: has rows for {counted(steps, 'step')}{asked}", _MORE_TOKENS)
    share = min(1, args.num_train_epochs)
    last = args.max_steps if args.max_steps > 0 else math.ceil(steps * share)
    return StepSampler(
        _first_steps(phases, last - done),
        steps_done=done,
        accumulation=args.gradient_accumulation_steps,
        rank=args.process_index * ranks // args.world_size,
        ranks=ranks,
        first_row=rows.start,
        skips_done=not args.ignore_data_skip,
    )


def load_steps(
    dataset: StreamDataset, steps: StepSampler, collator: Callable[..., Any], args: Any
) -> Any:
    """The loader that `transformers.Trainer` would make, but of these steps' batches."""
    workers, seed_worker = args.dataloader_num_workers, transformers.trainer_utils.seed_worker
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_sampler=steps,
        collate_fn=collator,
        num_workers=workers,
        pin_memory=args.dataloader_pin_memory,
        persistent_workers=args.dataloader_persistent_workers,
        prefetch_factor=args.dataloader_prefetch_factor,
        multiprocessing_context=getattr(args, "dataloader_multiprocessing_context", None),
        worker_init_fn=partial(seed_worker, num_workers=workers, rank=args.process_index),
    )
    # As for one process, since the sampler has chosen this rank's batches already.
    return accelerate.data_loader.prepare_data_loader(
        loader,
        args.device,
        num_processes=1,
        process_index=0,
        put_on_device=True,
        non_blocking=args.accelerator_config.non_blocking,
    )


def _whole_steps(
    dataset: StreamDataset, rows: range, args: Any, batch_size: int, ranks: int
) -> list[PhaseSteps]:
    """Each phase's steps. The rows that do not fill its last one are left out."""
    found = []
    for phase, some in rows_by_phase(dataset.stream, rows):
        own = phase.settings.batch_size
        size = own * max(1, args.n_gpu) if own else batch_size
        step = size * ranks * args.gradient_accumulation_steps
        if len(phase.rows) < step:
            number = dataset.stream.phases.index(phase) + 1
            raise UsageError(
                f"{dataset.stream.name}: phase {number} has {counted(len(phase.rows), 'row')}, "
                f"too few for a step of {step:,}",
                "raise its tokens, or lower the batch size",
            )
        found.append(PhaseSteps(range(some.start, some.stop - len(some) % step, step), size))
    return found


def _first_steps(phases: list[PhaseSteps], count: int) -> list[PhaseSteps]:
    kept = []
    for first_rows, size in phases:
        kept.append(PhaseSteps(first_rows[: max(0, count)], size))
        count -= len(first_rows)
    return kept
