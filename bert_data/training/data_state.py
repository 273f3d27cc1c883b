"""What a checkpoint records of its data: the next row, and what the rows so far were made from."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np

from bert_data.config.settings import MaskSettings
from bert_data.errors import BertDataError, reading, writing
from bert_data.io import files
from bert_data.sampling.masking.weights import WeightsRecord, read_weights
from bert_data.sampling.stream.rows import PhaseRows, Stream
from bert_data.training.stream_dataset import StreamDataset
from bert_data.training.torch_loader import TorchDataset
from bert_data.version import VERSION

STATE_FILE = "data_state.json"
# Keys of `made_from` that other modules read. They are stored, so they cannot change.
START_KEY = "start"
STORE_HASHES_KEY = "the list of the stores' hashes"
SHUFFLE_SEED_KEY = "the shuffle's seed"
_FALLING_TOKENS_KEY = "count of tokens, over which its rate falls,"

# Each is a name, as a message would give it, and a value.
Facts = Iterator[tuple[str, Any]]


class SourcePosition(msgspec.Struct, frozen=True):
    """How far a model has read one source, over all the runs that led to it."""

    source: str
    store_hashes: list[str]  # of the stores that have the source
    consumed_rows: list[dict[str, Any]]  # as in a stream's `start`


class DataState(msgspec.Struct, frozen=True):
    step: files.Count
    row: files.Count | None  # the next one of a stream; None for shards
    made_from: dict[str, Any]
    bert_data_version: str = VERSION
    positions: list[SourcePosition] | None = None  # Release 0.3.0 has none.

    @classmethod
    def read(cls, folder: str) -> Self | None:
        path = os.path.join(folder, STATE_FILE)
        if not os.path.exists(path):
            return None
        try:
            with reading(path):
                return msgspec.json.decode(files.read_bytes(path), type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise BertDataError(
                f"{path}: is damaged ({error})", "resume from an earlier checkpoint"
            ) from error

    def write(self, folder: str) -> None:
        path = os.path.join(folder, STATE_FILE)
        with writing(path):
            os.makedirs(folder, exist_ok=True)  # FSDP saves a sharded model only after this.
            files.write(path, files.to_json(msgspec.to_builtins(self)))

    def get_falling_tokens(self, phase_number: int) -> int | None:
        """Return the length of that 1-based phase, if it has begun and its masking rate falls."""
        return self.made_from.get(f"phase {phase_number}'s {_FALLING_TOKENS_KEY}")

    def refuse_other_data(self, folder: str, facts: dict[str, Any]) -> None:
        """Raise at the first fact that differs from those recorded."""
        facts = msgspec.json.decode(msgspec.json.encode(facts))  # as they would be read back
        release = self.bert_data_version
        for name, now in facts.items():
            # Another release may have had fewer options, and so have recorded fewer facts.
            then = self.made_from.get(name, None if release == VERSION else now)
            if then != now:
                by = "" if release == VERSION else f", by bert-data {release}"
                raise BertDataError(
                    f"{folder}: was trained on other data{by}: {name} was {_shown(then)}, and is "
                    f"now {_shown(now)}",
                    "undo that change, or start a new run from this model, in another folder",
                )


def state_to_resume(checkpoint: str | None, dataset: Any, args: Any) -> DataState | None:
    """Where a checkpoint stopped. Raises if only one of it and the dataset is of a stream."""
    if checkpoint and not os.path.isdir(checkpoint):
        raise BertDataError(f"{checkpoint}: no such checkpoint", "name a checkpoint's folder")
    is_stream = isinstance(dataset, StreamDataset)
    # With `ignore_data_skip`, `Trainer` is told to start the shards again.
    if not checkpoint or (args.ignore_data_skip and not is_stream):
        return None
    state = DataState.read(checkpoint)
    if is_stream != bool(state and state.row):
        cause = "was not trained on a stream" if is_stream else "was trained on a stream"
        raise BertDataError(
            f"{checkpoint}: {cause if state else f'has no {STATE_FILE}'}, so it is not known "
            "where to go on in this data",
            "check the path, or start a new run from this model, in another folder",
        )
    return state


def describe_data(dataset: Any, row: int | None, rows_in_a_step: int, args: Any) -> dict[str, Any]:
    """What a run's batches so far were made from. Empty for a dataset that is not ours."""
    if isinstance(dataset, StreamDataset) and row:
        return dict(_stream_facts(dataset.stream, row))
    if isinstance(dataset, TorchDataset):
        return dict(_shard_facts(dataset, rows_in_a_step, args))
    return {}


