"""`TrainingArguments` from the flags of a command line."""

import argparse
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, NoReturn

from bert_data.config.options import flag
from bert_data.errors import UsageError, suggest
from bert_data.training.libraries import torch, transformers

_NOT_GIVEN = object()
_POSITIVE_OPTIONS = (
    "num_train_epochs",
    "per_device_train_batch_size",
    "per_device_eval_batch_size",
    "gradient_accumulation_steps",
    "eval_steps",
)
_NON_NEGATIVE_OPTIONS = ("learning_rate", "weight_decay", "save_steps", "dataloader_num_workers")


class _Parser(transformers.HfArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def parse_flags(flags: Sequence[str], command_flags: Sequence[str]) -> dict[str, Any]:
    """Return the options of `TrainingArguments` that `flags` give, and no defaults.

    `command_flags` are the command's other flags, which a mistyped one may have been meant for.
    """
    names = [field.name for field in fields(transformers.TrainingArguments)]
    parser = _Parser(transformers.TrainingArguments, allow_abbrev=False, add_help=False)
    namespace = argparse.Namespace(**dict.fromkeys(names, _NOT_GIVEN))
    _, unknown = parser.parse_known_args(flags, namespace)
    if unknown and not unknown[0].startswith("--"):
        raise UsageError(f"unexpected argument {unknown[0]!r}", "give DATA before the options")
    if unknown:
        name = unknown[0].partition("=")[0]
        hint = suggest(name, [*command_flags, *map(flag, names)])
        is_near = hint.endswith("?")
        raise UsageError(f"unknown option {name}", hint if is_near else "see `bert-data train -h`")
    options = {name: value for name, value in vars(namespace).items() if value is not _NOT_GIVEN}
    _validate_ranges(options)
    # A typed 3 must not pass for the default of 3.0.
    if options.get("num_train_epochs", math.nan) % 1 == 0:
        options["num_train_epochs"] = int(options["num_train_epochs"])
    return options


def build_arguments(options: Mapping[str, Any]) -> Any:
    """Construct `TrainingArguments`, which also joins the process group."""
    defaults = {
        "dataloader_pin_memory": torch.accelerator.is_available(),  # Else each loader would warn.
    }
    if options.get("dataloader_num_workers"):
        defaults["dataloader_persistent_workers"] = True  # Starting one takes seconds.
        # A fork server dies of a SIGTERM to the whole job, and its workers then exit too.
        defaults["dataloader_multiprocessing_context"] = "spawn"
    loads_best = options.get("load_best_model_at_end", False)
    if loads_best:
        defaults["metric_for_best_model"] = "loss"
    overrides = {
        # `RunTrainer` saves at each evaluation, so their intervals need not divide each other.
        "load_best_model_at_end": False,
        "enable_jit_checkpoint": False,  # `StopOnSignal` does that.
        "logging_nan_inf_filter": False,  # A non-finite loss stops the run.
    }
    try:
        arguments = transformers.TrainingArguments(**{**defaults, **options, **overrides})
    except (ValueError, ImportError, OSError) as error:
        raise UsageError(f"TrainingArguments: {error}") from error
    arguments.load_best_model_at_end = loads_best
    # Otherwise each process would train by itself, into the same directory.
    if int(os.environ.get("WORLD_SIZE", 1)) > arguments.world_size:
        raise UsageError("there are several processes, and no GPUs for them", "add --use-cpu")
    return arguments


def _validate_ranges(options: Mapping[str, Any]) -> None:
    if options.get("max_steps") == 0:
        raise UsageError("--max-steps is 0", "give at least 1, or leave it out")
    for name, value in options.items():
        if name in _POSITIVE_OPTIONS and not 0 < value < math.inf:
            raise UsageError(f"{flag(name)} is {value:g}", "give a number above 0")
        if name in _NON_NEGATIVE_OPTIONS and not 0 <= value < math.inf:
            raise UsageError(f"{flag(name)} is {value:g}", "give a number of 0 or more")
