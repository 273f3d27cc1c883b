"""Charts of a stream's mix, length and masking rate, over the tokens of the run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from bert_data.inspection.markup import SERIES, section, stacked_steps, timeline


def plan_charts(plan: Mapping[str, Any]) -> Iterator[str]:
    phases = plan["phases"]
    # By tokens and not by rows, since a longer row is more training.
    bounds = [0, *accumulate(phase["tokens"] for phase in phases)]
    mix = stacked_steps("Each source's share over the run", bounds, _shares(plan))
    yield section("Mix", "share of the text, by the tokens trained on", mix)

    lengths = [phase["max_seq_length"] for phase in phases]
    top = 4 * math.ceil(max(lengths) / 4)
    chart = timeline("Length over the run", bounds, [(it, it) for it in lengths], top, "{:,.0f}")
    yield section("Length", "of a row, by the tokens trained on", chart)

    rates = [phase["masked_lm_prob"] for phase in phases]
    if all(rates):
        top = math.ceil(5 * max(map(max, rates))) / 5  # so that each gridline is a multiple of 5%
        chart = timeline("Masking rate over the run", bounds, rates, top, "{:.0%}")
        yield section("Masking rate", "by the tokens trained on", chart)


def _shares(plan: Mapping[str, Any]) -> list[tuple[str, Sequence[float]]]:
    """Each source's share in each phase. If there are too many to colour, the least are joined."""
    series = [
        (source["name"], [phase["sources"][number]["share"] for phase in plan["phases"]])
        for number, source in enumerate(plan["sources"])
    ]
    series = [(name, shares) for name, shares in series if any(shares)]
    if len(series) <= SERIES:
        return [*series]
    # By the peak, so that a source that matters in one short phase keeps its name.
    series.sort(key=lambda each: -max(each[1]))
    others = [shares for _, shares in series[SERIES - 1 :]]
    joined = [sum(in_a_phase) for in_a_phase in zip(*others, strict=True)]
    return [*series[: SERIES - 1], (f"{len(others)} others", joined)]
