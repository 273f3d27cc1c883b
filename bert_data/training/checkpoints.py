"""Find the complete checkpoints of a directory, and select the one that all ranks resume from."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from bert_data.errors import BertDataError
from bert_data.training.libraries import transformers
from bert_data.training.ranks import run_on_all_ranks

# `Trainer` writes this file last, so a checkpoint without it is incomplete.
TRAINER_STATE_FILE = transformers.trainer.TRAINER_STATE_NAME
SHARED_STORAGE_HINT = (
    "put the output directory on a file system that all nodes share, or copy its checkpoints to "
    "every node and add --save-on-each-node"
)


def format_checkpoint_name(step: int) -> str:
    return f"checkpoint-{step}"


def list_checkpoint_steps(directory: str) -> list[int]:
    """List, in ascending order, each N for which `directory` has an entry named checkpoint-N."""
    names = (path.name for path in Path(directory).glob("checkpoint-*"))
    matches = (re.fullmatch("checkpoint-([1-9][0-9]*)", name) for name in names)
    return sorted(int(match[1]) for match in matches if match)


def read_checkpoint_step(checkpoint: str) -> int | None:
    """Return the step at which `checkpoint` was saved, or None if it is incomplete."""
    try:
        return json.loads(Path(checkpoint, TRAINER_STATE_FILE).read_bytes())["global_step"]
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError:
        return None


def filter_complete_steps(directory: str, steps: Sequence[int]) -> list[int]:
    paths = {step: os.path.join(directory, format_checkpoint_name(step)) for step in steps}
    return [step for step, path in paths.items() if read_checkpoint_step(path) is not None]


def select_checkpoint(directory: str, steps: Sequence[int]) -> str | None:
    """Return the path of the last of `steps` whose checkpoint is complete on every rank.

    Returns None if no rank has one. Raises if some do, but none is common to all.
    """
    steps_by_rank = run_on_all_ranks(lambda: filter_complete_steps(directory, steps))
    for step in reversed(steps_by_rank[0]):
        if all(step in rank_steps for rank_steps in steps_by_rank):
            return os.path.join(directory, format_checkpoint_name(step))
    if not any(steps_by_rank):
        return None
    rank = next(
        rank for rank, rank_steps in enumerate(steps_by_rank) if rank_steps != steps_by_rank[0]
    )
    raise BertDataError(
        f"{directory}: no checkpoint is on every rank: rank 0 has steps {steps_by_rank[0]}, and "
        f"rank {rank} has {steps_by_rank[rank]}",
        SHARED_STORAGE_HINT,
    )


def validate_same_step(checkpoint: str | None) -> None:
    """Raise unless every rank is about to resume from the same step."""
    steps = run_on_all_ranks(lambda: (checkpoint and read_checkpoint_step(checkpoint)) or 0)
    for rank, step in enumerate(steps):
        if step != steps[0]:
            raise BertDataError(
                f"rank 0 would resume from step {steps[0]:,}, and rank {rank} from step {step:,}",
                SHARED_STORAGE_HINT,
            )
