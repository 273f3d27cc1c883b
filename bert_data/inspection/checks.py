"""Checks on a corpus and its settings, for faults that would otherwise show only after training.

Each check yields `Finding`s. A command passes them to `report`, which warns or stops.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import (
    CleaningSettings,
    GuardSettings,
    InstanceSettings,
    MaskSettings,
)
from bert_data.display import counted, share
from bert_data.errors import BertDataError
from bert_data.filters.exclude import EXCLUDED
from bert_data.filters.log import Cause
from bert_data.io.names import TOKEN_FILES, TOKENIZER_FILE
from bert_data.sampling.planning import SplitCounts
from bert_data.sampling.recipe import OBJECTIVES
from bert_data.shards.shard_format import split_of
from bert_data.store.source_statistics import Dropped, SourceStatistics
from bert_data.store.statistics import LONG_LINE_TOKENS, CorpusStatistics
from bert_data.store.view import StoreView
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.training.collator import TAKE_PACKED_ROWS

RANDOM_NEXT_TO_WARN = 0.75
_LONG_LINE_SHARE_TO_WARN = 1 / 3
_LARGEST_DOCUMENT_SHARE_TO_WARN = 0.9
_PADDING_TO_WARN = 0.4
_UNSEGMENTED_SHARE_TO_WARN = 0.1
_CAPPED_SHARE_TO_WARN = 0.9
_DROPPED_SHARE_TO_WARN = 1 / 3
_SINGLE_SENTENCE_SHARE_TO_WARN = 0.5
_MISSED_SHARE_TO_WARN = 0.02
PASSES_TO_WARN = 10
_OVERLAP_TO_WARN = 0.05

# For the types of model that have no head for pairs, the recipe that fits.
_RECIPE_WITHOUT_PAIRS = {
    **{name: "packed" for name in TAKE_PACKED_ROWS if name not in ("bert", "albert")},
    **dict.fromkeys(("deberta", "deberta-v2", "longformer", "rembert"), "roberta"),
    "electra": "electra",
}

_log = logging.getLogger(__name__)


class Finding(NamedTuple):
    """A problem and its fix. It is a warning, unless it `stops` the command."""

    cause: str
    fix: str
    stops: bool = False

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}"


def report(subject: object, *checks: Iterable[Finding]) -> None:
    """Log every warning, then raise the first finding that stops the command."""
    for finding in sorted(chain(*checks), key=lambda finding: finding.stops):
        if finding.stops:
            raise BertDataError(f"{subject}: {finding.cause}", finding.fix)
        _log.warning(f"{subject}: {finding}")


# The options.


def check_exponent(exponent: float, source_count: int) -> Iterator[Finding]:
    if exponent != 1 and source_count == 1:
        yield Finding("--mix-exponent does nothing for one source", "name several, with --sources")


def check_repeats(instances: InstanceSettings, masks: MaskSettings) -> Iterator[Finding]:
    if instances.objective == "mlm" and masks.masking == "none" and instances.dupe_factor > 1:
        yield Finding(
            f"with no pairs or masks to draw, all {instances.dupe_factor} passes are the same",
            "use --dupe-factor 1",
        )


def check_masked_twice(instances: InstanceSettings, masks: MaskSettings) -> Iterator[Finding]:
    if instances.objective == "electra" and masks.masking != "none":
        yield Finding(
            "ELECTRA's trainer masks by itself, and would take these masks for the text",
            "pass --masking none, unless the shards are for another trainer",
        )


def check_model(tokenizer: Tokenizer, max_seq_length: int) -> Iterator[Finding]:
    """Check the vocabulary's size and the sequence length against the model's config."""
    model = tokenizer.configs.model
    if not model:
        return
    if (rows := model["vocab_size"]) < len(tokenizer):
        yield Finding(
            f"has {len(tokenizer):,} tokens, and its model only {rows:,} rows",
            "resize the model's embeddings; the config written here has the new size",
        )
    limits = (tokenizer.model_max_length, model.get("max_position_embeddings"))
    limit = min((n for n in limits if type(n) is int), default=max_seq_length)
    if limit < max_seq_length:
        yield Finding(
            f"its model takes {limit:,} tokens at most, and the instances have {max_seq_length:,}",
            "lower --max-seq-length, or give the model more positions",
        )


def check_pair_head(tokenizer: Tokenizer, objective: str) -> Iterator[Finding]:
    """Check that a model can learn from the labels of pairs."""
    model_type = (tokenizer.configs.model or {}).get("model_type")
    if objective in ("nsp", "sop") and (recipe := _RECIPE_WITHOUT_PAIRS.get(str(model_type))):
        yield Finding(
            "its model has no head for pairs, so their labels would be of no use to it",
            f"use --recipe {recipe}, unless the shards are for another model",
        )


# The corpus, and what cleaning dropped from it.


def check_lines(statistics: CorpusStatistics, is_verbatim: bool = False) -> Iterator[Finding]:
    """Check that the lines are short enough to be sentences."""
    long = share(statistics.tokens_in_long_sentences, statistics.tokens)
    if long > _LONG_LINE_SHARE_TO_WARN and not is_verbatim:
        yield Finding(
            f"{long:.0%} of the tokens are in lines of over {LONG_LINE_TOKENS} tokens, which are "
            "hardly single sentences, so instances will start and end in mid-sentence",
            "if a line is a paragraph, use --input-format paragraphs and the text's --language",
        )


def check_documents(
    statistics: CorpusStatistics,
    objective: str,
    limits: GuardSettings,
    sources: Sequence[SourceStatistics] = (),
) -> Iterator[Finding]:
    """Check that the documents can be made into pairs, if the objective needs them."""
    documents = statistics.documents
    parts: Sequence[SourceStatistics | CorpusStatistics] = sources or [statistics]
    # Sources count by their tokens, so that a few short reviews do not outvote an encyclopedia.
    single = sum(
        share(it.single_sentence_documents, it.documents) * share(it.tokens, statistics.tokens)
        for it in parts
    )
    if OBJECTIVES[objective].label_names and single > limits.max_single_sentence_rate:
        yield Finding(
            f"{single:.0%} of the documents are a single sentence, so no sentence has a true next "
            "one and the pair labels teach nothing",
            "put blank lines only between documents, or use --input-format paragraphs if a line "
            "holds several sentences, or --objective mlm; --max-single-sentence-rate 1 allows it",
            stops=True,
        )
    if objective != "nsp":
        return
    largest = share(statistics.tokens_in_largest_document, statistics.tokens)
    if documents == 1:
        yield Finding(
            "there is only one document, so a random next sentence has nowhere to come from",
            "put a blank line between documents, or say what ends one with --document-end or "
            "--document-pattern, or use --objective sop or mlm",
            stops=True,
        )
    elif largest > _LARGEST_DOCUMENT_SHARE_TO_WARN:
        yield Finding(
            f"one document holds {largest:.0%} of the tokens, so nearly every random next sentence "
            "comes from the little that is left",
            "put blank lines between its parts, or use --objective sop or mlm",
        )


def check_segmentation(statistics: CorpusStatistics, masks: MaskSettings) -> Iterator[Finding]:
    plain = share(statistics.unsegmented_tokens, statistics.tokens)
    if masks.masking in ("whole-word", "span") and plain > _UNSEGMENTED_SHARE_TO_WARN:
        yield Finding(
            f"{plain:.0%} of the tokens are Chinese or Japanese with no spaces between words, so "
            f"--masking {masks.masking} takes each ideograph for a word",
            "segment the text with spaces first, which leaves the ideographs' ids as they are",
        )


def check_losses(
    sources: Sequence[SourceStatistics],
    dropped: Sequence[Dropped],
    causes: Sequence[Cause],
    unit: str = "tokens",
) -> Iterator[Finding]:
    """Check that no cleaning rule dropped too much of a source."""
    option_of = {cause.reason: cause.option for cause in causes}
    for source, losses in zip(sources, (each.by_reason for each in dropped), strict=True):
        # --keep-language is not among the causes, and is meant to take much.
        losses = {reason: loss for reason, loss in losses.items() if reason in option_of}
        documents = source.documents + sum(loss.documents for loss in losses.values())
        tokens = source.tokens + sum(loss.tokens for loss in losses.values())
        for reason, loss in losses.items():
            shares = loss.documents / documents, loss.tokens / tokens
            if max(shares) > _DROPPED_SHARE_TO_WARN:
                yield Finding(
                    f"{option_of[reason]} takes {shares[0]:.0%} of the documents of source "
                    f"{source.name}, and {shares[1]:.0%} of its {unit}",
                    "check in dropped.jsonl, or with `bert-data stats`, that they should go",
                )
    if not any(source.documents for source in sources):
        reasons = {reason for each in dropped for reason in each.by_reason}
        options = [option for reason, option in option_of.items() if reason in reasons]
        yield Finding("cleaning leaves no document", f"check {' and '.join(options)}", stops=True)


def check_exclusion(settings: CleaningSettings, dropped: Sequence[Dropped]) -> Iterator[Finding]:
    if settings.exclude and not any(EXCLUDED.reason in each.by_reason for each in dropped):
        yield Finding(
            "--exclude drops nothing: no document shares a passage with it",
            "check that it is the right file, and that --exclude-key names its text",
        )


def check_lost_text(stored: CorpusStatistics, tokenizer: Tokenizer) -> Iterator[Finding]:
    """Check that a store's ids spell all of its text, which --exclude must search."""
    losses = [counted(stored.unknown_tokens, "[UNK] token")] if stored.unknown_tokens else []
    if tokenizer.settings.strip_accents:
        losses.append("stripped accents (in scripts such as Japanese, Hindi or Thai)")
    if losses:
        yield Finding(
            f"--exclude reads its decoded ids, where {' and '.join(losses)} can hide a passage",
            "to be sure, encode its text again with --exclude",
        )


