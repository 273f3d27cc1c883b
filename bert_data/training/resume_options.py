"""The optimizer options of a resumed run: those that it inherits, and those that it changes."""

import io
import logging
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, override

from bert_data.config.options import flag
from bert_data.errors import BertDataError, UsageError
from bert_data.training.libraries import torch, transformers
from bert_data.training.model_files import ARGUMENTS_FILE

# A checkpoint's optimizer state holds these, so a new value must be written over the loaded one.
PARAMETER_GROUP_OPTIONS = (
    "learning_rate",
    "weight_decay",
    "adam_beta1",
    "adam_beta2",
    "adam_epsilon",
)
SCHEDULE_OPTIONS = ("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps")
# A checkpoint's optimizer state or random state is valid only for one value of these.
FIXED_OPTIONS = ("optim", "optim_args", "seed")
_INHERITED_OPTIONS = (
    *PARAMETER_GROUP_OPTIONS,
    *SCHEDULE_OPTIONS,
    *FIXED_OPTIONS,
    "max_grad_norm",
    "label_smoothing_factor",
)

_log = logging.getLogger(__name__)


def read_saved_options(directory: str) -> dict[str, Any]:
    """Read the options that a resumed run inherits, from a checkpoint or a final model."""
    path = Path(directory, ARGUMENTS_FILE)
    if not path.exists():
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            [name] = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            values = vars(_InertUnpickler(io.BytesIO(archive.read(name))).load())
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise BertDataError(
            f"{path}: is corrupt ({error})", "resume from an earlier checkpoint"
        ) from error
    options = {name: _unwrap_enum(values[name]) for name in _INHERITED_OPTIONS if name in values}
    # `Trainer` trains at the scheduler's rate, which may not be that of its arguments.
    scheduler_path = Path(directory, transformers.trainer.SCHEDULER_NAME)
    if scheduler_path.exists():
        base_rates = torch.load(scheduler_path, weights_only=True).get("base_lrs")
        options |= {"learning_rate": base_rates[0]} if base_rates else {}
    return options


def find_changed_options(saved_options: Mapping[str, Any], arguments: Any) -> dict[str, str]:
    """Describe each option whose value in `arguments` differs from the saved one."""
    values = {name: _unwrap_enum(getattr(arguments, name)) for name in saved_options}
    return {
        name: f"{flag(name)} was {saved_value}, and is now {values[name]}"
        for name, saved_value in saved_options.items()
        if (values[name] or None) != (saved_value or None)
    }


def reject_changes(
    directory: str, changes: Mapping[str, str], names: tuple[str, ...], reason: str
) -> None:
    """Raise if any of the options `names` is among `changes`."""
    for name in (name for name in names if name in changes):
        raise UsageError(
            f"{directory}: {changes[name]}, {reason}",
            f"leave {flag(name)} out, or choose another --output-dir, with --model {directory} "
            "to start from these weights",
        )


def log_resumed_options(
    saved_options: Mapping[str, Any], given_options: Mapping[str, Any], changes: Mapping[str, str]
) -> None:
    defaults = transformers.TrainingArguments
    inherited = [
        f"{flag(name)} {value}"
        for name, value in saved_options.items()
        if name not in given_options and (value or None) != (getattr(defaults, name) or None)
    ]
    if inherited:
        _log.info(f"The run keeps {', '.join(inherited)}.")
    for change in changes.values():
        _log.info(f"{change}.")


def _unwrap_enum(value: Any) -> Any:
    return getattr(value, "value", value)


class _Placeholder(dict[Any, Any]):
    """Stands in for any pickled class. An enum member is pickled as a call with its value."""

    def __init__(self, value: Any = None, *args: Any) -> None:
        self.value = value


class _InertUnpickler(pickle.Unpickler):
    """Reads a pickle's data without importing or running anything that it names."""

    @override
    def find_class(self, module: str, name: str) -> Any:
        return _Placeholder
