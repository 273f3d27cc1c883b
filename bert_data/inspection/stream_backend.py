"""The `Backend` that computes the rows of a stream."""

import logging
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.display import counted
from bert_data.errors import UsageError, import_extra, suggest
from bert_data.inspection.backend import Backend, Batching, Randomness
from bert_data.inspection.instance import Instance
from bert_data.inspection.origins import Origin
from bert_data.inspection.phase_reading import PhaseReader, in_blocks, readers_by_phase
from bert_data.inspection.plan import brief_plan_facts, describe_plan, eval_set_facts
from bert_data.inspection.sources import Facts
from bert_data.inspection.statistics import Statistics
from bert_data.inspection.stream_statistics import measure_stream
from bert_data.inspection.text_search import TextSearch
from bert_data.sampling.batch import Batch
from bert_data.sampling.rows import A
from bert_data.sampling.stream.rows import PhaseRows, Stream
from bert_data.sampling.stream.stores import SourceText
from bert_data.shards.selection import rebatch

# A search that has gone over this many rows, with more than that to go, says how to shorten it.
_ROWS_OF_A_LONG_SEARCH = 1 << 17

_INSTEAD_OF = {
    "seed": "give random_seed to open_stream",
    "shuffle": "leave it out: a stream is shuffled already, and is read in its order",
    "epoch": "a stream is read once: raise its tokens, or resume with stream[row:]",
}

_log = logging.getLogger(__name__)


class StreamBackend(Backend):
    def __init__(self, stream: Stream, chosen: range | Array | None = None) -> None:
        self.stream = stream
        self._chosen = chosen

    @property
    def name(self) -> str:
        return self.stream.name

    @property
    def is_whole(self) -> bool:
        return self._chosen is None

    @property
    def indices(self) -> range | Array:
        return range(len(self.stream)) if self._chosen is None else self._chosen

    def select(self, indices: range | Array) -> Self:
        return type(self)(self.stream, indices)

    def instances(self) -> Iterator[Instance]:
        for rows in self._blocks(self.indices):
            found = {}
            for phase, places in self.stream.by_phase(rows):
                reader = PhaseReader(phase)
                batch = reader.take(rows[places])
                for row, place in enumerate(places.tolist()):
                    found[place] = Instance(batch, row, reader, int(rows[place]), self._origins_of)
            yield from (found[place] for place in range(len(rows)))

    def instances_at(self, indices: Iterator[int]) -> Iterator[Instance]:
        """One by one, since a search of a long run may take hours to give the next."""
        for row in indices:
            yield from self.select(range(row, row + 1)).instances()

    def batches(self, batch_size: int, drop_remainder: bool) -> Iterator[Batch]:
        for reader, rows in readers_by_phase(self.stream, self.indices):
            yield from rebatch(reader.blocks(rows), batch_size, drop_remainder)

    def find(self, text: str | None, source: str | None) -> Iterator[int]:
        wanted = None if source is None else self._source_named(source)
        search = None if text is None else TextSearch(self.stream.stores.tokenizer, text)
        for rows in self._blocks_to_search(source):
            matches = np.zeros(len(rows), bool)
            for phase, places in self.stream.by_phase(rows):
                if wanted:
                    places = places[_are_from(wanted, phase, rows[places])]
                if search and len(places):
                    places = places[search.is_in(phase.take(rows[places]))]
                matches[places] = True
            yield from rows[matches].tolist()

    def card_facts(self) -> Facts:
        whole = "" if self.is_whole else f" of {len(self.stream):,}"
        yield "instances", f"{len(self.indices):,}{whole}"
        plan = describe_plan(self.stream)
        if self.stream.split == "eval":
            yield from eval_set_facts(plan)
        else:
            yield from () if self.is_whole else self._selection_facts()
            yield from brief_plan_facts(plan)
        yield "vocabulary", counted(len(self.stream.stores.tokenizer), "token")

    def measure(self, batch_size: int) -> Statistics:
        return measure_stream(self.stream, self.indices, batch_size)

    def eval_sets(self) -> dict[str, Self]:
        return {name: type(self)(each) for name, each in self.stream.eval_streams().items()}

    def to_torch(self, own_attention_mask: bool, randomness: Randomness) -> Any:
        self._refuse(randomness)
        import_extra("torch", "torch")
        from bert_data.training.stream_dataset import StreamDataset

        return StreamDataset(self.stream, self.indices, own_attention_mask)

    def to_tensorflow(self, batching: Batching, randomness: Randomness) -> Any:
        self._refuse(randomness)
        import_extra("tensorflow", "tensorflow")
        from bert_data.training.stream_tensorflow import load

        return load(self.stream, self.indices, *batching)

    def _selection_facts(self) -> Facts:
        """Where in the run a slice or a sample lies."""
        for reader, rows in readers_by_phase(self.stream, self.indices):
            first, last = (
                sorted((rows[0], rows[-1])) if isinstance(rows, range) else (rows.min(), rows.max())
            )
            yield f"of phase {reader.phase_number}", f"{len(rows):,}, from #{first:,} to #{last:,}"

    def _origins_of(self, row: int) -> list[Origin]:
        return [Origin(*each) for each in self.stream.origins(row)]

    def _blocks(self, rows: range | Array) -> Iterator[Array]:
        longest = max(phase.settings.instances.max_seq_length for phase in self.stream.phases)
        return in_blocks(rows, longest)

    def _blocks_to_search(self, source: str | None) -> Iterator[Array]:
        """Its rows in order. Of a slice, the phases that lack the source are passed over."""
        parts = [self.indices]
        if isinstance(self.indices, range):
            parts = [
                rows
                for reader, rows in readers_by_phase(self.stream, self.indices)
                if any(use.rows and source in (None, use.name) for use in reader.phase.sources())
            ]
        done, total = 0, sum(map(len, parts))
        for rows in (block for part in parts for block in self._blocks(part)):
            yield rows
            if done < _ROWS_OF_A_LONG_SEARCH <= done + len(rows) < total / 2:
                _log.warning(
                    f"{self.name}: has searched {done + len(rows):,} of {total:,} rows, and goes "
                    "on; Ctrl-C stops it, and in Python you can search a slice"
                )
            done += len(rows)

    def _source_named(self, name: str) -> SourceText:
        sources = {source.name: source for source in self.stream.sources}
        if name not in sources:
            raise UsageError(f"{self.name}: has no source {name!r}", suggest(name, sources))
        return sources[name]

    def _refuse(self, randomness: Randomness) -> None:
        """A stream's order and masks are settled when it is opened."""
        for name in randomness.masking:
            raise UsageError(
                f"{self.name}: is a stream, whose loaders take no {name}",
                "give the masking options to open_stream",
            )
        for name, fix in _INSTEAD_OF.items():
            if getattr(randomness, name) != Randomness._field_defaults[name]:
                raise UsageError(f"{self.name}: is a stream, whose loaders take no {name}", fix)


def _are_from(source: SourceText, phase: PhaseRows, rows: Array) -> Array:
    """Whether each row starts in a source's text. Its plan says so, and no token is read."""
    plan = phase.plan(rows)
    starts = plan.sequences["starts"][plan.firsts, A, None]
    return np.any((starts >= source.spans.starts) & (starts < source.spans.stops), axis=1)
