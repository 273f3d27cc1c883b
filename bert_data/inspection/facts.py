"""Statistics as (label, text) pairs, called facts, which the terminal and HTML both show."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bert_data.config.options import flag
from bert_data.display import as_flags, commonest, counted, share, size
from bert_data.inspection.sources import Facts, brief_facts, describe_sources

if TYPE_CHECKING:  # Every summary imports this module, and need not wait for the readers.
    from bert_data.shards.selection import Selection


def card_facts(selection: Selection) -> Facts:
    """The facts that are known without reading the instances."""
    shard_set = selection.shard_set
    layout = shard_set.layout
    whole = "" if selection.chosen is None else f" of {shard_set.starts[-1]:,}"
    yield "instances", f"{len(selection.indices):,}{whole}"
    shards = counted(len(shard_set.shards), "shard")
    if split := shard_set.split_counts:
        total = size(sum(entry.bytes for entry in shard_set.entries))
        yield f"{shard_set.split} split", f"{total} in {shards}"
        yield "documents", f"{split.documents:,}"
        yield from packing_facts(split.sequences or 0, split.instances, split.tokens)
        yield (
            "mean length",
            f"{share(split.tokens, split.instances):.1f} of {layout.max_seq_length}",
        )
        if layout.max_predictions_per_seq:
            yield "masking rate", f"{split.masking_rate:.2%}"
        if shard_set.label_names:
            yield shard_set.label_names[1], f"{share(split.label_1, split.instances):.1%}"
        if shard_set.split == "train":
            yield from brief_facts(describe_sources(shard_set.sources))
    else:
        yield "files", f"{shards}, no manifest"
    tokenizer = shard_set.tokenizer
    yield "vocabulary", "none given" if tokenizer is None else counted(len(tokenizer), "token")
    if shard_set.trainer_flags:
        yield "trainer flags", as_flags(shard_set.trainer_flags)


def report_facts(stats: Mapping[str, Any]) -> Facts:
    """The facts of a dataset's `Statistics`."""
    shards = "" if stats["shards"] is None else f" in {counted(stats['shards'], 'shard')}"
    yield "instances", f"{stats['instances']:,}{shards}"
    if stats["measured"] < stats["instances"]:
        yield "sample", f"{stats['measured']:,} of them, which the counts below are of"
    yield from packing_facts(stats["sequences"] or 0, stats["measured"], stats["tokens"])
    yield "tokens", f"{stats['tokens']:,}"
    lengths = [length for length, count in enumerate(stats["length_counts"]) if count] or [0]
    yield "length", f"{stats['mean_length']:.1f} on average, {lengths[0]} to {lengths[-1]}"
    yield "padding", f"{stats['padding_share']:.1%}"
    if stats["max_predictions_per_seq"]:
        yield "masking rate", f"{stats['masking_rate']:.2%}"
        kinds = (f"{stats[f'{kind}_share']:.1%} {kind}" for kind in ("masked", "random", "kept"))
        yield "predictions", ", ".join(kinds)
    if stats["label_names"]:
        yield "label balance", f"{stats['label_balance']:.1%} {stats['label_names'][1]}"
    if stats["unk_rate"] is not None:
        yield "[UNK] rate", f"{stats['unk_rate']:.2%}"
    if stats["unknown_words"]:
        yield "unknown words", commonest(stats["unknown_words"])
    if stats["truncated_tokens"] is not None:
        yield "truncated", f"{stats['truncated_share']:.1%} of the text in each pass"
    if stats["eval"]:
        yield "eval", _eval_split(stats["eval"])
    if stats["eval_overlap"] is not None:
        yield "eval overlap", f"{stats['eval_overlap']:.1%} of its 13-grams are in train"
    out_of = f" of {stats['vocab_size']:,}" if stats["vocab_size"] else ""
    yield "vocabulary use", f"{stats['vocab_used']:,}{out_of} tokens"
    steps = f"{stats['steps_per_epoch']:,} at batch size {stats['batch_size']:,}"
    yield "steps" if stats["shards"] is None else "steps per epoch", steps  # A stream is read once.
    if stats["trainer_flags"]:
        yield "trainer flags", as_flags(stats["trainer_flags"])
    if stats["settings"] is not None:
        yield "settings", _as_options(stats["settings"])


def store_facts(stats: Mapping[str, Any]) -> Facts:
    """The facts of a token store's statistics."""
    yield "documents", f"{stats['documents']:,} ({counted(stats['sentences'], 'sentence')})"
    yield "tokens", f"{stats['tokens']:,}"
    yield "[UNK] rate", f"{stats['unk_rate']:.2%}"
    if stats["unknown_words"]:
        yield "unknown words", commonest(stats["unknown_words"])
    yield from eval_facts(stats["eval_documents"], stats["eval_overlap"] or 0)
    yield "settings", _as_options(stats["settings"])


def _eval_split(split: Mapping[str, Any]) -> str:
    sizes = (
        f"{counted(split['instances'], 'instance')}, from {counted(split['documents'], 'document')}"
    )
    total = sum(split["tokens"].values())
    shares = [f"{share(tokens, total):.0%} {name}" for name, tokens in split["tokens"].items()]
    return f"{sizes}; its text is {', '.join(shares)}" if len(shares) > 1 else sizes


def _as_options(settings: Mapping[str, Any]) -> str:
    """Settings as they would be typed."""
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            for each in value if isinstance(value, list) else [value]:
                words += flag(name), str(each)
    return shlex.join(words) or "the defaults"


def eval_facts(documents: int, overlap: float) -> Facts:
    if documents:
        yield "eval", f"{counted(documents, 'document')}, held out"
        yield "eval overlap", f"{overlap:.1%} of its 13-grams are in train"


def packing_facts(sequences: int, instances: int, tokens: int) -> Facts:
    if sequences:
        means = f"{sequences / instances:.1f} in an instance, of {tokens / sequences:.1f} tokens"
        yield "packed sequences", f"{sequences:,} (on average {means})"


def length_bins(stats: Mapping[str, Any], at_most: int) -> list[tuple[int, int, int]]:
    """The bins of a histogram, each as (shortest, longest, count).

    Packed instances are all full, so for those it counts the sequences.
    """
    counts = stats["sequence_length_counts"] or stats["length_counts"]
    longest = stats["max_seq_length"]
    width = -(-longest // at_most)
    bounds = [(low, min(low + width - 1, longest)) for low in range(1, longest + 1, width)]
    return [(low, high, sum(counts[low : high + 1])) for low, high in bounds]
