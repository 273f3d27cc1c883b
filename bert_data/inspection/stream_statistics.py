"""The statistics of a stream: its plan, and the figures of a sample of its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.display import share
from bert_data.inspection.checks import Finding
from bert_data.inspection.phase_reading import PhaseReader, in_blocks, readers_by_phase
from bert_data.inspection.plan import check_plan, describe_plan
from bert_data.inspection.sources import describe_sources
from bert_data.inspection.statistics import Counts, Statistics, find_warnings
from bert_data.inspection.vocabulary_checks import check_source
from bert_data.sampling.batch import count_tokens_for_rate
from bert_data.sampling.stream.rows import Stream

_MOST_TOKENS_MEASURED = 1 << 23
# Each jump to another part of a stream plans a window, so a sample is a few stretches of rows.
_STRETCHES = 16
# Rows that are this far apart each cost such a jump, and so fewer of them are measured.
_FAR_APART, _MOST_JUMPS = 1 << 10, 1 << 9


def measure_stream(stream: Stream, rows: range | Array, batch_size: int) -> Statistics:
    """Measure the rows or, if they are many, the same fraction of each phase's."""
    parts = readers_by_phase(stream, rows)
    readers = [reader for reader, _ in parts] or [PhaseReader(stream.phases[0])]
    layout = replace(
        readers[0].layout,
        max_seq_length=max(it.layout.max_seq_length for it in readers),
        max_predictions_per_seq=max(it.layout.max_predictions_per_seq for it in readers),
    )
    counts = Counts.up_to(layout.max_seq_length)
    # The masking options differ from row to row, so the figures are held against their means.
    predictions = masked = random = 0.0
    for reader, some in _sample(parts):
        batch, masks = reader.take(some), reader.phase.settings.masks
        counts.add_batch(batch, reader.special_ids.mask)
        expected = float(reader.phase.masking_rates(some) @ count_tokens_for_rate(batch))
        predictions += expected
        masked += expected * masks.mask_token_prob
        random += expected * masks.random_token_prob
    settings = {
        "masked_lm_prob": share(predictions, counts.counts["tokens_for_rate"]),
        "mask_token_prob": share(masked, predictions),
        "random_token_prob": share(random, predictions),
    }

    plan = describe_plan(stream) if stream.split == "train" else None
    statistics = Statistics(
        name=stream.name,
        split=stream.split,
        shards=None,
        instances=len(rows),
        **counts.figures(readers[0], layout),
        batch_size=batch_size,
        steps_per_epoch=sum(max(1, len(own) // batch_size) for _, own in parts),
        trainer_flags={},
        plan=plan,
    )
    warnings = [
        *(_check_sources(stream, plan) if plan else ()),
        *find_warnings(statistics, settings),
    ]
    statistics["warnings"] = list(map(str, warnings))
    return statistics


def _check_sources(stream: Stream, plan: Mapping[str, Any]) -> Iterator[Finding]:
    """What the figures of all the rows together would hide of a small source."""
    yield from check_plan(plan)
    used = [source["name"] for source in plan["sources"] if source["rows"]]
    for store in stream.stores.saved if len(used) > 1 else ():
        for source in describe_sources(store.results.sources):
            if source["name"] in used:
                yield from check_source(source["name"], source["unk_rate"] or 0)


def _sample(
    parts: Sequence[tuple[PhaseReader, range | Array]],
) -> Iterator[tuple[PhaseReader, Array]]:
    """Blocks of the rows to measure: stretches that are spread evenly over each phase."""
    ascending = [(reader, it if isinstance(it, range) else np.sort(it)) for reader, it in parts]
    tokens = sum(len(rows) * reader.layout.max_seq_length for reader, rows in ascending)
    jumps = sum(_count_jumps(rows) for _, rows in ascending)
    fraction = min(1, _MOST_TOKENS_MEASURED / max(1, tokens), _MOST_JUMPS / max(1, jumps))
    for reader, rows in ascending:
        wanted = max(1, round(fraction * len(rows)))
        stretches = 1 if wanted == len(rows) else min(_STRETCHES, wanted)
        bounds = [wanted * number // stretches for number in range(stretches + 1)]
        for number, (first, stop) in enumerate(pairwise(bounds)):
            skipped = (len(rows) - wanted) * (2 * number + 1) // (2 * stretches)
            stretch = rows[first + skipped : stop + skipped]
            yield from ((reader, it) for it in in_blocks(stretch, reader.layout.max_seq_length))


def _count_jumps(rows: range | Array) -> int:
    if isinstance(rows, range):
        return len(rows) if abs(rows.step) >= _FAR_APART else 0
    return int(np.count_nonzero(np.diff(rows) >= _FAR_APART))
