"""What the commands that clean do first: read their inputs, tokenize them and run the filters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import msgspec

from bert_data.commands.arguments import Arguments
from bert_data.config.settings import CleaningSettings, TokenGuardSettings
from bert_data.display import counted
from bert_data.engine.job import Job
from bert_data.engine.publishing import FileWriter
from bert_data.errors import Refusal, UsageError
from bert_data.filters.chain import Cleaned, FilterChain
from bert_data.filters.exclusions import find_exclusions
from bert_data.filters.holding_out import count_moved
from bert_data.filters.language_sample import sample_languages
from bert_data.inspection import checks, vocabulary_checks
from bert_data.readers.finding.cleaned_folder import CleanedFolder
from bert_data.readers.finding.skipped import count_skipped
from bert_data.store.copying import remove_empty_sentences
from bert_data.store.corpus import Corpus, OpenCorpus, open_corpus, option_files, tokenizer_for
from bert_data.store.inheritance import Parent, inherit_eval_fraction
from bert_data.store.saved import SavedStore
from bert_data.store.source_statistics import Dropped, SourceStatistics
from bert_data.store.statistics import CorpusStatistics, measure_sources
from bert_data.store.view import StoreView
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.words import WordFinder
from bert_data.version import versions_of


class Cleaning:
    """What to drop from a corpus, and what to hold out. Making one reads no text yet."""

    def __init__(self, corpus: Corpus, arguments: Arguments) -> None:
        options = arguments.options
        self.corpus = corpus
        self.requested = CleaningSettings.pick(options)  # without the inherited exclusions
        self.excluded, recorded_exclusions = find_exclusions(corpus, options, arguments.output)
        excluded_paths = tuple(path for items in self.excluded for path in items.files.file_names)
        self.settings = replace(self.requested, exclude=excluded_paths)
        self.provenance = corpus.make_provenance(recorded_exclusions)
        self.eval_fraction = inherit_eval_fraction(corpus.split_inputs, options)
        if self.settings.drop_boilerplate and corpus.is_verbatim:
            raise UsageError(
                f"{corpus}: with --verbatim there are no sentences for --drop-boilerplate to "
                "remove",
                "leave one of them out",
            )

    def spec_fields(
        self, settings: Mapping[str, Any], libraries: Sequence[str] = ()
    ) -> dict[str, Any]:
        """The fields of a spec, given the command's own settings and libraries."""
        corpus, excluded = self.corpus, self.excluded
        skipped = [*corpus.skipped, *(file for items in excluded for file in items.files.skipped)]
        excluded_files = [file for items in excluded for file in items.exclusion.files]
        cleaning = asdict(self.settings) | {"eval_fraction": self.eval_fraction}
        del cleaning["exclude"]  # Known by their content, among the inputs.
        del cleaning["clean"]  # Known by the options that it stands for.
        return {
            "versions": versions_of([*corpus.libraries, *libraries]),
            "settings": cleaning | corpus.reading_options() | dict(settings),
            "source_settings": corpus.source_records(),
            "inputs": corpus.input_records() + excluded_files,
            "skipped_files": count_skipped(skipped),
        }

    def run(self, job: Job, tokenizer: Tokenizer | None) -> tuple[OpenCorpus, Cleaned]:
        """Read the corpus, and run the filters."""
        split = self._input_with_the_split()
        fraction = 0 if split else self.eval_fraction
        needs_text = self.settings.drops_any or fraction > 0 or not tokenizer
        opened = self.corpus.open(job, tokenizer, needs_text)
        if needs_text:
            sample_languages(job, opened.view, opened.selections)
        cleaned = FilterChain(job, opened, self.settings, self.excluded).run(fraction)
        if self.settings.drop_boilerplate:
            self._refuse_to_move_eval(opened.view, cleaned.view)
        if tokenizer and needs_text:
            cleaned = cleaned._replace(view=remove_empty_sentences(job, cleaned.view))
        if split:
            cleaned = cleaned._replace(eval_overlap=split.results.eval_overlap or 0.0)
        return opened, cleaned

    def check(
        self, cleaned: Cleaned, sources: Sequence[SourceStatistics], unit: str = "tokens"
    ) -> None:
        checks.report(
            self.corpus,
            checks.check_losses(sources, cleaned.dropped, cleaned.causes, unit),
            checks.check_exclusion(self.requested, cleaned.dropped),
            checks.check_overlap(cleaned.eval_overlap or 0, asdict(self.settings)),
        )

    def _refuse_to_move_eval(self, before: StoreView, after: StoreView) -> None:
        """An input that holds documents out must keep them, though their hashes may change."""
        for input in (each for each in self.corpus.split_inputs if each.eval_fraction):
            first_file = self.corpus.first_file(input)
            moved = sum(
                count_moved(old, new, self.eval_fraction)
                for old, new in zip(before.parts, after.parts, strict=True)
                if old.segment.first_file == first_file
            )
            if moved:
                raise Refusal(
                    f"{input}: holds documents out by their text, so --drop-boilerplate would move "
                    f"{counted(moved, 'document')} between train and eval",
                    "leave that option out, or start again from the raw text with it",
                )

    def _input_with_the_split(self) -> SavedStore | CleanedFolder | None:
        """The only input, if it is a store or a cleaned folder whose eval split stands as it is."""
        only = self.corpus.only_folder
        return only if only and only.eval_fraction and not self.settings.drops_any else None


