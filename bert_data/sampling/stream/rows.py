"""`Stream`: every row of a run, as a function of its stores, its phases and the row's number."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.phases import ConsumedRows, Phase
from bert_data.config.settings import InstanceSettings, MaskSettings
from bert_data.config.weights import Weight, count_passes
from bert_data.errors import UsageError, suggest
from bert_data.native.keyed_random import key_of, purpose_key
from bert_data.sampling.batch import BOUNDARY, Batch
from bert_data.sampling.recipe import Recipe
from bert_data.sampling.rows import A
from bert_data.sampling.stream.blocks import Blocks
from bert_data.sampling.stream.interleaving import MOST_ROWS, count_rows, rows_by_source
from bert_data.sampling.stream.passes import Position, SourceRows, Windows
from bert_data.sampling.stream.planning import Planner
from bert_data.sampling.stream.plans import RowPlan
from bert_data.sampling.stream.random_next import RandomNextPool
from bert_data.sampling.stream.read_ahead import ReadAhead
from bert_data.sampling.stream.stores import Spans, Stores

_RATE_DIGITS = 3  # A falling masking rate moves in such steps, so that a batch has few rates.


class SourceInPhase(NamedTuple):
    name: str
    share: float  # of the text
    rows: int
    passes: float


class Stream:
    """Making one reads no text. Each source's first window is planned when it is first needed."""

    def __init__(
        self,
        name: str,
        stores: Stores,
        phases: Sequence[Phase],
        split: str = "train",
        weights: Mapping[str, Weight] | None = None,
        start: Sequence[ConsumedRows] = (),
    ) -> None:
        """`weights` replace the stores' own. Each source continues after its rows in `start`."""
        self.name = name
        self.stores = stores
        self.split = split
        self.sources = [
            source._replace(weight=(weights or {}).get(source.name, source.weight))
            for source in stores.sources(split)
        ]
        self.start = start
        names = [source.name for source in self.sources]
        for consumed in start:
            if consumed.source not in names:
                raise UsageError(
                    f"{name}: start names {consumed.source!r}, which is not one of its sources",
                    suggest(consumed.source, names),
                )
        self._windows: dict[tuple[int, InstanceSettings, tuple[int, ...]], Windows] = {}
        self._pools: dict[tuple[int, ...], RandomNextPool] = {}
        self.phases: list[PhaseRows] = []
        for index, phase in enumerate(phases):
            try:
                self.phases.append(PhaseRows(self, phase, index))
            except UsageError as error:
                raise error.within(f"phase {index + 1}") if len(phases) > 1 else error from None

    def __len__(self) -> int:
        return self.phases[-1].rows.stop

    def phase_of(self, row: int) -> PhaseRows:
        return next(phase for phase in self.phases if row < phase.rows.stop)

    def by_phase(self, rows: Array) -> Iterator[tuple[PhaseRows, Array]]:
        """Each phase that has some of these rows, and their places."""
        for phase in self.phases:
            places = np.flatnonzero((rows >= phase.rows.start) & (rows < phase.rows.stop))
            if len(places):
                yield phase, places

    def count_start_rows(self) -> Counter[str]:
        """Count, for each source, the rows of earlier runs that this stream continues after."""
        counts = Counter[str]()
        for consumed in self.start:
            counts[consumed.source] += consumed.row_count
        return counts

    def list_consumed_rows(self, stop_row: int) -> list[ConsumedRows]:
        """Return the `start` of a stream that continues where this one is at `stop_row`."""
        history = {source.name: list[ConsumedRows]() for source in self.sources}
        for consumed in self.start:
            history[consumed.source].append(consumed)
        for phase in (phase for phase in self.phases if phase.rows.start < stop_row):
            counts = phase.count_source_rows(min(stop_row, phase.rows.stop) - phase.rows.start)
            instances = phase.settings.instances
            for (name, entries), count in zip(history.items(), counts, strict=True):
                if entries and entries[-1].instances == instances:
                    entries[-1] = ConsumedRows(name, entries[-1].row_count + count, instances)
                elif entries or count:
                    entries.append(ConsumedRows(name, count, instances))
        return [consumed for entries in history.values() for consumed in entries]

    def origins(self, row: int) -> list[tuple[str, str, int]]:
        """The source, file and line of each span of a row."""
        spans = self.phase_of(row).plan(np.array([row])).spans()
        return list(map(self.stores.origin, spans.starts.tolist()))

    def eval_streams(self) -> dict[str, Stream]:
        """One pass over each source's held-out documents, with the first phase's settings."""
        first = self.phases[0].settings
        return {
            source.name: Stream(
                f"{self.name}, eval of {source.name}",
                self.stores,
                [first.for_eval(source.name)],
                "eval",
            )
            for source in self.stores.sources("eval")
        }

    def eval_stream(self, source: str | None) -> Stream:
        """That of one source, which need not be named if there is only one."""
        sets = self.eval_streams()
        if not sets:
            raise UsageError(f"{self.name}: has no eval sets", "give eval_fraction to `encode`")
        if source is None and len(sets) > 1:
            raise UsageError(
                f"{self.name}: has an eval set for each source",
                f"add --source, with one of {', '.join(sets)}",
            )
        if source is not None and source not in sets:
            raise UsageError(f"{self.name}: has no eval set of {source!r}", suggest(source, sets))
        return sets[source or next(iter(sets))]

    def windows(self, source: int, recipe: Recipe, shares: Sequence[float]) -> Windows:
        """Those of a source, in a phase with these shares. Phases with the same rows share them."""
        settings = recipe.settings
        foreign = self._foreign_sources(source, settings, shares)
        if (key := (source, settings, foreign)) not in self._windows:
            blocks = Blocks(self.stores, self.sources[source], settings.random_seed)
            pool = self._get_pool(sorted([source, *foreign]), blocks.seed) if foreign else None
            planner = Planner(self.stores, settings, recipe.frame, blocks.source.name)
            self._windows.setdefault(key, Windows(blocks, planner, pool))
        return self._windows[key]

    def _get_pool(self, source_indices: Sequence[int], seed: int) -> RandomNextPool:
        if (key := (seed, *source_indices)) not in self._pools:
            sources = [Blocks(self.stores, self.sources[index], seed) for index in source_indices]
            self._pools.setdefault(key, RandomNextPool(sources))
        return self._pools[key]

    def _foreign_sources(
        self, source: int, settings: InstanceSettings, shares: Sequence[float]
    ) -> tuple[int, ...]:
        """The other sources that a source's random Bs come from."""
        is_one_document = self.sources[source].documents == 1
        if settings.objective != "nsp" or not (
            is_one_document or settings.random_next_from == "corpus"
        ):
            return ()
        # An eval set's shares name only its own source, but its Bs are drawn as in training.
        is_eval = self.split == "eval"
        others = tuple(n for n, share in enumerate(shares) if n != source and (share or is_eval))
        if is_one_document and is_eval and not others:
            raise UsageError(
                f"{self.name}: only one document is held out, and a random B needs two",
                "raise the --eval-fraction of `encode`, or use another objective",
            )
        return others


