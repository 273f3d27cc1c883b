"""A source's endless rows: pass after pass, each a fixed number of windows with as many rows each.

So the window of any row is known by arithmetic. A window that would give fewer rows is made to give
more, and one that would give more leaves some out. Their number is set so that this is rare.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import BertDataError
from bert_data.native.keyed_random import purpose_key
from bert_data.sampling.rows import A
from bert_data.sampling.stream.blocks import Blocks
from bert_data.sampling.stream.planning import Planner, Purposes
from bert_data.sampling.stream.plans import RowPlan
from bert_data.sampling.stream.random_next import RandomNextPool
from bert_data.sampling.stream.stores import Spans

# `mlm` has room for this many standard deviations more rows than a window is expected to give.
_SPARE_DEVIATIONS = 2
_LEAST_SPARE = 0.002
# A source with fewer tokens is planned for several passes, as one row is a large share of it.
_SMALL_SOURCE, _PASSES_SAMPLED = 1 << 18, 4
# When a phase ends within a window, the rest is skipped if it is under this share of a pass.
_MOST_SKIPPED = 0.005
_MOST_LEFT_OUT = 0.01  # of a pass, for `mlm`
_WINDOWS_CACHED = 2


class _Yield(NamedTuple):
    rows: int  # of every window
    tokens_in_a_row: float  # of text, on average


class Windows:
    """The planned windows of one source, for one length of row."""

    def __init__(
        self, blocks: Blocks, planner: Planner, pool: RandomNextPool | None = None
    ) -> None:
        """`pool` is given if a random B may come from other sources."""
        self.blocks = blocks
        self.planner = planner
        self._pool = pool
        self._cache: dict[tuple[int, int], RowPlan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    @property
    def rows(self) -> int:
        """Their number in each window."""
        return self._yield.rows

    @property
    def rows_in_a_pass(self) -> int:
        return self.rows * self.blocks.windows

    @property
    def tokens_in_a_row(self) -> float:
        return self._yield.tokens_in_a_row

    @property
    def has_pairs(self) -> bool:
        return self.planner.settings.objective != "mlm"

    def plan(self, pass_number: int, window: int) -> RowPlan:
        cache = self._cache
        if (plan := cache.get((pass_number, window))) is None:
            plan = self._fitted(pass_number, window)
            # A new dict, since other threads may be reading this one.
            self._cache = dict([*cache.items(), ((pass_number, window), plan)][-_WINDOWS_CACHED:])
        return plan

    def plan_leftover(self, spans: Spans) -> RowPlan:
        """The rows of what another phase left of a window."""
        purposes = self._purposes("leftover", int(spans.starts[0]), int(spans.lengths.sum()))
        return self.planner.plan(spans, purposes).shuffled(purposes("order"))

    def _purposes(self, *window: object) -> Purposes:
        return partial(purpose_key, self.blocks.seed, "stream", self.blocks.source.name, *window)

    def _natural(self, pass_number: int, window: int, attempt: int = 0) -> RowPlan:
        spans = self.blocks.of_window(pass_number, window)
        purposes = self._purposes(pass_number, window, attempt)
        name = self.blocks.source.name
        sample = self._pool.sample_other_sources(name, pass_number, window) if self._pool else None
        return self.planner.plan(spans, purposes, sample)

    def _fitted(self, pass_number: int, window: int) -> RowPlan:
        purposes, wanted = self._purposes(pass_number, window), self.rows
        plan = self._natural(pass_number, window)
        if self._loses_too_much(plan):  # The passes that set the number of rows are known to fit.
            plan = self._natural(pass_number % self._passes_sampled, window)
        plan = plan.shuffled(purposes("fitting"))
        attempt = 0
        while plan.rows < wanted:
            rows, attempt = plan.rows, attempt + 1
            if not self.has_pairs:
                plan = plan.with_fullest_halved(wanted - rows, self.planner.stores)
            if plan.rows == rows:  # Other draws give other pairs.
                more = self._natural(pass_number + attempt * (not rows), window, attempt)
                plan = RowPlan.joined([plan, more.shuffled(purposes(f"more {attempt}"))])
        if not self.has_pairs:
            plan = plan.without_emptiest(plan.rows - wanted)
        return plan.take(np.arange(wanted)).shuffled(purposes("order"))

    def _loses_too_much(self, plan: RowPlan) -> bool:
        """True if a small source has more rows than fit, and those are much of its text."""
        if self.has_pairs or self.blocks.windows > 1 or plan.rows <= self.rows:
            return False
        left_out = np.sort(plan.tokens())[: plan.rows - self.rows].sum()
        return bool(left_out > _MOST_LEFT_OUT * self.blocks.source.tokens)

    @property
    def _passes_sampled(self) -> int:
        return _PASSES_SAMPLED if self.blocks.source.tokens < _SMALL_SOURCE else 1

    @cached_property
    def _yield(self) -> _Yield:
        """An estimate, from the first window of one pass or of a few."""
        source, passes = self.blocks.source, self._passes_sampled
        plans = [self._natural(number, 0) for number in range(passes)]
        if not all(plan.rows for plan in plans):
            raise BertDataError(
                f"source {source.name} gives no pairs, as its documents have a token each",
                "check how it was read, or use another objective",
            )
        if self.has_pairs:
            rows = round(sum(plan.rows for plan in plans) / passes)
            return _Yield(rows, float(np.concatenate([it.tokens() for it in plans]).mean()))
        most = max(plan.rows for plan in plans)
        spare = max(_LEAST_SPARE * most, _SPARE_DEVIATIONS * self._deviation(plans[0]))
        rows = most + round(spare)
        return _Yield(rows, source.tokens / (rows * self.blocks.windows))

    def _deviation(self, plan: RowPlan) -> float:
        """The standard deviation of a window's rows, by how those of neighbouring strata differ."""
        if self.blocks.windows == 1:
            return 0
        blocks, sequences = self.blocks.of_window(0, 0), plan.sequences
        shares = sequences["lengths"][:, A] / np.repeat(plan.tokens(), plan.sizes)
        within = np.searchsorted(blocks.starts, sequences["starts"][:, A], side="right") - 1
        rows = np.bincount(within, shares, len(blocks.starts))
        # Blocks at the ends of a store are parts of one, and say nothing of how whole ones vary.
        rows = rows[blocks.lengths > 0.75 * np.median(blocks.lengths)]
        return math.sqrt(math.fsum(np.diff(rows) ** 2) / 2)


