"""Each source's statistics from a manifest: as plain values, and as (label, text) pairs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from bert_data.config.weights import count_passes
from bert_data.display import counted, share, size
from bert_data.readers.notes import SelectionCounts
from bert_data.store.source_statistics import Dropped, SourceStatistics

Facts = Iterator[tuple[str, str]]

_LANGUAGES_SHOWN = 5


def describe_sources(sources: Sequence[SourceStatistics]) -> list[dict[str, Any]]:
    """A dict for each source, ready for JSON.

    The shares are of the train split. For a store, they are what its weights would give.
    """
    before = [it.mix.train_tokens if it.mix else it.tokens for it in sources]
    passes = [it.mix.passes for it in sources if it.mix] or _passes_of_a_store(sources)
    after = [
        it.mix.mixed_tokens if it.mix else it.tokens * count
        for it, count in zip(sources, passes, strict=True)
    ]
    in_instances = sum(it.mix.instance_tokens for it in sources if it.mix)
    return [
        {
            "name": it.name,
            "documents": it.documents,
            "tokens": it.tokens,
            "share_before": share(before[number], sum(before)),
            "share_after": share(after[number], sum(after)),
            "share_of_instances": share(it.mix.instance_tokens, in_instances) if it.mix else None,
            "passes": passes[number],
            "left_out_documents": it.mix.left_out_documents if it.mix else 0,
            "eval_documents": it.mix.eval_documents if it.mix else it.eval_documents,
            "unk_rate": share(it.unknown_tokens, it.tokens),
            "tokens_per_word": share(it.tokens, it.words),
            "mean_length": share(it.tokens, it.documents),
            "length_counts": it.length_counts,
            "dropped": msgspec.to_builtins(it.dropped.by_reason),
            "dropped_examples": msgspec.to_builtins(it.dropped.examples),
            "boilerplate_examples": it.dropped.boilerplate,
            "selection": msgspec.to_builtins(it.selection),
        }
        for number, it in enumerate(sources)
    ]


def describe_eval_sources(sources: Sequence[SourceStatistics]) -> list[dict[str, Any]]:
    """Like `describe_sources`, for the eval split, which has each held-out document once.

    A value that the manifest does not have is None.
    """
    held_out = []
    for source in sources:
        assert source.mix
        counts = msgspec.structs.asdict(source.mix.eval) if source.mix.eval else {}
        documents, tokens = source.mix.eval_documents, source.tokens - source.mix.train_tokens
        held_out.append(
            SourceStatistics(source.name, 1, Dropped(), documents, tokens=tokens, **counts)
        )
    return [
        figures | ({} if source.words else {"unk_rate": None, "tokens_per_word": None})
        for figures, source in zip(describe_sources(held_out), held_out, strict=True)
    ]


def is_mixed(sources: Sequence[Mapping[str, Any]]) -> bool:
    return len(sources) > 1 or any(source["passes"] != 1 for source in sources)


def brief_facts(sources: Sequence[Mapping[str, Any]]) -> Facts:
    """One line for each source of a mix, and some for what was taken from it."""
    for source in sources:
        if is_mixed(sources):
            sizes = (
                f"{counted(source['documents'], 'document')}, {counted(source['tokens'], 'token')}"
            )
            yield f"source {source['name']}", f"{sizes}; {_shares(source)}; {_passes(source)}"
        indent = "  " if is_mixed(sources) else ""
        yield from ((indent + label, text) for label, text in cleaning_facts(source))


def cleaning_facts(source: Mapping[str, Any]) -> Facts:
    """In brief, what was selected, scrubbed and dropped."""
    yield from selection_facts(source["selection"])
    if losses := source["dropped"]:
        yield "dropped", ", ".join(_brief_loss(*each) for each in losses.items())


def selection_facts(selection: Mapping[str, Any]) -> Facts:
    """A line for each of the options that select and scrub, if it did anything."""
    if rows := selection["unmatched_rows"]:
        yield "not selected", f"{counted(rows, 'row')}, by --where"
    if documents := selection["stripped_documents"]:
        yield "HTML stripped", f"from {counted(documents, 'document')}"
    shares, scope = language_shares(selection)
    if shares:
        yield "languages", ", ".join(f"{code} {part:.1%}" for code, part in shares) + scope
    if redactions := selection["redactions"]:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in redactions.items())
        if partial_kinds := ", ".join(selection["partly_redacted"]):
            counts += f"; part of the text was read without --redact {partial_kinds}"
        yield "redacted", counts
    if selection["is_cut_short"]:
        yield "cut short", "by --max-documents"


def _languages_found(selection: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The best counts of languages that there are, and words for what they cover if not all."""
    covered = msgspec.convert(selection, SelectionCounts).share_with_languages
    if covered == 1:
        return selection["languages"], ""
    if selection["sampled_languages"]:
        return selection["sampled_languages"], ", in a sample"
    return selection["languages"], f", in the {covered:.0%} that was split into sentences"


