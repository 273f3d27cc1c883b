"""HTML on a whole dataset or store: a notebook's summary card, and the report of `stats`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from bert_data.errors import UsageError, writing
from bert_data.inspection.facts import length_bins, report_facts, store_facts
from bert_data.inspection.instance_html import instances_as_html
from bert_data.inspection.instance_view import ShownInstance
from bert_data.inspection.markup import (
    bars,
    definitions,
    doubling_histogram,
    escaped,
    heading,
    histogram,
    rank_curve,
    section,
    side_by_side,
    styled,
)
from bert_data.inspection.plan import phase_facts, plan_facts
from bert_data.inspection.plan_charts import plan_charts
from bert_data.inspection.sources import (
    document_length_bins,
    dropped_shares,
    is_mixed,
    language_shares,
    source_facts,
)
from bert_data.io import files

_PAGE_START = (
    '<!doctype html>\n<html><head><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width">'
    '<meta name="color-scheme" content="light dark">'
)
_HISTOGRAM_BINS = 64


def summary_card(name: str, facts: Iterable[tuple[str, str]], first: ShownInstance | None) -> str:
    """A short summary of a dataset, and its first instance."""
    example = "" if first is None else instances_as_html([("First instance", first)])
    return styled(section(name, "", definitions(facts)) + example)


def dataset_report(
    stats: Mapping[str, Any], examples: Iterable[tuple[str, ShownInstance]] = ()
) -> str:
    """The statistics of shards or a stream, with plots, the plan or sources, and some examples."""
    facts = definitions(report_facts(stats)) + _warnings(stats)
    return styled(
        section(stats["name"], stats["split"] or "", facts)
        + (_plan_report(stats["plan"]) if stats["plan"] else "")
        + side_by_side(_plots(stats))
        + _sources_report(stats["sources"] or [])
        + instances_as_html(examples)
    )


def store_report(stats: Mapping[str, Any]) -> str:
    """The statistics of a token store and its sources."""
    facts = definitions(store_facts(stats)) + _warnings(stats)
    return styled(section(stats["name"], "token store", facts) + _sources_report(stats["sources"]))


def write_report(path: str, title: str, body: str) -> None:
    """Write a report as an HTML file. It may replace only an earlier report."""
    with writing(path):
        if files.is_regular_file(path) and not _is_page(next(files.read_blocks(path), b"")):
            raise UsageError(f"--html {path}: exists, and is not a report", "choose another name")
        files.write(path, _page(title, body).encode())


def _is_page(start: bytes) -> bool:
    """True if a file that starts with these bytes is one of our reports."""
    return start.startswith(_PAGE_START.encode()) and b".bert-data" in start


def _page(title: str, body: str) -> str:
    """A self-contained HTML document."""
    return (
        f"{_PAGE_START}<title>{escaped(title)}</title></head>"
        f'<body style="margin: 16px auto; max-width: 980px; padding: 0 16px">{body}</body></html>\n'
    )


def _warnings(stats: Mapping[str, Any]) -> str:
    concerns = (
        f'<p class="bd-verdict bd-warning"><b>Warning:</b> {escaped(warning)}</p>'
        for warning in stats["warnings"]
    )
    return "".join(concerns) or '<p class="bd-verdict">Nothing looks unhealthy.</p>'


def _plots(stats: Mapping[str, Any]) -> Iterator[str]:
    lengths = histogram(length_bins(stats, _HISTOGRAM_BINS))
    unit = "packed sequences" if stats["sequence_length_counts"] else "instances"
    yield section("Lengths", f"share of {unit}, on a square-root scale", lengths)
    if stats["uses_by_rank"]:
        curve = rank_curve(stats["uses_by_rank"])
        yield section("Vocabulary use", "uses of each token, by its rank", curve)
    if stats["predictions"]:
        kinds = [(kind, stats[f"{kind}_share"], kind) for kind in ("masked", "random", "kept")]
        yield section("Predicted positions", "what the model sees there", bars(kinds))
    if stats["label_names"]:
        shares = (1 - stats["label_balance"], stats["label_balance"])
        labels = [(name, x, "masked") for name, x in zip(stats["label_names"], shares, strict=True)]
        yield section("Pair labels", "", bars(labels))


def _plan_report(plan: Mapping[str, Any]) -> str:
    whole = section("Plan", "of the whole run", definitions(plan_facts(plan)))
    phases = (
        section(f"Phase {number}", "", definitions(phase_facts(phase)))
        for number, phase in enumerate(plan["phases"], 1)
    )
    return side_by_side([whole, *plan_charts(plan)]) + side_by_side(phases)


def _sources_report(sources: Sequence[Mapping[str, Any]]) -> str:
    shares = [
        section(title, "share of the tokens", bars((it["name"], it[key], colour) for it in sources))
        for title, key, colour in (
            ("Before mixing", "share_before", "masked"),
            ("After mixing", "share_after", "kept"),
        )
    ]
    return (side_by_side(shares) if is_mixed(sources) else "") + "".join(map(_source, sources))


def _source(source: Mapping[str, Any]) -> str:
    columns = [f"<div>{definitions(source_facts(source))}</div>"]
    if source["length_counts"]:
        lengths = doubling_histogram(document_length_bins(source))
        columns.append(f"<div><small>Documents, by their tokens</small>{lengths}</div>")
    body = side_by_side(columns) + _languages(source) + _dropped(source)
    return section(source["name"], "source", body)


def _languages(source: Mapping[str, Any]) -> str:
    shares, _ = language_shares(source["selection"])
    if len(shares) < 2:
        return ""
    chart = bars((code, part, "kept") for code, part in shares)
    return _titled("Languages", "share of the bytes that were looked into", chart)


def _dropped(source: Mapping[str, Any]) -> str:
    """What cleaning dropped from a source, with examples."""
    if not source["dropped"]:
        return ""
    unit, by_reason = dropped_shares(source)
    shares = bars((reason, part, "random") for reason, part in by_reason.items())
    examples = [*map(_example, source["dropped_examples"])]
    if sentences := source["boilerplate_examples"]:
        quoted = "".join(_quotation("", escaped(sentence)) for sentence in sentences)
        examples.append(_titled("boilerplate", "sentences that occur in many documents", quoted))
    return _titled("Dropped", f"share of the {unit} that were read", shares) + (
        f"<details open><summary>Examples</summary>{''.join(examples)}</details>"
    )


def _example(example: Mapping[str, Any]) -> str:
    dropped, kept = example["document"], example["like"]
    if kept:
        body = side_by_side(
            _quotation(f"{fate}: {_place(one)}", _with_differences(one["text"], other["text"]))
            for fate, one, other in (("dropped", dropped, kept), ("kept", kept, dropped))
        )
    else:
        body = _quotation(_place(dropped), escaped(dropped["text"]))
    return _titled(example["reason"], example["cause"], body)


def _with_differences(text: str, other: str) -> str:
    """An excerpt with the words marked that `other` lacks, except where either is cut off."""
    words = text.split(" ")
    changes = SequenceMatcher(None, words, other.split(" "), autojunk=False).get_opcodes()
    parts = []
    for change, start, stop, _, _ in changes:
        part = escaped(" ".join(words[start:stop]))
        is_cut_off = start and stop == len(words) and "…" in (text[-1:], other[-1:])
        parts.append(
            f"<mark>{part}</mark>" if change != "equal" and part and not is_cut_off else part
        )
    return " ".join(filter(None, parts))


def _place(excerpt: Mapping[str, Any]) -> str:
    return f"{excerpt['file']}:{excerpt['line']}"


def _quotation(caption: str, markup: str) -> str:
    quoted = f'<div dir="auto">{markup}</div>'
    return f'<div class="bd-quote"><small>{escaped(caption)}</small>{quoted}</div>'


def _titled(title: str, note: str, body: str) -> str:
    return f'<div class="bd-part">{heading(title, note)}{body}</div>'
