"""`clean`: text to the documents that stay, with all their fields."""

from dataclasses import asdict
from functools import partial
from typing import Any

import msgspec

from bert_data.cleaned.folder import FolderPlan, check_source_names
from bert_data.cleaned.formats import FORMATS
from bert_data.cleaned.picking import pick_rows
from bert_data.cleaned.results import CleanedSource, CleanResults, CleanStatistics, DroppedText
from bert_data.commands.arguments import Arguments
from bert_data.commands.preprocessing import Cleaning
from bert_data.commands.runner import Command
from bert_data.config.settings import CLEAN, CleanOutputSettings
from bert_data.config.toml_files import Sources
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.publishing import Written, publish
from bert_data.engine.tasks import Progress
from bert_data.errors import import_extra
from bert_data.filters.holding_out import hold_out
from bert_data.inspection import checks
from bert_data.io.files import StrPath
from bert_data.io.names import CLEAN_MANIFEST_FILE
from bert_data.readers.finding.cleaned_folder import CleanSpec
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.rereading import with_pipes_saved
from bert_data.readers.text_files import name_inputs
from bert_data.store.corpus import open_corpus
from bert_data.store.source_statistics import Dropped, SourceStatistics


def clean(
    inputs: Inputs | None = None,
    output_dir: StrPath | None = None,
    *,
    sources: Sources | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the documents that stay, as JSON Lines or Parquet, and return the manifest.

    >>> clean("reviews.csv", "cleaned/", where="score > 3", clean=True)  # doctest: +SKIP
    >>> encode("cleaned/", "vocab/", "store/")  # doctest: +SKIP

    `sources` stands in for `inputs`: a TOML file of `[[source]]` tables, or a list of such dicts.
    `options` are those of `bert-data clean`, with underscores. `progress` is called with a stage's
    name, its tasks done and its tasks in all.
    """
    return Clean.run(Arguments.of(CLEAN, options, inputs, output_dir, sources), progress)


class Clean(Command[CleanSpec, CleanResults]):
    manifest_name = CLEAN_MANIFEST_FILE
    spec_type, results_type = CleanSpec, CleanResults

    def __init__(self, arguments: Arguments) -> None:
        options, output = arguments.options, arguments.output
        settings = CleanOutputSettings.pick(options)
        self.format = settings.format
        libraries = FORMATS[self.format].libraries
        for library in libraries:  # Now, and not after hours of cleaning.
            import_extra(library, self.format)
        corpus = open_corpus(
            arguments.sources, options, output, takes_stores=False, replaces_cleaned=True
        )
        check_source_names([source.name for source in corpus.sources])
        self.cleaning = Cleaning(corpus, arguments)
        spec_fields = self.cleaning.spec_fields(asdict(settings), libraries)
        self.spec = CleanSpec(**spec_fields, provenance=self.cleaning.provenance)
        del self.spec.settings["min_document_tokens"]

    def write(
        self, job: Job, output: OutputFolder[CleanSpec, CleanResults]
    ) -> Manifest[CleanSpec, CleanResults]:
        cleaning = self.cleaning
        cleaning.corpus = corpus = cleaning.corpus.with_texts(partial(with_pipes_saved, job))
        opened, cleaned = cleaning.run(job, None)
        # With no tokenizer, a view's tokens are bytes.
        sizes = [cleaned.view.of_source(number).size for number in range(len(corpus.sources))]
        counts = [
            SourceStatistics(
                source.name, source.weight.repeat, Dropped(), it.documents, tokens=it.tokens
            )
            for source, it in zip(corpus.sources, sizes, strict=True)
        ]
        cleaning.check(cleaned, counts, unit="bytes")
        splits = hold_out(job, cleaned.view, cleaning.eval_fraction)
        checks.report(corpus, checks.check_splits(splits, cleaning.eval_fraction))

        picked = pick_rows(job, corpus, opened.view, splits, self.format)
        subjects = [name_inputs([it for it, _ in source.parts]) for source in corpus.sources]
        plan = FolderPlan(
            self.format, dict(zip(opened.source_names, picked, strict=True)), subjects
        )

        def summarize(written: list[Written[None]]) -> CleanResults:
            sources = [
                CleanedSource(
                    source.name,
                    source.weight.repeat,
                    sizes[number].documents,
                    picked[number].documents("eval"),
                    sizes[number].tokens,
                    DroppedText.of(cleaned.dropped[number]),
                    opened.selections[number],
                )
                for number, source in enumerate(corpus.sources)
            ]
            reading = opened.notes.reading.statistics()
            statistics = CleanStatistics(opened.view.size.documents, cleaned.duplicates, **reading)
            overlap = msgspec.UNSET if cleaned.eval_overlap is None else cleaned.eval_overlap
            records = [each.file for each in written]
            return CleanResults(
                plan.data_files, overlap, statistics=statistics, sources=sources, files=records
            )

        groups = [plan.file_group(cleaned.side_files)]
        return publish(job, output, groups, plan.small_files(), summarize)