# The splits and the mix.


def check_splits(
    views: Mapping[str, StoreView], eval_fraction: float, objective: str = "mlm"
) -> Iterator[Finding]:
    """Check that each split has enough documents."""
    needed = 2 if objective == "nsp" else 1
    for name, view in views.items():
        if (documents := view.size.documents) < needed:
            yield Finding(
                f"the {name} split gets {counted(documents, 'document')}, and needs {needed}",
                "add text, or " + ("raise" if name == "eval" else "lower") + " --eval-fraction"
                if eval_fraction
                else "add text, or raise repeat",
                stops=True,
            )


def check_mix(sources: Sequence[SourceStatistics], exponent: float) -> Iterator[Finding]:
    """Check that each source gets its share, and is not repeated too often."""
    yield from check_exponent(exponent, len(sources))
    mixes = [(source, source.mix) for source in sources if source.mix]
    asked_total = sum(mix.passes * mix.train_tokens for _, mix in mixes)
    mixed_total = sum(mix.mixed_tokens for _, mix in mixes)
    for source, mix in mixes:
        asked = share(mix.passes * mix.train_tokens, asked_total)
        mixed = share(mix.mixed_tokens, mixed_total)
        if source.documents and not mix.train_documents:
            yield Finding(
                f"all of source {source.name} is held out, so train has none of it",
                "add text to it, or lower --eval-fraction",
            )
        if abs(mixed - asked) > _MISSED_SHARE_TO_WARN:
            yield Finding(
                f"source {source.name} gets {mixed:.1%} of the mix, not {asked:.1%}, since a "
                "fraction of a pass is made of whole documents",
                "cut the longest documents into parts, or use whole numbers for repeat",
            )
        if mix.passes / source.repeat > PASSES_TO_WARN:
            cause, fix = "--mix-exponent", "raise the exponent"
            if any(each.share for each in sources):
                cause, fix = "its share", "lower that"
            yield Finding(
                f"{cause} has source {source.name} repeated {mix.passes:.0f} times, which "
                "a model may learn by heart",
                f"{fix}, or add text to that source",
            )


