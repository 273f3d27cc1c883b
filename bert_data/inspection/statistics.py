"""`stats`: measures shards or a token store, and warns of figures that look wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.cancellation import stop_if_abandoned
from bert_data.config.settings import CREATE_PRETRAINING
from bert_data.display import printable, share
from bert_data.engine.threads import map_in_threads
from bert_data.inspection.checks import (
    RANDOM_NEXT_TO_WARN,
    Finding,
    check_held_out,
    check_overlap,
    check_padding,
)
from bert_data.inspection.facts import report_facts
from bert_data.inspection.plan import brief_plan_facts
from bert_data.inspection.report import dataset_report
from bert_data.inspection.sources import brief_facts, describe_eval_sources, describe_sources
from bert_data.inspection.vocabulary_checks import UNKNOWN_RATE_TO_WARN, check_source
from bert_data.sampling.batch import (
    LABEL,
    SEQUENCE_IDS,
    Batch,
    count_tokens_for_rate,
    predicted,
    true_ids,
)
from bert_data.shards.decoder import Decoder
from bert_data.shards.layout import Layout
from bert_data.shards.selection import Selection
from bert_data.shards.shard_set import ShardSet
from bert_data.store.saved import SavedStore
from bert_data.tokenizers.files.tokenizer_file import MAX_TOKENS

_COMMONEST_TOKENS = 20
_CURVE_POINTS = 80

_MAX_TRUNCATED = 0.25
# Over half of the pairs are random by design: a lone sentence always gets a random B.
_LABEL_BALANCE = (0.4, RANDOM_NEXT_TO_WARN)
_MAX_SHARE_DRIFT = 0.02
_USES_TO_EXPECT_EVERY_TOKEN = 100
_ONLY_IN_A_MANIFEST = (
    "unknown_words",
    "truncated_tokens",
    "truncated_share",
    "eval_overlap",
    "eval",
    "settings",
    "sources",
)


class Statistics(dict[str, Any]):
    """A dataset's statistics, as plain values ready for JSON. An unknown figure is None."""

    def __repr__(self) -> str:
        facts = [*report_facts(self), *brief_facts(self["sources"] or [])]
        facts += brief_plan_facts(self["plan"]) if self["plan"] else []
        lines = [f"{name:<16} {value}" for name, value in facts]
        return "\n".join(map(printable, lines + [f"Warning: {each}" for each in self["warnings"]]))

    def _repr_html_(self) -> str:
        return dataset_report(self)


