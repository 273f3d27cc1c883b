"""`train`: a model, trained on a store, a run's file or shards by Hugging Face's `Trainer`."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from bert_data.commands.train_rows import DEFAULT_LENGTH, TrainingRows, open_rows
from bert_data.config.options import flag
from bert_data.config.phases import STREAM_OPTIONS, Run
from bert_data.engine.lock import lock_directory
from bert_data.errors import BertDataError, UsageError
from bert_data.io.hub_requests import cap_hub_timeouts
from bert_data.training import models, resume_options
from bert_data.training.arguments import build_arguments, parse_flags
from bert_data.training.checkpoints import read_checkpoint_step, select_checkpoint
from bert_data.training.collator import count_positions
from bert_data.training.continuation import read_model_state
from bert_data.training.data_state import DataState, SourcePosition
from bert_data.training.embeddings import start_new_tokens
from bert_data.training.eval_sets import list_loss_names
from bert_data.training.libraries import transformers
from bert_data.training.model_files import read_sentence_modules
from bert_data.training.ranks import run_on_all_ranks, run_on_main_rank
from bert_data.training.run_directory import RunDirectory, validate_local_directory
from bert_data.training.run_trainer import RunTrainer

_COMMAND_FLAGS = list(map(flag, [*STREAM_OPTIONS, "model", "from_scratch", "attn_implementation"]))

_log = logging.getLogger(__name__)


class TrainingResult(NamedTuple):
    step_count: int
    is_main_process: bool
    was_finished: bool = False  # before this call
    best_step: int | None = None  # that of the saved weights, under --load-best-model-at-end
    losses: Mapping[str, float] = {}  # of the saved weights, on a sample of the held-out documents
    stream_file: str | None = None  # which has the rows, unless they are shards'


class _LoadedModel(NamedTuple):
    network: Any
    tokenizer: Any
    extra_files: Mapping[str, bytes]  # to save beside it


@dataclass(frozen=True)
class _SavedRun:
    """The checkpoint or the final model that an earlier call left."""

    path: str
    state: DataState | None
    options: Mapping[str, Any]

    @classmethod
    def find(cls, directory: RunDirectory, requested_checkpoint: str | None) -> Self | None:
        if requested_checkpoint and read_checkpoint_step(requested_checkpoint) is None:
            raise BertDataError(
                f"{requested_checkpoint}: no such checkpoint, or it is incomplete",
                "name a checkpoint-N directory, or start from a final model with --model",
            )
        path = requested_checkpoint or directory.find_latest_state()
        if path is None:
            return None
        return cls(path, DataState.read(path), resume_options.read_saved_options(path))

    @property
    def step(self) -> int:
        return self.state.step if self.state else 0


def train(
    data: Sequence[str],
    output_dir: str,
    model: str | None = None,
    from_scratch: bool = False,
    attn_implementation: str | None = None,
    flags: Sequence[str] = (),
    **options: Any,
) -> TrainingResult:
    """`flags` are those of `TrainingArguments`, and `options` are the stream's."""
    if not (model or from_scratch):
        raise UsageError("--model is missing", "name one to continue, or add --from-scratch")
    cap_hub_timeouts()
    output_dir = os.path.expanduser(output_dir)
    validate_local_directory(output_dir)
    rows = open_rows(data, options, model)
    given_options = parse_flags(flags, _COMMAND_FLAGS)
    defaults = _make_defaults(rows, output_dir, options.get("batch_size"), given_options)
    arguments = build_arguments(defaults | given_options)

    with ExitStack() as stack:
        run_on_main_rank(lambda: stack.enter_context(lock_directory(output_dir)))
        directory = RunDirectory(output_dir, model, from_scratch)
        run_on_all_ranks(lambda: _recover(directory, arguments))
        saved_run = run_on_main_rank(
            lambda: _SavedRun.find(directory, arguments.resume_from_checkpoint)
        )

        pretrained_name = None if from_scratch else model
        config = _load_config(model, from_scratch, rows)
        if inherited_options := _position_rows(rows, saved_run, pretrained_name):
            arguments = build_arguments(defaults | inherited_options | given_options)

        transformers.set_seed(arguments.seed)  # for new weights
        if pretrained_name:
            loaded = _load_pretrained_model(pretrained_name, config, rows, attn_implementation)
        else:
            network = models.new_model(config, rows.has_pairs, attn_implementation)
            loaded = _LoadedModel(network, _convert_tokenizer(rows, config), {})
        dataset = rows.to_torch(arguments.seed)
        trainer = RunTrainer(
            loaded.network, arguments, dataset, loaded.tokenizer, directory, loaded.extra_files
        )
        trainer.inherited_positions = _find_inherited_positions(saved_run, pretrained_name)
        if step_count := run_on_main_rank(lambda: _count_finished_steps(trainer, directory)):
            return TrainingResult(step_count, trainer.is_world_process_zero(), was_finished=True)
        checkpoint = _prepare_run(trainer, directory, rows.run, saved_run, given_options)
        trainer.train_and_save(checkpoint)
        return _summarize(trainer, directory.stream_file if rows.run else None)