class PhaseRows:
    """The rows of one phase. Nothing about them depends on a later phase."""

    def __init__(self, stream: Stream, settings: Phase, index: int) -> None:
        self.stream = stream
        self.settings = settings
        self.recipe = Recipe.with_settings(
            settings.instances, settings.masks, stream.stores.tokenizer, stream.stores.words
        )
        self._index = index
        self._rows: range | None = None
        self._source_rows: dict[int, SourceRows] = {}
        tokens = self._tokens_in_a_pass()
        self._shares = [count / sum(tokens) for count in tokens]
        self._check_fits_stores()

    @property
    def rows(self) -> range:
        if self._rows is None:
            for phase in self._list_pending(lambda phase: phase._rows is None):
                phase._rows = phase._compute_rows()
        assert self._rows is not None
        return self._rows

    def count_source_rows(self, row_count: int) -> list[int]:
        """Count each source's rows among the first `row_count` of this phase."""
        return count_rows(self._rows_for_a_pass, row_count)

    @property
    def _previous(self) -> PhaseRows | None:
        return self.stream.phases[self._index - 1] if self._index else None

    def _list_pending(self, is_pending: Callable[[PhaseRows], bool]) -> list[PhaseRows]:
        """List this phase and the pending ones before it, in order.

        A phase's values depend on the previous phase's, and recursion would overflow the stack.
        """
        phases, first = self.stream.phases, self._index
        while first and is_pending(phases[first - 1]):
            first -= 1
        return phases[first : self._index + 1]

    def _compute_rows(self) -> range:
        first = self._previous.rows.stop if self._previous else 0
        if self.settings.tokens is not None:
            count = int(self.settings.tokens) // self.recipe.frame.length
        else:
            count = round(sum(self._rows_for_a_pass))
        if first + count > MOST_ROWS:
            raise UsageError(f"{self.stream.name}: has over {MOST_ROWS:,} rows", "lower tokens")
        return range(first, first + max(1, count))

    def sources(self) -> list[SourceInPhase]:
        counts = self.count_source_rows(len(self.rows))
        found = []
        for number, (source, count) in enumerate(zip(self.stream.sources, counts, strict=True)):
            passes = count / self._windows(number).rows_in_a_pass if count else 0.0
            found.append(SourceInPhase(source.name, self._shares[number], count, passes))
        return found

    def masking_rates(self, rows: Array) -> Array:
        first, last = self.settings.rates
        if first == last:
            return np.full(len(rows), first)
        done = (rows - self.rows.start) / max(1, len(self.rows) - 1)
        return np.round(first + (last - first) * done, _RATE_DIGITS)

    def plan(self, rows: Array) -> RowPlan:
        """The plan of some of its rows, which are numbered as in the stream, in their order."""
        plans: list[RowPlan] = []
        places = []
        for source, chosen, own in rows_by_source(self._rows_for_a_pass, rows - self.rows.start):
            order = np.argsort(own)
            plans += self._rows_of(source).plans(own[order])
            places.append(chosen[order])
        return RowPlan.joined(plans).take(np.argsort(np.concatenate(places)))

    def take(self, rows: Array) -> Batch:
        """Some of its rows, laid out and masked."""
        return self._read_ahead.take(rows, self._make)

    @cached_property
    def _read_ahead(self) -> ReadAhead:
        return ReadAhead(self.rows, self.recipe.frame.length)

    def _make(self, rows: Array) -> Batch:
        recipe, masker = self.recipe, self.recipe.masker
        with_words = bool(masker and masker.settings.goes_by_words)
        batch = self._assemble(self.plan(rows), with_words)
        if with_words:
            lengths = batch["input_mask"].sum(axis=1)
            recipe.words.in_rows(batch["input_ids"], lengths, batch[BOUNDARY])
        if not masker:
            return batch
        keys: Any = rows.astype(np.uint64)
        keys = key_of(purpose_key("rows of", self.stream.split), keys)
        return masker.mask(batch, keys, rates=self.masking_rates(rows))

    def _assemble(self, plan: RowPlan, with_words: bool) -> Batch:
        """Copy the rows' tokens out of the stores, and lay them out."""
        sequences, separator = plan.sequences, self.recipe.separator
        starts, lengths = sequences["starts"].ravel(), sequences["lengths"].ravel().astype(np.int64)
        rooms = lengths + (0 if separator is None else lengths > 0)
        places = np.cumsum(rooms) - rooms
        spans = Spans(starts, starts + lengths)
        source = self.stream.stores.gather(spans, with_words, places, separator or 0)

        sequences["starts"] = places.reshape(len(sequences), -1)
        sequences["key"] = np.repeat(np.arange(plan.rows), plan.sizes)
        if separator is not None:  # A row's sequences are now one span, with separators in it.
            totals = plan.tokens() + plan.sizes - 1
            sequences = sequences[plan.firsts]
            sequences["lengths"][:, A] = totals
        return self.recipe.frame.assemble(source, sequences)

    def _windows(self, source: int) -> Windows:
        return self.stream.windows(source, self.recipe, self._shares)

    def _rows_of(self, source: int) -> SourceRows:
        """A source's rows in this phase, which go on from where the last phase stopped."""
        if source not in self._source_rows:
            for phase in self._list_pending(lambda phase: source not in phase._source_rows):
                phase._source_rows[source] = phase._continue_source(source)
        return self._source_rows[source]

    def _continue_source(self, source: int) -> SourceRows:
        """Position a source after the previous phase's rows, or after those of `stream.start`."""
        windows = self._windows(source)
        if previous := self._previous:
            row_count = previous.count_source_rows(len(previous.rows))[source]
            return previous._source_rows[source].after(row_count, windows)
        name = self.stream.sources[source].name
        history = [consumed for consumed in self.stream.start if consumed.source == name]
        all_windows = [self._get_past_windows(source, past.instances) for past in history]
        all_windows.append(windows)
        rows = SourceRows(all_windows[0], Position())
        for consumed, next_windows in zip(history, all_windows[1:], strict=True):
            rows = rows.after(consumed.row_count, next_windows)
        return rows

    def _get_past_windows(self, source: int, instances: InstanceSettings) -> Windows:
        stores, masks = self.stream.stores, MaskSettings(masking="none")
        recipe = Recipe.with_settings(instances, masks, stores.tokenizer, stores.words)
        return self.stream.windows(source, recipe, self._shares)

    @cached_property
    def _rows_for_a_pass(self) -> list[float]:
        """For each source, its rows while the stream goes over as much text as it has in all."""
        sources, shares = self.stream.sources, self._shares
        total = sum(self._tokens_in_a_pass())
        tokens_in_a_row = {n: self._windows(n).tokens_in_a_row for n, it in enumerate(shares) if it}
        # With pairs, a pass has more tokens than the text, since random Bs are drawn from it too.
        overlap = sum(
            shares[n] * tokens * self._windows(n).rows_in_a_pass / sources[n].tokens
            for n, tokens in tokens_in_a_row.items()
        )
        return [it and it * total * overlap / tokens_in_a_row[n] for n, it in enumerate(shares)]

    def _tokens_in_a_pass(self) -> list[float]:
        """What each source gives to one pass over the mix."""
        sources, asked = self.stream.sources, self.settings.shares
        if not asked:
            sizes, weights = [it.tokens for it in sources], [it.weight for it in sources]
            passes = count_passes(sizes, weights, self.settings.mix_exponent)
            return [size * count for size, count in zip(sizes, passes, strict=True)]
        names = [source.name for source in sources]
        for name in (name for name in asked if name not in names):
            raise UsageError(
                f"{self.stream.name}: has no source {name!r} to train on", suggest(name, names)
            )
        total = sum(source.tokens for source in sources if asked.get(source.name))
        return [total * asked.get(name, 0.0) for name in names]

    def _check_fits_stores(self) -> None:
        for store in self.stream.stores.saved:
            if store.is_verbatim and self.settings.instances.objective != "mlm":
                raise UsageError(
                    f"{store}: was made with --verbatim, so it has no sentences to pair",
                    "use the objective mlm",
                )
