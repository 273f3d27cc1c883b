"""The recipe: how documents become rows. It holds the objective, length, packing and masks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import InstanceSettings, MaskSettings
from bert_data.errors import UsageError
from bert_data.sampling import plan_kernels as kernels
from bert_data.sampling.batch import Frame, InstanceBuilder
from bert_data.sampling.batch_kernels import Skipped
from bert_data.sampling.masking.masker import Masker
from bert_data.sampling.packing import PackedFrame
from bert_data.sampling.rows import ROW
from bert_data.store import gathering
from bert_data.store.gathering import TokenArrays
from bert_data.store.token_store import TokenStore
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.words import WordFinder

_TOKENS_GATHERED_AT_ONCE = 1 << 25


class Objective(NamedTuple):
    """The kernel that plans an `--objective`, and the shape of its instances."""

    planner: Callable[..., int]
    max_segments: int
    label_names: tuple[str, str] | None = None  # what labels 0 and 1 mean, if there are any


OBJECTIVES = {
    "nsp": Objective(kernels.plan_next_sentence, 2, ("actual next", "random next")),
    "sop": Objective(kernels.plan_sentence_order, 2, ("in order", "swapped")),
    "mlm": Objective(kernels.plan_full_sentences, 1),
    "electra": Objective(kernels.plan_consecutive_segments, 2),
}


def planner_for(settings: InstanceSettings) -> Callable[..., int]:
    if settings.pack:
        return kernels.plan_whole_documents
    if settings.cross_documents:
        return kernels.plan_across_documents
    return OBJECTIVES[settings.objective].planner


@dataclass(frozen=True)
class Recipe:
    """The settings and helpers that turn planned rows into masked instances."""

    settings: InstanceSettings
    frame: Frame
    words: WordFinder
    masker: Masker | None

    @classmethod
    def of(cls, options: Mapping[str, Any], tokenizer: Tokenizer) -> Self:
        """Build the recipe for some options. Raises if the tokenizer does not support it."""
        settings, masks = InstanceSettings.pick(options), MaskSettings.pick(options)
        return cls.with_settings(settings, masks, tokenizer, WordFinder(tokenizer))

    @classmethod
    def with_settings(
        cls,
        settings: InstanceSettings,
        masks: MaskSettings,
        tokenizer: Tokenizer,
        words: WordFinder,
    ) -> Self:
        template = tokenizer.template()
        segments = OBJECTIVES[settings.objective].max_segments
        if segments > 1 and not template.takes_pairs:
            raise UsageError(f"{tokenizer.name}: has no template for pairs", "add --objective mlm")
        if settings.max_seq_length < (least := template.count_special(segments) + segments):
            raise UsageError(
                f"--max-seq-length must be at least {least} for {tokenizer.name}'s rows"
            )
        frame = (PackedFrame if settings.pack else Frame)(settings.max_seq_length, template)
        masker = Masker(masks, tokenizer, settings.random_seed)
        return cls(settings, frame, words, None if masks.masking == "none" else masker)

    @property
    def separator(self) -> int | None:
        """The id that ends each document, if instances cross documents."""
        return self.frame.template.end[-1] if self.settings.cross_documents else None

    def builders(
        self, store: TokenStore, rows: Array, with_boundaries: bool = False
    ) -> Iterator[InstanceBuilder]:
        """Builders for some planned rows, in order. They give `token_boundary` if asked.

        With mask weights, the store must come from `weigh_store`.
        """
        if self.masker and self.masker.weights_record and "mask_weights" not in store.files:
            raise ValueError("the store has not been weighed")
        for source, some_rows in self._with_tokens(store, rows, self._finds_words(with_boundaries)):
            yield self._builder(source, some_rows)

    def example(self, id_type: str, with_boundaries: bool) -> InstanceBuilder:
        """A builder of one instance with no text. It needs the same kernels as the real ones."""
        ids, bits = np.frombuffer(b"", id_type), np.frombuffer(b"\0", np.uint8)
        source = TokenArrays(ids, bits if self._finds_words(with_boundaries) else None)
        return self._builder(source, np.zeros(1, ROW))

    def _finds_words(self, with_boundaries: bool) -> bool:
        return with_boundaries or bool(self.masker and self.masker.settings.masking != "token")

    def _builder(self, source: TokenArrays, rows: Array) -> InstanceBuilder:
        frame, masker = self.frame, self.masker
        words = Skipped() if source.word_starts is None else self.words.tables
        if not masker:
            return InstanceBuilder(frame, source, rows, words)
        masks = masker.tables(frame.length, frame.is_packed)
        cap = masker.settings.prediction_cap(frame.length)
        return InstanceBuilder(frame, source, rows, words, masks, cap)

    def _with_tokens(
        self, store: TokenStore, rows: Array, with_words: bool
    ) -> Iterator[tuple[TokenArrays, Array]]:
        """Yield blocks of rows, each with the token arrays that its spans point into."""
        if gathering.fits_in_memory(store):
            yield gathering.in_place(store, with_words), rows
            return
        for some_rows in self.frame.divide(rows, _TOKENS_GATHERED_AT_ONCE):
            moved = some_rows.copy()
            spans = moved["starts"].ravel(), moved["lengths"].ravel()
            source, starts = gathering.gather_in_file_order(store, *spans, with_words)
            moved["starts"] = starts.reshape(len(moved), -1)
            yield source, moved
