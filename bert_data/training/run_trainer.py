"""The `Trainer` of `bert-data train`, which validates its weights and saves to a `RunDirectory`."""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, override

from bert_data.errors import BertDataError, UsageError
from bert_data.training.checkpoints import read_checkpoint_step
from bert_data.training.divergence import DivergenceError
from bert_data.training.eval_sets import list_loss_names, plan_evaluations, sample_eval_dataset
from bert_data.training.libraries import torch, transformers
from bert_data.training.ranks import run_on_all_ranks
from bert_data.training.run_directory import RunDirectory, report_save_errors
from bert_data.training.stop_signals import StopOnSignal
from bert_data.training.trainer import Trainer

# Weights have diverged if their loss is this many times that of a uniform guess.
_MAX_LOSS_RATIO = 10
# A resumed run warns if its learning rate is at least this many times the checkpoint's.
_MIN_REPORTED_RATE_RATIO = 1.5
_HYPERPARAMETER_KEYS = ("initial_lr", "weight_decay", "betas", "eps")  # of a parameter group
_DEEPSPEED_TAG_FILE = "latest"

_log = logging.getLogger(__name__)


class RunTrainer(Trainer):
    def __init__(
        self,
        model: Any,
        arguments: Any,
        dataset: Any,
        tokenizer: Any,
        directory: RunDirectory,
        extra_files: Mapping[str, bytes],
    ) -> None:
        """`extra_files` are saved beside the model, by relative path."""
        self._directory, self._extra_files = directory, extra_files
        # The base class would rotate every directory named checkpoint-*, whoever wrote it.
        self._checkpoint_limit, arguments.save_total_limit = arguments.save_total_limit, None
        with _report_option_errors():
            super().__init__(model, arguments, train_dataset=dataset, processing_class=tokenizer)
        self._ensure_weights_are_saved()
        self._validate_best_metric()
        self._stop_on_signal = StopOnSignal(self.accelerator)
        self.add_callback(self._stop_on_signal)
        self.add_callback(_RunIntervals())

    @property
    def can_change_optimizer(self) -> bool:
        """Whether new hyperparameters can be written over a checkpoint's optimizer state."""
        is_adaptive = self.args.lr_scheduler_type in ("reduce_lr_on_plateau", "greedy")
        return not (self.is_deepspeed_enabled or is_adaptive or "layerwise" in self.args.optim)

    def measure_run(self, checkpoint: str | None) -> tuple[int, int]:
        """Count the whole run's steps and rows. Raises if `checkpoint` had other data."""
        step_count = self._count_total_steps(checkpoint)
        rows_per_step = self.get_total_train_batch_size(self.args)
        return step_count, self._get_row_after(step_count) or step_count * rows_per_step

    def bound_evaluation(self, step_count: int, row_count: int, sets_interval: bool) -> None:
        """Size the eval sample for a run of this length and, if asked, set `eval_steps`."""
        if self.eval_dataset is None:
            return
        selects_best = self.args.metric_for_best_model is not None
        sample_size, evaluation_count = plan_evaluations(self.eval_dataset, row_count, selects_best)
        self.eval_dataset = sample_eval_dataset(self.eval_dataset, sample_size)
        if sets_interval:
            self.args.eval_steps = math.ceil(step_count / evaluation_count)

    def train_and_save(self, checkpoint: str | None) -> None:
        """Train to the last step, and publish the final model. Raises if the run stops before."""
        if checkpoint and (self.is_fsdp_enabled or not self.can_change_optimizer):
            run_on_all_ranks(lambda: _validate_has_optimizer_state(checkpoint))
        with self._stop_on_signal.catch_signals(), self._report_failures():
            self.train(checkpoint)
            self._validate_weights()
            self._directory.save_final_model(
                lambda path: self.save_model(path, _internal_call=True), self.args.should_save
            )
        self.accelerator.wait_for_everyone()
        if self.args.push_to_hub:
            self.push_to_hub()

    @override
    def get_train_dataloader(self) -> Any:
        loader = super().get_train_dataloader()
        self._stop_on_signal.protect_workers(loader.base_dataloader)
        return loader

    # Options

    @override
    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        with _report_option_errors():
            return super().create_optimizer(*args, **kwargs)

    @override
    def create_scheduler(self, *args: Any, **kwargs: Any) -> Any:
        with _report_option_errors():
            return super().create_scheduler(*args, **kwargs)

    def _ensure_weights_are_saved(self) -> None:
        """Reject or correct the settings with which `save_model` silently writes no weights."""
        state = self.accelerator.state
        if self.is_fsdp_enabled and "FULL" not in str(state.fsdp_plugin.state_dict_type):
            raise UsageError(
                "FSDP with a sharded state dict saves no model that transformers can load",
                "set state_dict_type to FULL_STATE_DICT in the FSDP config",
            )
        if self.is_deepspeed_enabled and state.deepspeed_plugin.zero_stage == 3:
            zero_config = state.deepspeed_plugin.deepspeed_config["zero_optimization"]
            zero_config["stage3_gather_16bit_weights_on_model_save"] = True

    def _validate_best_metric(self) -> None:
        if (metric := self.args.metric_for_best_model) is None:
            return
        if self.args.eval_strategy == "no":
            raise UsageError(
                "the best model is selected by its eval loss, and this run does not evaluate",
                "make the data with --eval-fraction, and leave out --eval-strategy no",
            )
        names = list_loss_names(self.eval_dataset)
        if "eval_" + metric.removeprefix("eval_") not in names:
            raise UsageError(
                f"--metric-for-best-model is {metric!r}", f"choose from {', '.join(names)}"
            )

    # Resuming

    @override
    def _load_optimizer_and_scheduler(self, checkpoint: str) -> None:
        """Load the checkpoint's state, but keep this run's hyperparameters and schedule."""
        if not isinstance(self.lr_scheduler, torch.optim.lr_scheduler.LambdaLR):
            super()._load_optimizer_and_scheduler(checkpoint)
            return
        hyperparameters = [
            {name: value for name, value in group.items() if name in _HYPERPARAMETER_KEYS}
            for group in self.optimizer.param_groups
        ]
        scheduler, step = self.lr_scheduler, read_checkpoint_step(checkpoint)
        base_rates, previous_rate = list(scheduler.base_lrs), None
        if _has_optimizer_state(checkpoint):
            super()._load_optimizer_and_scheduler(checkpoint)
            previous_rate = self.optimizer.param_groups[0]["lr"]
        else:
            scheduler.last_epoch = step
            _log.warning(
                f"{checkpoint}: has only the weights, so the optimizer's state starts from zero"
            )
        scheduler.base_lrs = base_rates
        groups = zip(
            self.optimizer.param_groups, hyperparameters, scheduler.lr_lambdas, strict=True
        )
        for group, values, schedule in groups:
            group.update(values, lr=values["initial_lr"] * schedule(scheduler.last_epoch))
        scheduler._last_lr = [group["lr"] for group in self.optimizer.param_groups]
        self._log_learning_rate(previous_rate, scheduler._last_lr[0])

    def _log_learning_rate(self, previous_rate: float | None, rate: float) -> None:
        schedule = f"{self.args.lr_scheduler_type.value} schedule of {self.state.max_steps:,} steps"
        if previous_rate is None:
            _log.info(f"The learning rate continues at {rate:.3g}, on a {schedule}.")
        elif rate > 0 and rate >= _MIN_REPORTED_RATE_RATIO * previous_rate:
            _log.warning(
                f"the learning rate rises from {previous_rate:.3g} to {rate:.3g}, on a {schedule} "
                f"with a peak of {self.args.learning_rate:g}; a lower --learning-rate lessens that"
            )

    # Saving

    @override
    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        for name, content in self._extra_files.items() if self.args.should_save else ():
            path = Path(output_dir or self.args.output_dir, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    @override
    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        self._validate_weights()
        directory, step, is_writer = self._directory, self.state.global_step, self.args.should_save
        run_on_all_ranks(lambda: directory.begin_checkpoint(step) if is_writer else None)
        try:
            with report_save_errors(directory.path):
                super()._save_checkpoint(*args, **kwargs)
        except BertDataError:
            if is_writer:
                directory.remove_checkpoint(step)
            raise
        self.accelerator.wait_for_everyone()  # Each rank saves its random state.
        if is_writer:
            directory.rotate_checkpoints(self._checkpoint_limit, self.state.best_global_step)

    def _validate_weights(self) -> None:
        """Raise if the last update diverged, which otherwise only the next loss would show."""
        self.model.eval()
        loss, *_ = self.prediction_step(self.model, self._probe_batch, prediction_loss_only=True)
        loss = self.accelerator.reduce(loss, "mean").item()
        uniform_loss = math.log(self.model.config.vocab_size)
        if not loss < _MAX_LOSS_RATIO * uniform_loss:
            raise DivergenceError(
                f"after {self._describe_step(self.state.global_step)}, the loss is {loss:.4g}, "
                f"where a uniform guess has {uniform_loss:.3g}"
            )

    @cached_property
    def _probe_batch(self) -> Any:
        return self.data_collator([self.train_dataset[0]])

    @contextmanager
    def _report_failures(self) -> Iterator[None]:
        try:
            yield
        except DivergenceError as error:
            checkpoint = self._directory.find_latest_state()
            kept = f"resumes from {checkpoint}" if checkpoint else "starts again"
            hint = f"nothing of that step was saved; with a lower --learning-rate, the run {kept}"
            raise DivergenceError(error.cause, hint) from error
        except torch.OutOfMemoryError as error:
            raise BertDataError(
                f"{self.args.device}: is out of memory in step {self.state.global_step + 1:,}",
                "lower --batch-size, and raise --gradient-accumulation-steps by the same factor",
            ) from error
        finally:
            for callback in self.callback_handler.callbacks:
                if bar := getattr(callback, "training_bar", None):
                    bar.close()


class _RunIntervals(transformers.TrainerCallback):  # type: ignore[misc]
    """Sets when the run logs, evaluates and saves."""

    @override
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        state.compute_steps(args, state.max_steps)  # A checkpoint's intervals would win otherwise.

    @override
    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.load_best_model_at_end:
            control.should_save = True


@contextmanager
def _report_option_errors() -> Iterator[None]:
    """Report an option that transformers rejects only when it builds what the option names."""
    try:
        yield
    except BertDataError, torch.OutOfMemoryError:
        raise
    except (ValueError, TypeError, ImportError, RuntimeError) as error:
        raise UsageError(f"TrainingArguments: {' '.join(str(error).split())}") from error


def _has_optimizer_state(checkpoint: str) -> bool:
    names = (transformers.trainer.SCHEDULER_NAME, _DEEPSPEED_TAG_FILE)
    return any(os.path.exists(os.path.join(checkpoint, name)) for name in names)


def _validate_has_optimizer_state(checkpoint: str) -> None:
    if not _has_optimizer_state(checkpoint):
        raise BertDataError(
            f"{checkpoint}: has only the weights, and DeepSpeed, FSDP or an adaptive schedule "
            "needs the optimizer's state to resume",
            f"start a new run with --model {checkpoint}, in another --output-dir",
        )
