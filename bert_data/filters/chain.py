"""The filters, and the chain that runs them in order over a view.

A filter is a module of this package with a `FILTER`, which an option of `CleaningSettings` names.
Each sees only the documents that those before it have kept, and all report to one log.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import CleaningSettings
from bert_data.engine.job import Job
from bert_data.engine.publishing import FileWriter
from bert_data.filters.excluded_items import ExcludedItems, Passages
from bert_data.filters.holding_out import EVAL_OVERLAP, Overlap
from bert_data.filters.log import (
    DROP,
    DROPPED_FILE,
    Cause,
    DropLog,
    count_sentences,
    drops_by_cause,
    join_drops,
)
from bert_data.filters.words import NewMeter, measure_part
from bert_data.io.files import HashedFile
from bert_data.store.copying import SentenceTest, remove_sentences
from bert_data.store.corpus import OpenCorpus
from bert_data.store.source_statistics import Dropped
from bert_data.store.view import Chosen, Part, StoreView

# For a part, the rows of `DROP` of the documents to drop.
Judge = Callable[[Part], Array]


class Filter(ABC):
    """A rule that drops or changes documents."""

    always_runs = False  # to count something even when its option is off; it then drops nothing

    def meter(self, chain: FilterChain) -> NewMeter | None:
        """What it needs of each document's words. `chain.measured` then has the results."""
        return None

    @abstractmethod
    def apply(self, chain: FilterChain) -> None:
        """Look at `chain.view`, with any tasks that it takes, and call `chain.drop`."""


class DocumentFilter(Filter):
    """A filter that judges each document by itself."""

    label: str  # for the progress bar
    cause: Cause

    @staticmethod
    @abstractmethod
    def rejects(settings: CleaningSettings, part: Part) -> Array | Sequence[bool]:
        """For each of `part.documents`, even those that are dropped already, whether to drop it."""

    def apply(self, chain: FilterChain) -> None:
        rejects = partial(self.rejects, chain.settings)
        chain.drop(self.label, [self.cause], partial(_drop_rejected, rejects))


class Cleaned(NamedTuple):
    view: StoreView
    duplicates: int  # the exact ones, whether they were dropped or not
    dropped: list[Dropped]  # for each source
    causes: Sequence[Cause]
    eval_overlap: float | None  # the share of eval's 13-grams that are still in train
    side_files: Mapping[str, FileWriter]


class FilterChain:
    """A view that narrows as each filter runs, and the log of what was dropped."""

    def __init__(
        self,
        job: Job,
        corpus: OpenCorpus,
        settings: CleaningSettings,
        excluded: Sequence[ExcludedItems],
    ) -> None:
        self.job = job
        self.view = corpus.view
        self.unknown_id = corpus.unknown_id
        self.store_tokenizer = corpus.store_tokenizer
        self.settings = settings
        self.duplicates = 0
        self._corpus = corpus
        self._excluded = excluded
        self._measured: dict[Filter, Sequence[HashedFile]] = {}
        self._causes: list[Cause] = []
        self._drop_files: list[HashedFile | None] = [None] * len(self.view.parts)
        self._dropped = [Dropped() for _ in corpus.source_names]

    @cached_property
    def excluded_passages(self) -> list[Passages]:
        return [items.list_passages(self.job) for items in self._excluded]

    def measured(self, rule: Filter) -> Sequence[HashedFile]:
        """The result of a filter's meter for each part. Asked again, it is measured anew."""
        if rule not in self._measured:
            self._measure([rule])
        return self._measured.pop(rule)

    def drop(self, label: str, causes: Sequence[Cause], judge: Judge) -> None:
        """Drop what `judge` finds in each part. A drop's `cause` is one of `causes`, from 1."""
        numbers = range(len(self._causes), len(self._causes) + len(causes))
        self._causes += causes
        task = partial(_judge_part, judge, numbers)
        results = self.job.run(label, task, zip(self.view.parts, self._drop_files, strict=True))
        self.view = self.view.narrowed(chosen for chosen, _ in results)
        self._drop_files = [drops for _, drops in results]

    def remove_sentences(self, cause: Cause, is_removed: SentenceTest) -> bool:
        """Take sentences out of chosen documents, which must each keep one. False if none goes."""
        task = partial(count_sentences, cause.reason, is_removed)
        losses = self.job.run("Counting sentences", task, self.view.parts)
        if not any(loss.by_reason for loss in losses):
            return False
        for part, loss in zip(self.view.parts, losses, strict=True):
            self._dropped[part.source].add(loss)
        self.view = remove_sentences(self.job, self.view, is_removed)
        return True

    def run(self, eval_fraction: float) -> Cleaned:
        """Apply the filters that the settings ask for, and take out of eval what train has."""
        rules = list(self._filters())
        self._measure(rules)
        for rule in rules:
            rule.apply(self)
        overlap = None
        if eval_fraction:
            overlap = Overlap.measure(self.job, self.view, eval_fraction)
            self.drop("Dropping from eval", [EVAL_OVERLAP], partial(Overlap.drops, overlap))

        side_files = {}
        if self._causes or self._corpus.other_languages:
            drop_files = [*filter(None, self._drop_files)]
            [drops] = self.job.run("Listing drops", join_drops, [drop_files])
            log = DropLog.of(self._corpus, self.view, drops, self._causes)
            log.count(self.job, self._dropped)
            if self.settings.drops_any or any(each.by_reason for each in self._dropped):
                side_files[DROPPED_FILE] = partial(DropLog.write, log)
        share = overlap.share if overlap else None
        return Cleaned(self.view, self.duplicates, self._dropped, self._causes, share, side_files)

    def _filters(self) -> Iterator[Filter]:
        for option in fields(CleaningSettings):
            if module := option.metadata["filter"]:
                rule: Filter = import_module(f"bert_data.filters.{module}").FILTER
                if rule.always_runs or self.settings.is_set(option.name):
                    yield rule

    def _measure(self, rules: Sequence[Filter]) -> None:
        """Run the meters of these filters, in one pass over the words."""
        if meters := {rule: meter for rule in rules if (meter := rule.meter(self))}:
            task = partial(measure_part, [*meters.values()])
            results = self.job.run("Reading words", task, self.view.parts)
            self._measured.update(zip(meters, zip(*results, strict=True), strict=True))


def _drop_rejected(rejects: Callable[[Part], Array | Sequence[bool]], part: Part) -> Array:
    return drops_by_cause(part, np.asarray(rejects(part), bool))


def _judge_part(
    judge: Judge, cause_numbers: range, item: tuple[Part, HashedFile | None], path: Path
) -> tuple[Chosen, HashedFile]:
    """The documents of a part that stay, and a file with all of its drops so far."""
    part, earlier = item
    drops = judge(part)
    drops["cause"] = np.take(cause_numbers, drops["cause"] - 1)
    keep = np.ones(len(part.documents), bool)
    keep[drops["document"] - part.first] = False
    if earlier:
        drops = np.concatenate([np.fromfile(earlier.path, DROP), drops])
    in_order = drops[np.argsort(drops["document"])]
    return part.select(keep, path), HashedFile.write(f"{path}.drops", in_order.tobytes())
