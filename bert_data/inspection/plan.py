"""A stream's plan, which is its phases and its mix: as plain values, and as (label, text) pairs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bert_data.display import counted
from bert_data.inspection.checks import PASSES_TO_WARN, Finding, report
from bert_data.inspection.sources import Facts
from bert_data.sampling.stream.rows import PhaseRows, Stream


def describe_plan(stream: Stream) -> dict[str, Any]:
    """The plan, ready for JSON. As in the option, `tokens` counts padding too."""
    phases = list(map(_describe_phase, stream.phases))
    tokens = sum(phase["tokens"] for phase in phases)
    sources, start_rows = [], stream.count_start_rows()
    for number, source in enumerate(stream.sources):
        uses = [(phase["tokens"], phase["sources"][number]) for phase in phases]
        sources.append(
            {
                "name": source.name,
                "documents": source.documents,
                "tokens": source.tokens,
                "share": sum(size * use["share"] for size, use in uses) / tokens,
                "rows": sum(use["rows"] for _, use in uses),
                "passes": sum(use["passes"] for _, use in uses),
                "start_row": start_rows[source.name],
            }
        )
    instances = stream.phases[0].settings.instances
    return {
        "stores": [store.folder for store in stream.stores.saved],
        "objective": instances.objective,
        "pack": instances.pack,
        "rows": len(stream),
        "tokens": tokens,
        "phases": phases,
        "sources": sources,
    }


def warn_of_findings(stream: Stream) -> None:
    report(stream.name, check_plan(describe_plan(stream)))


def check_plan(plan: Mapping[str, Any]) -> Iterator[Finding]:
    """Find the sources that are repeated too often."""
    for source in plan["sources"]:
        if round(source["passes"], 1) > PASSES_TO_WARN + 0.1:
            yield Finding(
                f"the run goes over source {source['name']} {source['passes']:,.0f} times, so the "
                "model may learn it by heart",
                "lower its share or tokens, or add text",
            )


def plan_facts(plan: Mapping[str, Any]) -> Facts:
    """The facts of the whole run."""
    yield "rows", f"{plan['rows']:,} in {counted(len(plan['phases']), 'phase')}"
    yield "tokens", f"{plan['tokens']:,}"
    yield "objective", _objective(plan)
    yield "store" if len(plan["stores"]) == 1 else "stores", ", ".join(plan["stores"])
    yield from _source_facts(plan)


def phase_facts(phase: Mapping[str, Any]) -> Facts:
    last = phase["first_row"] + phase["rows"] - 1
    yield "rows", f"{phase['rows']:,} ({phase['first_row']:,} to {last:,})"
    yield "tokens", f"{phase['tokens']:,}"
    yield "length", f"{phase['max_seq_length']:,}"
    yield "masking", _masking(phase)
    if phase["batch_size"]:
        yield "batch size", f"{phase['batch_size']:,} for each device"
    for use in phase["sources"]:
        yield f"source {use['name']}", _use(use)


def brief_plan_facts(plan: Mapping[str, Any]) -> Facts:
    """One line for each phase, and one for each source."""
    yield "objective", _objective(plan)
    for number, phase in enumerate(plan["phases"], 1):
        rows = f"{counted(phase['rows'], 'row')} of {phase['max_seq_length']:,}"
        yield f"phase {number}", f"{rows}; masking: {_masking(phase)}"
    yield from _source_facts(plan)


def eval_set_facts(plan: Mapping[str, Any]) -> Facts:
    """The facts of an eval set, whose plan is one pass over one source."""
    [phase], [source] = plan["phases"], [it for it in plan["sources"] if it["rows"]]
    documents, tokens = counted(source["documents"], "document"), counted(source["tokens"], "token")
    yield "held out", f"{documents} of {source['name']}, with {tokens}"
    yield "objective", _objective(plan)
    yield "length", f"{phase['max_seq_length']:,}"
    yield "masking", _masking(phase)


def _describe_phase(phase: PhaseRows) -> dict[str, Any]:
    settings = phase.settings
    length, masking = settings.instances.max_seq_length, settings.masks.masking
    return {
        "first_row": phase.rows.start,
        "rows": len(phase.rows),
        "tokens": len(phase.rows) * length,
        "max_seq_length": length,
        "batch_size": settings.batch_size,
        "masking": masking,
        "masked_lm_prob": None if masking == "none" else list(settings.rates),
        "sources": [use._asdict() for use in phase.sources()],
    }


def _source_facts(plan: Mapping[str, Any]) -> Facts:
    for source in plan["sources"]:
        size = f" over {counted(source['tokens'], 'token')}" if source["rows"] else ""
        start = f", after {counted(source['start_row'], 'row')}" if source["start_row"] else ""
        yield f"source {source['name']}", _use(source) + size + start


def _objective(plan: Mapping[str, Any]) -> str:
    return plan["objective"] + (", packed" if plan["pack"] else "")


def _masking(phase: Mapping[str, Any]) -> str:
    if not phase["masked_lm_prob"]:
        return phase["masking"]
    first, last = (f"{100 * rate:.4g}%" for rate in phase["masked_lm_prob"])
    return f"{phase['masking']}, {first}" + ("" if first == last else f" to {last}")


def _use(source: Mapping[str, Any]) -> str:
    if not source["rows"]:
        return "not used"
    passes = source["passes"]
    count = (
        f"{passes:,.0f}"
        if passes >= 100
        else np.format_float_positional(passes, 3, fractional=False, trim="-")
    )
    return f"{source['share']:.1%} of the text, {count} {'pass' if count == '1' else 'passes'}"