def language_shares(selection: Mapping[str, Any]) -> tuple[list[tuple[str, float]], str]:
    """The commonest languages and then all others, with their shares of the bytes, and of which."""
    found, scope = _languages_found(selection)
    sizes = Counter({code: amount["bytes"] for code, amount in found.items()})
    shown = sizes.most_common(_LANGUAGES_SHOWN)
    if len(sizes) > len(shown):
        shown.append(("others", sizes.total() - sum(count for _, count in shown)))
    return [(code, share(count, sizes.total())) for code, count in shown], scope


def dropped_shares(source: Mapping[str, Any]) -> tuple[str, dict[str, float]]:
    """A unit, and the share that each rule took of what was read. Format 2 counted no bytes."""
    losses, selection = source["dropped"], source["selection"]
    if selection["bytes_left"] and all(loss["bytes"] for loss in losses.values()):
        unit, read = "bytes", selection["bytes_left"] + selection["other_languages"]["bytes"]
    else:
        unit, read = "tokens", source["tokens"] + sum(loss["tokens"] for loss in losses.values())
    return unit, {reason: share(loss[unit], read) for reason, loss in losses.items()}


def source_facts(source: Mapping[str, Any]) -> Facts:
    """All the facts of one source."""
    held_out = f" ({source['eval_documents']:,} held out)" if source["eval_documents"] else ""
    yield "documents", f"{source['documents']:,}{held_out}"
    yield "tokens", f"{source['tokens']:,}"
    yield "share", _shares(source)
    if source["share_of_instances"] is not None:
        yield "in instances", f"{source['share_of_instances']:.1%} of the text"
    yield "in the mix", _passes(source)
    if source["unk_rate"] is not None:
        yield "[UNK] rate", f"{source['unk_rate']:.2%}"
        yield "tokens per word", f"{source['tokens_per_word']:.2f}"
    if bins := [each for each in document_length_bins(source) if each[2]]:
        low, high, _ = max(bins, key=lambda each: each[2])
        yield "length", f"{source['mean_length']:,.1f} on average, most often {low:,} to {high:,}"
    yield from selection_facts(source["selection"])
    for reason, loss in source["dropped"].items():
        parts = [counted(loss[f"{it}s"], it) for it in ("document", "sentence") if loss[f"{it}s"]]
        sizes = [size(loss["bytes"])] if loss["bytes"] else []
        sizes += [counted(loss["tokens"], "token")] if loss["tokens"] else []
        yield f"dropped: {reason}", f"{' and '.join(parts)} ({', '.join(sizes)})"


def document_length_bins(source: Mapping[str, Any]) -> list[tuple[int, int, int]]:
    """The bins of a histogram, each as (shortest, longest, documents)."""
    return [(2**n, 2 ** (n + 1) - 1, count) for n, count in enumerate(source["length_counts"])]


def _passes_of_a_store(sources: Sequence[SourceStatistics]) -> list[float]:
    return count_passes([it.tokens for it in sources], [it.weight for it in sources], exponent=1)


def _shares(source: Mapping[str, Any]) -> str:
    return f"{source['share_before']:.1%} before mixing, {source['share_after']:.1%} after"


def _passes(source: Mapping[str, Any]) -> str:
    left_out = source["left_out_documents"]
    passes = "1 pass" if source["passes"] == 1 else f"{source['passes']:.4g} passes"
    return passes + (f" ({counted(left_out, 'document')} left out)" if left_out else "")


def _brief_loss(reason: str, loss: Mapping[str, int]) -> str:
    parts = []
    if loss["documents"]:
        parts.append(f"{loss['documents']:,} {reason}")
    if loss["sentences"]:
        parts.append(counted(loss["sentences"], f"{reason} sentence"))
    return ", ".join(parts)
