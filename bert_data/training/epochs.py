"""Tracks the epoch that a PyTorch dataset is masked for, and has Accelerate set it."""

from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

import torch

_NOT_SET = torch.iinfo(torch.int64).min
# Attributes that we keep on a loader of Accelerate's.
_STARTS_PASS, _NEXT_EPOCH = "_bert_data_starts_pass", "_bert_data_next_epoch"


class EpochDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """A dataset with an epoch, held in shared memory so that persistent workers see it change."""

    def __init__(self) -> None:
        self._epoch = torch.tensor(_NOT_SET, device="cpu").share_memory_()
        self.is_set_by_hand = False  # rather than by a loader
        _make_accelerate_set_every_epoch()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()  # A pickled or deep copy has left shared memory.

    @property
    def epoch(self) -> int | None:
        """The epoch that was last set, or None."""
        epoch = int(self._epoch)
        return None if epoch == _NOT_SET else epoch

    def set_epoch(self, epoch: int) -> None:
        """Give this epoch's masks, the same on every read, until another epoch is set."""
        self._epoch.fill_(epoch)
        self.is_set_by_hand = True
        _make_accelerate_set_every_epoch()  # This may be a copy, in another process.


@cache
def _make_accelerate_set_every_epoch() -> None:
    """Have Accelerate's loaders, and so `Trainer`, always pass their epoch on to our datasets.

    Left alone, they tell either the sampler or the dataset, by how deeply the sampler is wrapped.
    On several ranks, that is the dataset in the pass that resumes a checkpoint and the sampler ever
    after, so the rest of the run would have one set of masks. And each pass would undo an epoch
    that the user has set on the dataset. Other datasets are not affected.
    """
    try:
        from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
    except ImportError:
        return
    for loader_class in DataLoaderShard, DataLoaderDispatcher:
        loader_class.set_epoch = _wrap_set_epoch(loader_class.set_epoch)
        loader_class.__iter__ = _wrap_iter(loader_class.__iter__)


def _wrap_iter(iterate: Callable[[Any], Iterator[Any]]) -> Callable[[Any], Iterator[Any]]:
    """Wrap a loader's `__iter__` to flag the `set_epoch` call that it makes as a pass starts."""

    @wraps(iterate)
    def start_pass(loader: Any) -> Iterator[Any]:
        if isinstance(loader.dataset, EpochDataset):
            vars(loader)[_STARTS_PASS] = True
        yield from iterate(loader)

    return start_pass


def _wrap_set_epoch(set_epoch: Callable[[Any, int], None]) -> Callable[[Any, int], None]:
    """Wrap a loader's `set_epoch` to set the dataset's epoch too."""

    @wraps(set_epoch)
    def set_both(loader: Any, epoch: int) -> None:
        dataset, state = loader.dataset, vars(loader)
        if not isinstance(dataset, EpochDataset):
            set_epoch(loader, epoch)
            return
        starts_pass = state.pop(_STARTS_PASS, False)
        by_hand = dataset.epoch if starts_pass and dataset.is_set_by_hand else None
        set_epoch(loader, epoch)
        if starts_pass:  # Accelerate does not count a pass that was left with `break`.
            epoch = max(epoch, state.get(_NEXT_EPOCH, epoch))
        state[_NEXT_EPOCH] = epoch + 1 if starts_pass else epoch
        dataset.set_epoch(epoch if by_hand is None else by_hand)
        dataset.is_set_by_hand = by_hand is not None

    return set_both