def check_pairing(
    sources: Sequence[SourceStatistics], instances: InstanceSettings
) -> Iterator[Finding]:
    """Check that each of several sources can be made into pairs."""
    if len(sources) < 2 or not OBJECTIVES[instances.objective].label_names:
        return
    for source in sources:
        single = share(source.single_sentence_documents, source.documents)
        if single > _SINGLE_SENTENCE_SHARE_TO_WARN:
            yield Finding(
                f"{single:.0%} of the documents of source {source.name} are a single sentence, "
                "which has no true next one",
                "check how it is read, or use --objective mlm",
            )
        is_alone = source.mix and source.mix.train_documents - source.mix.left_out_documents == 1
        if is_alone and instances.objective == "nsp" and instances.random_next_from == "source":
            yield Finding(
                f"source {source.name} has one document in train, so its random next sentences "
                "come from the other sources",
                "say what ends its documents, with document_end or document_pattern",
            )


def check_held_out(documents: Mapping[str, int]) -> Iterator[Finding]:
    """Check that every source has a document in eval. `documents` has their counts."""
    for name in (name for name, count in documents.items() if not count):
        yield Finding(
            f"source {name} has no document in eval, so the eval loss says nothing of it",
            "raise --eval-fraction",
        )


def check_overlap(overlap: float, settings: Mapping[str, Any]) -> Iterator[Finding]:
    if overlap > _OVERLAP_TO_WARN:
        options = []
        if not settings["drop_near_duplicates"]:
            options.append("--drop-near-duplicates")
        if not settings["drop_boilerplate"]:
            options.append("--drop-boilerplate N")
        yield Finding(
            f"{overlap:.1%} of eval's 13-grams are also in train, so its loss will look too good",
            (f"use {' and '.join(options)}" if options else "lower --drop-boilerplate")
            + ", or keep an eval text of your own out of train with --exclude",
        )


