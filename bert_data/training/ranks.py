"""Agreement between the ranks of a distributed run. With one process, these are plain calls."""

from collections.abc import Callable

from bert_data.errors import BertDataError
from bert_data.training.libraries import torch


def run_on_all_ranks[Result](function: Callable[[], Result]) -> list[Result]:
    """Call `function` on every rank, and return the results in rank order.

    If it raises `BertDataError` on any rank, every rank raises that error, so none is left waiting.
    `function` must not communicate with other ranks.
    """
    if not _is_distributed():
        return [function()]
    outcome: Result | BertDataError
    try:
        outcome = function()
    except BertDataError as error:
        outcome = error
    outcomes = [outcome] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(outcomes, outcome)
    results: list[Result] = []
    for gathered in outcomes:
        if isinstance(gathered, BertDataError):
            raise gathered
        results.append(gathered)
    return results


def run_on_main_rank[Result](function: Callable[[], Result]) -> Result:
    """Call `function` on rank 0 alone. Every rank gets its result, or its `BertDataError`."""
    is_main = not _is_distributed() or torch.distributed.get_rank() == 0
    return run_on_all_ranks(lambda: [function()] if is_main else [])[0][0]


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
