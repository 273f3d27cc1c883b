"""Planning the rows of some spans of a source, with the kernels that plan shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import InstanceSettings
from bert_data.errors import BertDataError
from bert_data.native.keyed_random import new_stream
from bert_data.sampling.batch import Frame
from bert_data.sampling.packing import group_sequences
from bert_data.sampling.plan_kernels import DOCUMENT, Pass, build_range_table
from bert_data.sampling.recipe import OBJECTIVES, planner_for
from bert_data.sampling.rows import ROW
from bert_data.sampling.stream.plans import RowPlan, random_keys, random_order
from bert_data.sampling.stream.random_next import RandomNextSample, compute_piece_weight
from bert_data.sampling.stream.stores import Spans, Stores
from bert_data.sampling.stream.text_copy import TextCopy

# Gives the key of each kind of draw in one window.
Purposes = Callable[[str], np.uint64]

_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Planner:
    stores: Stores
    settings: InstanceSettings
    frame: Frame
    source_name: str

    @property
    def max_tokens(self) -> int:
        """Of text, in a row."""
        segments = OBJECTIVES[self.settings.objective].max_segments
        return self.settings.max_seq_length - self.frame.template.count_special(segments)

    def plan(
        self, spans: Spans, purposes: Purposes, sample: RandomNextSample | None = None
    ) -> RowPlan:
        """Plan the rows of ascending spans, in no order. Random Bs also come from `sample`."""
        if self.settings.objective != "mlm":
            spans = spans.joined()
        pieces, documents = self.stores.cut_at_documents(spans)
        if self.settings.cross_documents:
            return self._across_documents(pieces, purposes)
        if self.settings.pack:
            return self._packed(pieces, purposes)
        text = TextCopy.from_pieces(self.stores, pieces, has_lines=True)
        if sample:
            text = TextCopy.concatenate(text, sample.text)
        runs = self._split_into_runs(documents, sample)
        return RowPlan.of_sequences(self._run_kernel(text, runs, purposes))

    def _packed(self, pieces: Spans, purposes: Purposes) -> RowPlan:
        pieces = self._with_random_first_cuts(pieces, purposes("cuts"))
        text = TextCopy.from_pieces(self.stores, pieces, has_lines=False)
        sequences = self._run_kernel(text, [(range(len(pieces.starts)), _NO_OTHERS)], purposes)
        sequences = sequences.take(random_order(purposes("packing"), len(sequences)))
        order, ends = group_sequences(self.frame.row_lengths(sequences), self.frame.length)
        return RowPlan(sequences.take(order), np.diff(ends, prepend=0))

    def _with_random_first_cuts(self, pieces: Spans, purpose: np.uint64) -> Spans:
        """Cut a little off the start of each long piece, so that every pass has other sequences.

        It is part of what would be left over at the end, since short sequences pack well.
        """
        long = np.flatnonzero(pieces.lengths > self.max_tokens)
        left_over = ((pieces.lengths[long] - 1) % self.max_tokens + 1).astype(np.uint64)
        drawn = 1 + (random_keys(purpose, len(long)) % left_over).astype(np.int64)
        cuts = self.stores.next_word_starts(pieces.starts[long] + drawn)
        fits = (cuts - pieces.starts[long] <= self.max_tokens) & (cuts < pieces.stops[long])
        long, cuts = long[fits], cuts[fits]
        return Spans(np.insert(pieces.starts, long + 1, cuts), np.insert(pieces.stops, long, cuts))

    def _across_documents(self, pieces: Spans, purposes: Purposes) -> RowPlan:
        """Put the pieces end to end, with room for a separator after each, and cut full rows."""
        order = random_order(purposes("documents"), len(pieces.starts))
        addresses, lengths = pieces.starts[order], pieces.lengths[order]
        ends = np.cumsum(lengths + 1) - 1
        firsts = ends - lengths
        starts = np.union1d(firsts, np.arange(0, ends[-1], self.max_tokens))
        within = np.searchsorted(firsts, starts, side="right") - 1
        stops = np.minimum(np.append(starts[1:], ends[-1]), ends[within])
        has_text = starts < stops
        moves = (addresses - firsts)[within]
        spans = Spans((starts + moves)[has_text], (stops + moves)[has_text])
        sizes = np.bincount(starts[has_text] // self.max_tokens)
        return RowPlan.of_spans(spans, sizes[sizes > 0])

    def _split_into_runs(
        self, documents: Array, sample: RandomNextSample | None
    ) -> Iterator[tuple[range, Array]]:
        """Yield ranges of pieces, and where their random Bs come from: never their own document."""
        count = len(documents)
        if self.settings.objective != "nsp":
            yield range(count), _NO_OTHERS
            return
        if documents[0] == documents[-1] and not sample:
            raise BertDataError(
                f"source {self.source_name} is nearly all one document, and a random B needs two",
                "check that blank lines part its documents, mix in another source, or use "
                "another objective",
            )
        own_share, others = 1.0, _NO_OTHERS
        if sample:  # Its pieces follow the source's own.
            own_share -= sum(sample.shares.tolist())
            others = sample.piece_ranges + np.array([count, count, 0])
        weight = compute_piece_weight(own_share, count)
        all_ranges = np.vstack([(0, count, weight), others])

        # The kernel skips a piece by itself, but knows nothing of the others of its document.
        firsts = np.flatnonzero(np.diff(documents, prepend=-1))
        stops = np.append(firsts[1:], count)
        has_several = stops - firsts > 1
        done = 0
        for first, stop in zip(
            firsts[has_several].tolist(), stops[has_several].tolist(), strict=True
        ):
            yield range(done, first), all_ranges
            yield range(first, stop), np.vstack([(0, first, weight), (stop, count, weight), others])
            done = stop
        yield range(done, count), all_ranges

    def _run_kernel(
        self,
        text: TextCopy,
        runs: Iterator[tuple[range, Array]] | Sequence[tuple[range, Array]],
        purposes: Purposes,
    ) -> Array:
        kernel, arrays, stream = planner_for(self.settings), text.arrays, new_stream()
        current_pass = Pass(
            max_tokens=self.max_tokens,
            short_seq_prob=self.settings.short_seq_prob,
            targets=purposes("targets"),
            pairs=purposes("pairs"),
            order=purposes("keys"),
            first_index=0,
            separator=self.frame.template.end[-1],
            first_token=0,
            end_token=len(arrays.ids),
            others=_NO_OTHERS,
            bounds=np.empty(self.settings.max_seq_length + 1, np.int64),
        )
        rows, planned = np.empty(_ROWS_AT_ONCE, ROW), [np.zeros(0, ROW)]
        for pieces, others in runs:
            current_pass = current_pass._replace(others=build_range_table(others))
            line = arrays.documents[pieces.start]
            cursor = np.array([pieces.start, line, arrays.sentences[line]])
            while cursor[DOCUMENT] < pieces.stop:
                count = kernel(arrays, current_pass, stream, cursor, pieces.stop, rows)
                planned.append(rows[:count].view(np.uint8).copy().view(ROW))
        return text.restore_addresses(
            np.concatenate([it.view(np.uint8) for it in planned]).view(ROW)
        )


_NO_OTHERS = np.zeros((0, 3), np.int64)