# The planned instances, and their masks.


def check_plan(counts: SplitCounts, objective: str) -> Iterator[Finding]:
    """Check that there are instances, and that not too many pairs are random."""
    if not counts.instances:
        yield Finding(
            "no document has two tokens to make a pair of", "use --objective mlm", stops=True
        )
    elif (
        objective == "nsp"
        and (random := share(counts.label_1, counts.instances)) > RANDOM_NEXT_TO_WARN
    ):
        yield Finding(
            f"{random:.0%} of the pairs are random, since a sentence with no room or none after it "
            "always gets a random one",
            "if blank lines separate paragraphs rather than documents, use --document-end file or "
            "--document-pattern; else raise --max-seq-length, or use --objective sop or mlm",
        )


def check_padding(padding: float, is_packed: bool) -> Iterator[Finding]:
    if padding > _PADDING_TO_WARN:
        yield Finding(
            f"{padding:.0%} of the positions are padding, which wastes training time",
            "use a lower --max-seq-length" + ("" if is_packed else ", or --objective mlm --pack"),
        )


def check_cap(lengths: Array, masked_lm_prob: float, cap: int) -> Iterator[Finding]:
    """Check a sample of the instances' lengths against the cap on predictions."""
    wanted = np.maximum(1, np.rint(lengths * masked_lm_prob))
    allowed = np.minimum(wanted, cap).sum()
    if cap and allowed < _CAPPED_SHARE_TO_WARN * wanted.sum():
        yield Finding(
            f"with at most {cap} predictions an instance, {allowed / lengths.sum():.1%} of the "
            f"tokens are predicted, not {masked_lm_prob:.0%}",
            f"raise --max-predictions-per-seq to {wanted.max():.0f}",
        )


def check_weights(masks: MaskSettings, has_weights: bool) -> Iterator[Finding]:
    """Check that `--mask-weights` applies to some word of the corpus."""
    if not has_weights:
        yield Finding(
            f"no word of {masks.mask_weights} with a weight other than 1 occurs in it, "
            "so that file has no effect",
            "check its spelling, and that each line has a word and then its weight",
        )


def check_word_masks(
    lengths: Array, predictions: int, masked_lm_prob: float, cap: int
) -> Iterator[Finding]:
    """Check that instances of these lengths have about as many predictions as were asked for."""
    allowed = np.minimum(np.rint(lengths * masked_lm_prob), cap).sum()
    if predictions < _CAPPED_SHARE_TO_WARN * allowed:
        yield Finding(
            f"only about {predictions / lengths.sum():.1%} of the tokens are predicted, since many "
            "words have too many pieces or a weight of 0",
            "put spaces between words, or use --masking token",
        )


# The output folder.


def check_other_vocabularies(foreign_names: Set[str], tokenizer: Tokenizer) -> Iterator[Finding]:
    """Check for another program's vocabulary files, which may be read in place of ours."""
    if foreign_names.isdisjoint(TOKEN_FILES):
        return
    ours = tokenizer.token_files()
    if TOKENIZER_FILE in foreign_names and TOKENIZER_FILE not in ours:
        yield Finding(
            "holds a tokenizer.json, which Hugging Face reads instead of the vocabulary written "
            "here",
            "delete it, unless they are the same",
        )
    for name in foreign_names & set(takewhile(lambda name: name not in ours, TOKEN_FILES)):
        yield Finding(
            f"holds a {name}, which --vocab reads instead of the vocabulary written here",
            "move it away",
        )


def check_stray_shards(foreign_names: Iterable[str]) -> Iterator[Finding]:
    if strays := sorted(filter(split_of, foreign_names)):
        yield Finding(
            f"holds {counted(len(strays), 'shard')} that this run will not write, such as "
            f"{strays[0]}",
            "move them away, or a trainer will read them too",
        )