class CleanCorpus(NamedTuple):
    view: StoreView
    before_cleaning: CorpusStatistics
    statistics: CorpusStatistics
    sources: list[SourceStatistics]
    eval_overlap: float | msgspec.UnsetType
    side_files: Mapping[str, FileWriter]


class Preprocessing:
    """A corpus, its tokenizer and the cleaning to do. Making one reads no text yet."""

    def __init__(self, arguments: Arguments, replaces_store: bool = False) -> None:
        options, vocab = arguments.options, arguments.vocab
        self.corpus = corpus = open_corpus(
            arguments.sources, options, arguments.output, vocab, replaces_store=replaces_store
        )
        self.tokenizer = tokenizer_for(corpus, vocab, options)
        self.cleaning = Cleaning(corpus, arguments)
        store_files = [path for store in corpus.stores for path in store.paths]
        self.other_inputs = option_files(vocab, options) + store_files

    def spec_fields(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of a spec, given the command's own settings."""
        tokenizing = self.tokenizer.libraries if self.corpus.texts else ()
        return self.cleaning.spec_fields(settings, tokenizing) | {
            "tokenizer": asdict(self.tokenizer.settings),
            "vocabulary": self.tokenizer.record,
        }

    def run(self, job: Job, words: WordFinder) -> CleanCorpus:
        for store in self.corpus.stores:
            parent, statistics = Parent.from_input(store), store.results.statistics
            if not all(parent.has_exclusion(items.exclusion) for items in self.cleaning.excluded):
                checks.report(store, checks.check_lost_text(statistics, self.tokenizer))
        opened, cleaned = self.cleaning.run(job, self.tokenizer)
        count = len(self.corpus.sources)
        measures = as_read = measure_sources(job, opened.view, words, count)
        if cleaned.view != opened.view:
            measures = measure_sources(job, cleaned.view, words, count)

        notes = opened.notes
        before = CorpusStatistics.of(as_read, notes, cleaned.duplicates)
        # Only their share matters, so scale them by the share of the tokens that stay.
        unsegmented = notes.unsegmented_tokens * cleaned.view.size.tokens // before.tokens
        notes = msgspec.structs.replace(notes, unsegmented_tokens=unsegmented)
        sources = []
        for number, source in enumerate(self.corpus.sources):
            dropped = Dropped.total([*source.dropped_earlier(), cleaned.dropped[number]])
            counts = dropped, opened.selections[number], measures[number]
            sources.append(SourceStatistics.of(source.name, source.weight, *counts))
        self.cleaning.check(cleaned, sources)
        after = CorpusStatistics.of(measures, notes, cleaned.duplicates)
        overlap = msgspec.UNSET if cleaned.eval_overlap is None else cleaned.eval_overlap
        return CleanCorpus(cleaned.view, before, after, sources, overlap, cleaned.side_files)

    def check_unknown_tokens(
        self, clean: CleanCorpus, limits: TokenGuardSettings
    ) -> Iterator[checks.Finding]:
        """Check the [UNK] rate of the corpus, and name the sources, or else a file, to blame."""
        statistics, tokenizer = clean.statistics, self.tokenizer
        yield from vocabulary_checks.check_unknown_words(statistics, tokenizer, limits)
        if of_sources := [*vocabulary_checks.check_sources(clean.sources)]:
            yield from of_sources
        else:
            yield from vocabulary_checks.check_files(clean.view, statistics, self.corpus, tokenizer)
