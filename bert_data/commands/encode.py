"""`encode`: text to a saved token store."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from bert_data.commands.arguments import Arguments
from bert_data.commands.preprocessing import CleanCorpus, Preprocessing
from bert_data.commands.runner import Command
from bert_data.commands.vocab_folder import optional_files
from bert_data.config.settings import ENCODE, TokenGuardSettings
from bert_data.config.toml_files import Sources
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.publishing import FileGroup, Written, publish
from bert_data.engine.tasks import Progress
from bert_data.filters.holding_out import hold_out
from bert_data.inspection import checks
from bert_data.io.files import StrPath
from bert_data.io.names import STORE_FILES, STORE_MANIFEST_FILE
from bert_data.readers.finding.listing import Inputs
from bert_data.store.copying import copy_view
from bert_data.store.saved import StoreResults, StoreSpec, write_data_file
from bert_data.store.source_statistics import SourceStatistics
from bert_data.store.token_store import id_type_for
from bert_data.store.view import StoreView
from bert_data.tokenizers.words import WordFinder


def encode(
    inputs: Inputs | None = None,
    vocab: StrPath | None = None,
    output_dir: StrPath | None = None,
    *,
    sources: Sources | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Tokenize text into a store that any recipe can be made from, and return its manifest.

    >>> encode(["corpus.txt"], "vocab/", "store/")  # doctest: +SKIP
    >>> create_pretraining("store/", output_dir="128/")  # doctest: +SKIP
    >>> create_pretraining("store/", output_dir="512/", max_seq_length=512)  # doctest: +SKIP

    An input may be a store too, to clean new text against it. `sources` stands in for `inputs`: a
    TOML file of `[[source]]` tables, or a list of such dicts. `options` are those of `bert-data
    encode`, with underscores. `progress` is called with a stage's name, its tasks done and its
    tasks in all.
    """
    return Encode.run(Arguments.of(ENCODE, options, inputs, output_dir, sources, vocab), progress)


class Encode(Command[StoreSpec, StoreResults]):
    manifest_name = STORE_MANIFEST_FILE
    spec_type, results_type = StoreSpec, StoreResults

    def __init__(self, arguments: Arguments) -> None:
        self.preprocessing = Preprocessing(arguments, replaces_store=True)
        self.limits = TokenGuardSettings.pick(arguments.options)
        settings = {"verbatim": self.preprocessing.corpus.is_verbatim}
        provenance = self.preprocessing.cleaning.provenance
        self.spec = StoreSpec(**self.preprocessing.spec_fields(settings), provenance=provenance)
        self.other_inputs = self.preprocessing.other_inputs

    def write(
        self, job: Job, output: OutputFolder[StoreSpec, StoreResults]
    ) -> Manifest[StoreSpec, StoreResults]:
        corpus, tokenizer = self.preprocessing.corpus, self.preprocessing.tokenizer
        small_files = tokenizer.to_files(tokenizer.saved_max_length)
        output.refuse_to_replace(STORE_FILES, small_files)

        clean = self.preprocessing.run(job, WordFinder(tokenizer))
        checks.report(
            corpus,
            checks.check_lines(clean.statistics, corpus.is_verbatim),
            self.preprocessing.check_unknown_tokens(clean, self.limits),
        )
        view, sources = self.with_eval_last(job, clean)
        store = copy_view(job, "Joining", view, id_type_for(tokenizer))

        def summarize(written: list[Written[None]]) -> StoreResults:
            records = [each.file for each in written]
            return StoreResults(
                store.id_type,
                clean.statistics,
                sources,
                corpus.file_names,
                clean.eval_overlap,
                files=records,
            )

        arrays = FileGroup(
            "Writing", STORE_FILES, partial(write_data_file, store), clean.side_files
        )
        small_files |= optional_files(output, tokenizer)
        return publish(job, output, [arrays], small_files, summarize)

    def with_eval_last(
        self, job: Job, clean: CleanCorpus
    ) -> tuple[StoreView, list[SourceStatistics]]:
        """Put each source's held-out documents after its others, so that each split is a range."""
        fraction = self.preprocessing.cleaning.eval_fraction
        views = hold_out(job, clean.view, fraction)
        checks.report(self.preprocessing.corpus, checks.check_splits(views, fraction))
        parts, sources = [], []
        for number, source in enumerate(clean.sources):
            parts += [part for view in views.values() for part in view.of_source(number).parts]
            held_out = source.documents - views["train"].of_source(number).size.documents
            sources.append(replace(source, eval_documents=held_out))
        return StoreView(parts), sources