def measure(selection: Selection, batch_size: int) -> Statistics:
    """Read every instance of a selection, and compute its statistics."""
    shard_set = selection.shard_set
    layout = shard_set.layout
    mask_id = shard_set.special_ids.mask

    def count_part(part: Iterator[Batch]) -> Counts:
        part_counts = Counts.up_to(layout.max_seq_length)
        for batch in part:
            stop_if_abandoned()
            part_counts.add_batch(batch, mask_id)
        return part_counts

    total = count_part(iter([]))
    for part_counts in map_in_threads(count_part, selection.parts()):
        total.add(part_counts.lengths, part_counts.uses, part_counts.counts)
        total.sequence_lengths += part_counts.sequence_lengths

    instances = int(total.lengths.sum())
    statistics = Statistics(
        name=shard_set.name,
        split=shard_set.split,
        shards=len(shard_set.shards),
        instances=instances,
        **total.figures(shard_set, layout) | _from_manifest(shard_set),
        batch_size=batch_size,
        steps_per_epoch=max(instances // batch_size, min(1, instances)),
        trainer_flags=shard_set.trainer_flags,
        plan=None,
    )
    if not shard_set.is_padded:
        statistics["padding_share"] = 0.0
    statistics["warnings"] = list(map(str, find_warnings(statistics, shard_set.settings)))
    return statistics


def describe_store(store: SavedStore) -> dict[str, Any]:
    """A token store's statistics, from its manifest."""
    results, corpus = store.results, store.results.statistics
    sources = describe_sources(results.sources)
    overlap = check_overlap(results.eval_overlap or 0, store.spec.options())
    warnings = [*_source_warnings(sources), *overlap]
    return {
        "name": store.folder,
        "documents": corpus.documents,
        "sentences": corpus.sentences,
        "tokens": corpus.tokens,
        "unk_rate": share(corpus.unknown_tokens, corpus.tokens),
        "unknown_words": corpus.unknown_words,
        "eval_documents": results.eval_documents,
        "eval_overlap": None if results.eval_overlap is msgspec.UNSET else results.eval_overlap,
        "settings": _chosen(store.spec.options()),
        "sources": sources,
        "warnings": list(map(str, warnings)),
    }


@dataclass
class Counts:
    """Counts that can be summed over batches. Rates are computed from the totals."""

    lengths: Array
    sequence_lengths: Array  # in packed instances
    uses: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def up_to(cls, max_seq_length: int) -> Self:
        return cls(*np.zeros((2, max_seq_length + 1), np.int64))

    def add(self, lengths: Array, uses: Array, counts: dict[str, int]) -> None:
        self.lengths += lengths
        if len(uses) > len(self.uses):
            self.uses = np.pad(self.uses, (0, len(uses) - len(self.uses)))
        self.uses[: len(uses)] += uses
        self.counts.update(counts)

    def add_batch(self, batch: Batch, mask_id: int | None) -> None:
        is_token = batch["input_mask"] != 0
        rows, positions, hidden = predicted(batch)
        shown = batch["input_ids"][rows, positions]
        if SEQUENCE_IDS in batch:
            numbers = batch[SEQUENCE_IDS].clip(0, is_token.shape[1])
            keys = numbers + (numbers.max(initial=0) + 1) * np.arange(len(numbers))[:, None]
            lengths = np.bincount(keys[is_token])
            self.sequence_lengths += np.bincount(lengths[lengths > 0], minlength=len(self.lengths))
        self.add(
            np.bincount(np.count_nonzero(is_token, axis=1), minlength=len(self.lengths)),
            np.bincount(true_ids(batch)[is_token].clip(0, MAX_TOKENS)),
            {
                "positions": is_token.size,
                "predictions": len(shown),
                "masked": int((shown == mask_id).sum()),
                "kept": int(((shown == hidden) & (shown != mask_id)).sum()),
                "sequences": int(batch[SEQUENCE_IDS].max(axis=1).sum())
                if SEQUENCE_IDS in batch
                else 0,
                "tokens_for_rate": int(count_tokens_for_rate(batch).sum()),
                "label_1": int(np.count_nonzero(batch.get(LABEL, 0))),
            },
        )

    def figures(self, decoder: Decoder, layout: Layout) -> dict[str, Any]:
        """The statistics that follow from the counts. Those that need a manifest are None."""
        counts, instances = self.counts, int(self.lengths.sum())
        tokens = int(self.lengths @ np.arange(len(self.lengths)))
        predictions, masked, kept = counts["predictions"], counts["masked"], counts["kept"]
        kinds = {"masked": masked, "random": predictions - masked - kept, "kept": kept}
        labels = decoder.label_names
        return {
            "measured": instances,
            "sequences": counts["sequences"] if layout.is_packed else None,
            "tokens": tokens,
            "max_seq_length": layout.max_seq_length,
            "mean_length": share(tokens, instances),
            "length_counts": self.lengths.tolist(),
            "sequence_length_counts": self.sequence_lengths.tolist() if layout.is_packed else None,
            "padding_share": share(counts["positions"] - tokens, counts["positions"]),
            "max_predictions_per_seq": layout.max_predictions_per_seq,
            "predictions": predictions,
            "masking_rate": share(predictions, counts["tokens_for_rate"]),
            **{f"{kind}_share": share(count, predictions) for kind, count in kinds.items()},
            "label_names": list(labels) if labels else None,
            "label_balance": share(counts["label_1"], instances) if labels else None,
            **_vocabulary_use(self.uses, decoder),
            **dict.fromkeys(_ONLY_IN_A_MANIFEST),
        }


def _vocabulary_use(uses: Array, decoder: Decoder) -> dict[str, Any]:
    special = decoder.special_ids
    tokenizer = decoder.tokenizer
    uses = uses.copy()
    for id_ in (special.cls, special.sep):
        if id_ is not None and 0 <= id_ < len(uses):
            uses[id_] = 0
    by_use = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    ranks = np.unique(np.geomspace(1, max(1, len(by_use)), _CURVE_POINTS).round().astype(int))
    unknown = None if special.unk is None else int(uses[special.unk : special.unk + 1].sum())
    return {
        "unk_rate": None if unknown is None else share(unknown, int(uses.sum())),
        "vocab_size": None if tokenizer is None else len(tokenizer),
        "vocab_used": len(by_use),
        "largest_id": len(uses) - 1,
        "commonest_tokens": {
            decoder.readable([int(i)])[0]: int(uses[i]) for i in by_use[:_COMMONEST_TOKENS]
        },
        "uses_by_rank": [[int(r), int(uses[by_use[r - 1]])] for r in ranks if r <= len(by_use)],
    }


def _from_manifest(shard_set: ShardSet) -> dict[str, Any]:
    """The figures that only the manifest has. They describe the whole split, even for a slice."""
    split = shard_set.split_counts
    if not shard_set.manifest or not split:
        return {}
    overlap = shard_set.manifest.results.eval_overlap
    offered = split.corpus_tokens * shard_set.settings["dupe_factor"]
    describe = describe_eval_sources if shard_set.split == "eval" else describe_sources
    return {
        "unknown_words": shard_set.manifest.results.statistics.unknown_words,
        "truncated_tokens": split.truncated_tokens,
        "truncated_share": share(split.truncated_tokens, offered),
        "eval_overlap": None if overlap is msgspec.UNSET else overlap,
        "eval": _describe_eval(shard_set),
        "settings": _chosen(shard_set.settings),
        "sources": describe(shard_set.sources) or None,
    }


def _describe_eval(shard_set: ShardSet) -> dict[str, Any] | None:
    """The size of the eval split, and its tokens of text from each source."""
    assert shard_set.manifest
    if not (split := shard_set.manifest.results.splits.get("eval")):
        return None
    tokens = {it.name: it.tokens - it.mix.train_tokens for it in shard_set.sources if it.mix}
    return {"instances": split.instances, "documents": split.documents, "tokens": tokens}


def _chosen(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a manifest that are not at their defaults, as plain values."""
    defaults = {it.name: it.default for group in CREATE_PRETRAINING for it in group.offered()}
    chosen = {name: options[name] for name in defaults if name in options}
    if chosen.get("masking") == "none":
        del chosen["max_predictions_per_seq"]  # It is 0, which nobody can ask for.
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in chosen.items()
        if value not in (defaults[name], None, (), [])
    }


def find_warnings(stats: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[Finding]:
    """Check the statistics against the manifest's `settings`, or else BERT's defaults."""
    yield from check_padding(stats["padding_share"], stats["sequences"] is not None)
    if stats["max_predictions_per_seq"] and stats["instances"]:
        yield from _masking_warnings(stats, settings)
    balance = stats["label_balance"]
    noise = _noise(stats["measured"])
    if balance is not None and not _LABEL_BALANCE[0] - noise < balance < _LABEL_BALANCE[1] + noise:
        yield Finding(
            f"{balance:.0%} of the pairs are {stats['label_names'][1]}",
            "check that lines are sentences, and that blank lines separate only documents",
        )
    if (stats["unk_rate"] or 0) > UNKNOWN_RATE_TO_WARN:
        yield Finding(
            f"{stats['unk_rate']:.1%} of the tokens are [UNK]", "check the vocabulary and casing"
        )
    if (stats["truncated_share"] or 0) > _MAX_TRUNCATED:
        yield Finding(
            f"{stats['truncated_share']:.0%} of the text is lost to truncation in each pass",
            "split long lines with --input-format paragraphs, or raise --max-seq-length",
        )
    if len(stats["sources"] or ()) > 1:
        yield from _source_warnings(stats["sources"])
        if stats["split"] == "eval":
            held_out = {source["name"]: source["documents"] for source in stats["sources"]}
            yield from check_held_out(held_out)
    yield from check_overlap(stats["eval_overlap"] or 0, settings)
    size = stats["vocab_size"]
    if size and stats["largest_id"] >= size:
        yield Finding(
            f"id {stats['largest_id']:,} is past the end of the vocabulary", "check --vocab"
        )
    elif (
        size
        and stats["tokens"] > _USES_TO_EXPECT_EVERY_TOKEN * size
        and stats["vocab_used"] < size / 2
    ):
        yield Finding(
            f"only {stats['vocab_used'] / size:.0%} of the vocabulary ever occurs",
            "one built for this text would give a smaller model and shorter sequences",
        )


def _source_warnings(sources: Iterable[Mapping[str, Any]]) -> Iterator[Finding]:
    for source in sources:
        yield from check_source(source["name"], source["unk_rate"] or 0)


def _masking_warnings(stats: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[Finding]:
    wanted = settings.get("masked_lm_prob", 0.15)
    if stats["masking_rate"] < 0.85 * wanted:
        cap = stats["max_predictions_per_seq"]
        needed = round(wanted * stats["max_seq_length"])
        fix = (
            f"raise --max-predictions-per-seq from {cap} to {needed}"
            if cap < needed
            else "check why"
        )
        yield Finding(
            f"{stats['masking_rate']:.1%} of the tokens are predicted, not {wanted:.0%}", fix
        )
    masked, random = settings.get("mask_token_prob", 0.8), settings.get("random_token_prob", 0.1)
    drift = max(abs(stats["masked_share"] - masked), abs(stats["random_share"] - random))
    if drift > _MAX_SHARE_DRIFT + _noise(stats["predictions"]):
        yield Finding(
            f"{stats['masked_share']:.0%} of the predictions are masked and "
            f"{stats['random_share']:.0%} random, not {masked:.0%} and {random:.0%}",
            "check that --vocab is the vocabulary of these records",
        )


def _noise(trials: int) -> float:
    """An upper bound on four standard errors of a share."""
    return 2 / max(1, trials) ** 0.5
