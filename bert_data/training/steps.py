"""Dividing a stream's rows into training steps, none of which spans two phases."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.sampling.stream.rows import PhaseRows, Stream


def rows_by_phase[Rows: (range, Array, range | Array)](
    stream: Stream, rows: Rows
) -> list[tuple[PhaseRows, Rows]]:
    """Each phase that has some of the rows, with those in their order. A range stays a range."""
    if not isinstance(rows, range):
        found = sorted(stream.by_phase(rows), key=lambda each: int(each[1][0]))
        return [(phase, rows[places]) for phase, places in found]
    if rows.step < 0:
        return [(phase, own[::-1]) for phase, own in rows_by_phase(stream, rows[::-1])[::-1]]
    parts = (
        (phase, rows[bisect_left(rows, phase.rows.start) : bisect_left(rows, phase.rows.stop)])
        for phase in stream.phases
    )
    return [(phase, own) for phase, own in parts if own]


class PhaseSteps(NamedTuple):
    first_rows: range  # of each step, so that its `step` is the rows in one
    batch_size: int


@dataclass(frozen=True)
class StepSampler:
    """One rank's batches of a run, as a DataLoader's batch sampler.

    A step is consecutive rows, so it has the same ones however ranks and accumulation divide it.
    """

    phases: list[PhaseSteps]  # what is still to do
    steps_done: int
    accumulation: int
    rank: int
    ranks: int
    first_row: int  # of the dataset
    skips_done: bool  # whether its reader skips the batches of `steps_done`

    def __len__(self) -> int:
        return self.steps * self.accumulation

    def __iter__(self) -> Iterator[range]:
        if self.skips_done:
            yield from repeat(range(0), self.steps_done * self.accumulation)
        for first_rows, size in self.phases:
            start, stop = first_rows.start - self.first_row, first_rows.stop - self.first_row
            for first in range(start + self.rank * size, stop, self.ranks * size):
                yield range(first, first + size)

    @property
    def steps(self) -> int:
        return self.steps_done + sum(len(phase.first_rows) for phase in self.phases)

    def get_rows(self, step: int) -> range | None:
        """Return the rows of the run's 1-based `step`, or None if it is not a remaining step."""
        step -= self.steps_done
        for first_rows, _ in self.phases:
            if 0 < step <= len(first_rows):
                return range(first_rows[step - 1], first_rows[step - 1] + first_rows.step)
            step -= len(first_rows)
        return None