def _make_defaults(
    rows: TrainingRows, output_dir: str, batch_size: int | None, given_options: Mapping[str, Any]
) -> dict[str, Any]:
    defaults = {"output_dir": output_dir, "save_total_limit": 2, "num_train_epochs": rows.epochs}
    if rows.has_eval:  # `RunTrainer.bound_evaluation` sets the interval, once the steps are known.
        defaults |= {"eval_strategy": "steps", "eval_steps": 1}
    elif given_options.get("eval_strategy", "no") != "no":
        raise UsageError(
            f"{rows.name}: holds no documents out, so --eval-strategy has nothing to evaluate",
            "make it with --eval-fraction",
        )
    if batch_size:
        defaults["per_device_train_batch_size"] = batch_size
        if given_options.get("per_device_train_batch_size", batch_size) != batch_size:
            raise UsageError(
                "--batch-size and --per-device-train-batch-size differ", "give only one"
            )
    if rows.batch_size:  # A small one is chosen to fit the memory, which eval must fit too.
        defaults["per_device_eval_batch_size"] = rows.batch_size
    return defaults


def _recover(directory: RunDirectory, arguments: Any) -> None:
    """Validate the directory, and complete a final save that was interrupted."""
    if arguments.should_save:
        directory.validate(has_hub_copies=arguments.push_to_hub)
        directory.publish_staged_model()


def _position_rows(
    rows: TrainingRows, saved_run: _SavedRun | None, pretrained_name: str | None
) -> dict[str, Any]:
    """Start the rows where this run, or else its model, stopped. Returns the options to inherit."""
    if saved_run:
        if saved_run.state:
            rows.restore(saved_run.state)
        return dict(saved_run.options)
    return rows.continue_after(pretrained_name) if pretrained_name else {}


def _find_inherited_positions(
    saved_run: _SavedRun | None, pretrained_name: str | None
) -> list[SourcePosition]:
    """Return the positions to record again, so that a later run can continue those sources."""
    if saved_run:
        state = saved_run.state
    else:
        state = read_model_state(pretrained_name) if pretrained_name else None
    return (state and state.positions) or []


# The model


def _load_config(model: str | None, from_scratch: bool, rows: TrainingRows) -> Any:
    """Load the model's config, and fit the rows to it."""
    config = models.load_config(model) if model else rows.load_default_config()
    if from_scratch:
        models.adopt_vocabulary(config, rows.tokenizer)
    rows.fit(config)
    return config


def _load_pretrained_model(
    name: str, config: Any, rows: TrainingRows, attention: str | None
) -> _LoadedModel:
    model_tokenizer, new_ids = models.compare_vocabularies(name, rows.tokenizer, rows.name)
    network = models.load_model(name, config, rows.has_pairs, attention)
    # A checkpoint's weights replace these.
    start_new_tokens(network, model_tokenizer, rows.tokenizer, new_ids)
    if model_tokenizer.identity() == rows.tokenizer.identity():
        tokenizer = models.load_tokenizer(name)  # It has the class and options that users expect.
    else:
        tokenizer = _convert_tokenizer(rows, config)
    with models.report_loading_errors(name):
        return _LoadedModel(network, tokenizer, read_sentence_modules(name))


