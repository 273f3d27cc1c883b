"""`open_dataset` and `open_stream`: shards, or a stream, as a sequence of instances."""

import itertools
import operator
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from bert_data.arrays import Array
from bert_data.display import counted
from bert_data.errors import UsageError
from bert_data.inspection.backend import Backend, Batching, Randomness
from bert_data.inspection.instance import Instance
from bert_data.inspection.instance_html import instances_as_html
from bert_data.inspection.markup import styled
from bert_data.inspection.plan import warn_of_findings
from bert_data.inspection.report import dataset_report, summary_card
from bert_data.inspection.shard_backend import ShardBackend
from bert_data.inspection.statistics import Statistics
from bert_data.inspection.stream_backend import StreamBackend
from bert_data.io.files import StrPath
from bert_data.readers.finding.listing import Inputs
from bert_data.sampling.batch import Batch
from bert_data.sampling.stream.opening import find_stream
from bert_data.shards.selection import pick
from bert_data.shards.shard_set import find_shards

_MAX_INSTANCES_SHOWN = 10
_EXAMPLES_IN_REPORT = 3


def open_dataset(
    path: Inputs, split: str | None = None, *, vocab: StrPath | None = None
) -> Dataset:
    """Open an output folder, or any BERT TFRecord files, folder or glob.

    >>> data = open_dataset("out/")  # doctest: +SKIP
    >>> len(data), data[0].tokens  # doctest: +SKIP

    `split` is "train", the default for an output folder, or "eval". Tokens are decoded with
    `vocab`, or else with the `vocab.txt` beside the shards.
    """
    return Dataset(ShardBackend.of(find_shards(path, split, vocab)))


def open_stream(
    inputs: Inputs, *, phases: Sequence[Mapping[str, Any]] | None = None, **options: Any
) -> Dataset:
    """Open the training rows of token stores, or of a run's TOML file. Nothing is written.

    >>> stream = open_stream("store/", tokens=2e9, max_seq_length=512)  # doctest: +SKIP
    >>> len(stream), stream[10**6].origins  # doctest: +SKIP

    `options` are the instance, masking and mixing options of `create_pretraining`, with `tokens` in
    place of `dupe_factor`, and `shares`. Each of `phases` is a dict of options on top of those.
    """
    stream = find_stream(inputs, options, phases)
    warn_of_findings(stream)
    return Dataset(StreamBackend(stream))


class Dataset:
    """A sequence of instances, read when asked for. A slice or a sample is a Dataset too."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @property
    def _rows(self) -> range | Array:
        """The number that each of its instances has in the whole stream, or in all the shards."""
        return self._backend.indices

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Instance: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Instance | Dataset:
        if isinstance(index, slice):
            return self._select(self._rows[index])
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"no instance {number}: there are {len(self):,}")
        return next(iter(self._select(np.array([self._rows[number]]))))

    def __iter__(self) -> Iterator[Instance]:
        return self._backend.instances()

    def _select(self, indices: range | Array) -> Dataset:
        return Dataset(self._backend.select(indices))

    def __repr__(self) -> str:
        return f"<Dataset {self._backend.name!r}: {counted(len(self), 'instance')}>"

    def _repr_html_(self) -> str:
        """For notebooks: the instances of a small selection, or else a summary card."""
        backend = self._backend
        if not backend.is_whole and 0 < len(self) <= _MAX_INSTANCES_SHOWN:
            return styled(instances_as_html((f"#{it._index:,}", it._shown()) for it in self))
        first = next(iter(self if backend.is_whole else self[:1]), None)
        example = None if first is None else first._shown()
        return summary_card(backend.name, backend.card_facts(), example)

    def sample(self, count: int, seed: int = 0) -> Dataset:
        """A random sample of `count` instances, without replacement."""
        if not 0 <= count <= len(self):
            raise UsageError(f"count must be from 0 to {len(self)}, not {count}")
        numbers = np.array(random.Random(seed).sample(range(len(self)), count), np.int64)
        return self._select(pick(self._rows, numbers))

    def find(
        self, text: str | None = None, *, source: str | None = None, limit: int | None = None
    ) -> Dataset:
        """The first `limit` instances that contain `text` and come from `source`."""
        if limit is not None and limit < 0:
            raise UsageError(f"limit must be at least 0, not {limit}")
        found = self._backend.find(text, source)
        return self._select(np.fromiter(itertools.islice(found, limit), np.int64))

    def _matches(self, text: str | None, source: str | None, limit: int) -> Iterator[Instance]:
        """The instances that `find` gives, without waiting for the last where that may be long."""
        return self._backend.instances_at(itertools.islice(self._backend.find(text, source), limit))

    def batches(self, batch_size: int, *, drop_remainder: bool = False) -> Iterator[Batch]:
        """The instances in order, as dicts of NumPy arrays under BERT's feature names.

        No batch spans two phases of a stream, so a sample of one comes phase by phase.
        """
        _check_batch_size(batch_size)
        return self._backend.batches(batch_size, drop_remainder)

    def stats(self, batch_size: int = 256) -> Statistics:
        """Statistics of the instances, as a dict that a notebook shows as a report.

        A long stream is measured by a sample, whose size is `measured`.
        """
        _check_batch_size(batch_size)
        return self._backend.measure(batch_size)

    def eval_sets(self) -> dict[str, Dataset]:
        """The held-out instances of each source that has any. Their masks never change.

        A packed row of shards that has text of several sources is in the set of each.
        """
        return {name: Dataset(each) for name, each in self._backend.eval_sets().items()}

    def to_tensorflow(
        self,
        batch_size: int = 32,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_remainder: bool = False,
        num_hosts: int = 1,
        host_index: int = 0,
        epoch: int = 0,
        **masking: Any,
    ) -> Any:
        """A `tf.data.Dataset` of one epoch's batches. Each further epoch has another order.

        Between them, `num_hosts` hosts read each instance once, whatever their seeds. Unmasked
        shards are masked afresh in each epoch, starting with `epoch`, except the eval split;
        `masking` takes the masking options of `create_pretraining`.

        A stream has its own order and masks, and takes no `shuffle`, `seed`, `epoch` or `masking`.
        """
        _check_batch_size(batch_size)
        if not 0 <= host_index < num_hosts:
            raise UsageError(f"host_index must be from 0 to {num_hosts - 1}, not {host_index}")
        batching = Batching(batch_size, drop_remainder, num_hosts, host_index)
        return self._backend.to_tensorflow(batching, Randomness(masking, seed, shuffle, epoch))

    def to_torch(self, *, seed: int = 0, own_attention_mask: bool = False, **masking: Any) -> Any:
        """A map-style `torch.utils.data.Dataset` of a Hugging Face model's arguments.

        Unmasked shards get new masks on every read, from torch's generator. After `set_epoch`, they
        get those of `to_tensorflow` for that seed and epoch. The eval split's never change. A
        stream has its own masks, so it takes no `seed` or `masking`.

        Packed items need a `Collator`, and stock collators raise an error on them. If you keep
        their sequences apart yourself, pass `own_attention_mask=True`.
        """
        return self._backend.to_torch(own_attention_mask, Randomness(masking, seed))


def report_with_examples(statistics: Statistics, data: Dataset) -> str:
    """The HTML report of `stats --html`, with the first instances as examples."""
    examples = (
        (f"#{index}", each._shown())
        for index, each in enumerate(itertools.islice(data, _EXAMPLES_IN_REPORT))
    )
    return dataset_report(statistics, examples)


def _check_batch_size(batch_size: int) -> None:
    if batch_size < 1:
        raise UsageError(f"batch_size must be at least 1, not {batch_size}")