class Position(NamedTuple):
    """How far a stream is through a source."""

    pass_number: int = 0
    window: int = 0  # the first of that pass that is not finished
    row: int = 0  # the rows of the pass that are done, from the start of that window
    # What phases with another length left of their last windows. These end the pass.
    leftovers: tuple[Spans, ...] = ()


@dataclass(frozen=True)
class SourceRows:
    """A source's rows from some position on, numbered from 0."""

    windows: Windows
    start: Position

    def plans(self, rows: Array) -> Iterator[RowPlan]:
        """The plan of these ascending rows, in parts."""
        windows, start = self.windows, self.start
        rows = rows + start.row
        bounds = np.cumsum([self._rows_in_whole_windows, *(it.rows for it in self._leftovers)])
        first, *leftover, later = np.split(rows, np.searchsorted(rows, bounds))
        first_window = start.pass_number * windows.blocks.windows + start.window
        yield from self._in_windows(first_window, first)
        for plan, some, before in zip(self._leftovers, leftover, bounds, strict=False):
            yield plan.take(some - before)
        next_pass = (start.pass_number + 1) * windows.blocks.windows
        yield from self._in_windows(next_pass, later - bounds[-1])

    def after(self, count: int, windows: Windows) -> SourceRows:
        """The rows that follow the first `count`, as planned for the next phase."""
        position = self._position(count)
        if windows.planner.settings.objective != self.windows.planner.settings.objective:
            # The rows of two objectives have nothing in common, so the next window starts afresh.
            window_count = windows.blocks.windows
            next_window = min(position.window + 1, window_count)
            passes, window = divmod(next_window, window_count)
            return SourceRows(windows, Position(position.pass_number + passes, window))
        if windows is self.windows or not position.row:
            return SourceRows(windows, position)
        if windows.has_pairs:  # Pairs overlap anyway, so it will do to go on at the same fraction.
            row = position.row * windows.rows // self.windows.rows
            return SourceRows(windows, position._replace(row=row))

        pass_number, window, row, leftovers = position
        if window < windows.blocks.windows:
            plan, window = self.windows.plan(pass_number, window), window + 1
        else:
            plan, leftovers = self.windows.plan_leftover(leftovers[0]), leftovers[1:]
        rest = plan.take(np.arange(row, plan.rows)).spans().joined()
        if rest.lengths.sum() > _MOST_SKIPPED * windows.blocks.source.tokens:
            leftovers = (*leftovers, rest)
        return replace(self, windows=windows, start=Position(pass_number, window, 0, leftovers))

    def _position(self, count: int) -> Position:
        pass_number, window, row, leftovers = self.start
        row += count
        if row < self._rows_in_whole_windows:
            finished, row = divmod(row, self.windows.rows)
            return Position(pass_number, window + finished, row, leftovers)
        row -= self._rows_in_whole_windows
        for number, plan in enumerate(self._leftovers):
            if row < plan.rows:
                return Position(pass_number, self.windows.blocks.windows, row, leftovers[number:])
            row -= plan.rows
        passes, row = divmod(row, self.windows.rows_in_a_pass)
        return Position(pass_number + 1 + passes, *divmod(row, self.windows.rows))

    def _in_windows(self, first_window: int, rows: Array) -> Iterator[RowPlan]:
        """Rows that are counted from a window, which is counted over all passes."""
        numbers, within = np.divmod(rows, self.windows.rows)
        for number in np.unique(numbers).tolist():
            plan = self.windows.plan(*divmod(first_window + number, self.windows.blocks.windows))
            yield plan.take(within[numbers == number])

    @property
    def _rows_in_whole_windows(self) -> int:
        return (self.windows.blocks.windows - self.start.window) * self.windows.rows

    @cached_property
    def _leftovers(self) -> list[RowPlan]:
        return list(map(self.windows.plan_leftover, self.start.leftovers))