def _convert_tokenizer(rows: TrainingRows, config: Any) -> Any:
    max_length = count_positions(config) or DEFAULT_LENGTH
    return models.as_transformers_tokenizer(rows.tokenizer, max_length)


# The run


def _count_finished_steps(trainer: RunTrainer, directory: RunDirectory) -> int:
    """Return the steps of the final model, if it is the one that is asked for, or else 0."""
    state = DataState.read(directory.path)
    if not state or trainer.count_steps_after(directory.path):
        return 0
    saved_options = resume_options.read_saved_options(directory.path)
    changes = resume_options.find_changed_options(saved_options, trainer.args)
    resume_options.reject_changes(directory.path, changes, tuple(changes), "but no step is left")
    return state.step


def _prepare_run(
    trainer: RunTrainer,
    directory: RunDirectory,
    run: Run | None,
    saved_run: _SavedRun | None,
    given_options: Mapping[str, Any],
) -> str | None:
    """Validate a resume, claim the directory, and return the checkpoint that all ranks load."""
    first_step = saved_run.step if saved_run else 0
    saved_path = saved_run.path if saved_run else None
    step_count, row_count = run_on_main_rank(lambda: trainer.measure_run(saved_path))
    changes = _validate_changes(trainer, saved_run) if saved_run else {}
    trainer.bound_evaluation(step_count, row_count, sets_interval="eval_steps" not in given_options)

    def claim_directory() -> None:
        if not trainer.args.should_save:
            return
        directory.claim(run, future_steps=range(first_step + 1, step_count + 1))
        if saved_path == directory.path and DataState.read(directory.path):
            directory.copy_model_to_checkpoint(first_step)

    run_on_all_ranks(claim_directory)
    checkpoint = trainer.args.resume_from_checkpoint or select_checkpoint(
        directory.path, directory.read_checkpoint_steps()
    )
    if saved_run:
        replaces = f" The model in {directory.path} will be replaced."
        _log.info(
            f"Resuming from {checkpoint}.{replaces if DataState.read(directory.path) else ''}"
        )
        resume_options.log_resumed_options(saved_run.options, given_options, changes)
    return checkpoint


def _validate_changes(trainer: RunTrainer, saved_run: _SavedRun) -> dict[str, str]:
    """Return the options that differ from the saved run's. Raises if one cannot be applied."""
    changes = resume_options.find_changed_options(saved_run.options, trainer.args)
    fixed_names: tuple[str, ...] = resume_options.FIXED_OPTIONS
    if not trainer.can_change_optimizer:
        fixed_names += resume_options.PARAMETER_GROUP_OPTIONS + resume_options.SCHEDULE_OPTIONS
    reason = "which this run cannot change as it resumes"
    resume_options.reject_changes(saved_run.path, changes, fixed_names, reason)
    return changes


def _summarize(trainer: RunTrainer, stream_file: str | None) -> TrainingResult:
    state, is_main = trainer.state, trainer.is_world_process_zero()
    has_best = trainer.args.load_best_model_at_end and state.best_model_checkpoint
    best_step = state.best_global_step if has_best else None
    losses = {}
    if trainer.args.eval_strategy != "no":
        saved_step = best_step or state.global_step
        entries = (entry for entry in state.log_history if entry["step"] == saved_step)
        metrics = {name: value for entry in entries for name, value in entry.items()}
        if "eval_loss" not in metrics:
            metrics = trainer.evaluate()
        losses = {
            name: metrics[name] for name in list_loss_names(trainer.eval_dataset) if name in metrics
        }
    return TrainingResult(state.global_step, is_main, False, best_step, losses, stream_file)