def list_source_positions(stream: Stream, row: int) -> list[SourcePosition]:
    """Return the position of each source that `stream` has read before `row`."""
    return [
        SourcePosition(
            source,
            stream.stores.list_source_hashes(source),
            [consumed.to_table() for consumed in history],
        )
        for source, history in groupby(stream.list_consumed_rows(row), attrgetter("source"))
    ]


def merge_positions(
    current: Sequence[SourcePosition], inherited: Sequence[SourcePosition]
) -> list[SourcePosition]:
    """Return `current`, and the `inherited` positions of other sources."""
    by_source = {
        (position.source, *position.store_hashes): position for position in [*inherited, *current]
    }
    return list(by_source.values())


def _stream_facts(stream: Stream, row: int) -> Facts:
    """All that decides the rows before this one. Paths and batch sizes do not."""
    yield "the vocabulary's hash", stream.stores.tokenizer.record.xxh3
    yield "the number of tokens in each source", {it.name: it.tokens for it in stream.sources}
    yield STORE_HASHES_KEY, stream.stores.hashes
    yield START_KEY, [consumed.to_table() for consumed in stream.start]
    for number, phase in enumerate(stream.phases, 1):
        if phase.rows.start < row:
            yield from ((f"phase {number}'s {name}", it) for name, it in _phase_facts(phase, row))
    # This notices what the settings do not show, such as a release that plans rows differently.
    yield f"the hash of row {row - 1:,}", _hash_row(stream, row - 1)


def _hash_row(stream: Stream, row: int) -> str | None:
    if row >= len(stream):
        return None
    return files.hash_of(stream.phase_of(row).take(np.array([row]))["input_ids"].tobytes())


def _shard_facts(dataset: TorchDataset, rows_in_a_step: int, args: Any) -> Facts:
    """All that decides the batches of each step."""
    shard_set, indices = dataset.selection.shard_set, dataset.selection.indices
    yield "the number of instances", len(indices)
    contents: list[Any] = [it.xxh3 for it in shard_set.entries] or [
        files.size(shard.path) for shard in shard_set.shards
    ]
    chosen = repr(indices).encode() if isinstance(indices, range) else indices.tobytes()
    yield "the shards' hash", files.hash_of(files.to_json(contents) + chosen)
    # On shards, `Trainer` resumes by counting batches of its own shuffle.
    yield SHUFFLE_SEED_KEY, args.seed if args.data_seed is None else args.data_seed
    # `auto_find_batch_size` takes its size from the checkpoint, after this is compared.
    yield "the number of rows in a step", None if args.auto_find_batch_size else rows_in_a_step
    yield "masking", dataset.masks and dataset.masks.settings.masking
    if dataset.masks:
        yield from _mask_options(dataset.masks.settings).items()
        yield "the masks' seed", dataset.masks.seed


def _phase_facts(phase: PhaseRows, row: int) -> Facts:
    settings = phase.settings
    first, last = settings.rates
    yield from asdict(settings.instances).items()
    rates = first if first == last else settings.rates
    yield from (_mask_options(settings.masks) | {"masked_lm_prob": rates}).items()
    yield "shares", settings.shares
    yield "mix_exponent", settings.mix_exponent
    if not settings.shares:
        yield "weight of each source", {it.name: str(it.weight) for it in phase.stream.sources}
    # A falling rate is spread over the whole phase. Otherwise a phase may grow, or end earlier.
    if first == last:
        yield "count of tokens so far", _tokens(phase, min(row, phase.rows.stop))
    else:
        yield _FALLING_TOKENS_KEY, _tokens(phase, phase.rows.stop)


def _tokens(phase: PhaseRows, stop: int) -> int:
    return (stop - phase.rows.start) * phase.settings.instances.max_seq_length


def _mask_options(settings: MaskSettings) -> dict[str, Any]:
    """The options, with a file of weights known by its content."""
    path = settings.mask_weights
    return asdict(settings) | {"mask_weights": path and WeightsRecord.of(read_weights(path)).xxh3}


def _shown(value: Any) -> str:
    return "not set" if value is None else msgspec.json.encode(value).decode()
