"""`vocab extend`: a pretrained vocabulary, with a corpus's most useful pieces added."""

import logging
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar

import msgspec

from bert_data.commands.arguments import Arguments
from bert_data.commands.runner import Command
from bert_data.commands.vocab_folder import write_vocabulary
from bert_data.config.options import Groups
from bert_data.config.settings import (
    EXTEND_VOCAB,
    CorpusSettings,
    ExtensionSettings,
    TokenizerSettings,
)
from bert_data.display import counted
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest, Results
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.tasks import Progress
from bert_data.errors import BertDataError
from bert_data.io.files import Count
from bert_data.io.names import VOCAB_MANIFEST_FILE
from bert_data.readers.documents import with_line_ends
from bert_data.readers.finding.finder import find_source
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.finding.our_files import vocabulary_paths
from bert_data.readers.finding.skipped import count_skipped
from bert_data.readers.notes import ReadingStatistics
from bert_data.tokenizers.bpe.vocab_json import ClipTokenizer
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.files.manifest import TokenizingSpec
from bert_data.tokenizers.json_tokenizer import JsonTokenizer
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer
from bert_data.version import versions_of
from bert_data.vocab.counting import count_words
from bert_data.vocab.extension.extender import Extender
from bert_data.vocab.extension.joining import BpeExtender, UnigramExtender
from bert_data.vocab.extension.wordpiece import WordpieceExtender
from bert_data.vocab.fit import as_text, fit_of
from bert_data.vocab.held_out import count_and_hold_out

_EXAMPLES = 12

_log = logging.getLogger(__name__)


class ExtensionSpec(TokenizingSpec, kw_only=True):
    option_groups: ClassVar[Groups] = (ExtensionSettings, CorpusSettings)


class FitFigures(msgspec.Struct):
    cost: Count
    pieces_per_word: float
    unk_rate: float


class ExtensionStatistics(ReadingStatistics):
    size: Count
    added: list[str]
    appended: Count
    before: FitFigures | None  # on the held-out documents, if there are any
    after: FitFigures | None
    held_out_documents: Count = 0
    examples: list[str] = msgspec.field(default_factory=list)  # some of `added`, as text


class ExtensionResults(Results):
    statistics: ExtensionStatistics


def extend_vocab(
    inputs: Inputs, vocab: str, output_dir: str, *, progress: Progress | None, **options: Any
) -> dict[str, Any]:
    arguments = Arguments.of(EXTEND_VOCAB, options, inputs, output_dir, vocab=vocab)
    return ExtendVocab.run(arguments, progress)


class ExtendVocab(Command[ExtensionSpec, ExtensionResults]):
    manifest_name = VOCAB_MANIFEST_FILE
    spec_type, results_type = ExtensionSpec, ExtensionResults

    def __init__(self, arguments: Arguments) -> None:
        options, vocab = arguments.options, arguments.vocab
        assert vocab is not None
        self.settings = ExtensionSettings.pick(options)
        self.base = base = open_tokenizer(vocab).with_options(TokenizerSettings.pick(options))
        self.extender = _extender_for(base, self.settings)
        [source] = arguments.sources
        text = find_source(source.inputs, CorpusSettings.pick(options), arguments.output, [vocab])
        self.text = text = text.fingerprinted(arguments.run)
        self.spec = ExtensionSpec(
            versions=versions_of([*text.libraries, *base.libraries]),
            settings=asdict(self.settings) | text.options(),
            tokenizer=asdict(base.settings),
            vocabulary=base.record,
            inputs=text.records(),
            skipped_files=count_skipped(text.skipped),
        )
        self.other_inputs = vocabulary_paths(vocab)

    def write(
        self, job: Job, output: OutputFolder[ExtensionSpec, ExtensionResults]
    ) -> Manifest[ExtensionSpec, ExtensionResults]:
        base, text = self.base, self.text
        counter = self.extender.counter(text.is_verbatim)
        table, held_out, notes = count_and_hold_out(job, text, counter)
        extended, added = job.compute("Training", partial(self.extender.extend, table, job.workers))
        if len(added) < (self.settings.num_tokens or 1):
            _log.warning(f"{text}: only {counted(len(added), 'token')} would help; add text")

        measure = partial(_measure_fit, b"".join(held_out), text.is_verbatim)
        before, after = job.compute("Measuring", lambda: (measure(base), measure(extended)))
        statistics = ExtensionStatistics(
            size=len(extended),
            added=added,
            appended=len(extended) - len(base),
            before=before,
            after=after,
            held_out_documents=len(held_out),
            examples=as_text(extended, added)[:_EXAMPLES],
            **notes.statistics(),
        )
        results = ExtensionResults(statistics, files=[])
        return write_vocabulary(job, output, extended, results, base.saved_max_length)


def _extender_for(base: Tokenizer, settings: ExtensionSettings) -> Extender[Any]:
    if isinstance(base, BertTokenizer):
        return WordpieceExtender(base, settings)
    assert isinstance(base, JsonTokenizer)
    family = base.family
    affixes = map(base.file.option, ("continuing_subword_prefix", "end_of_word_suffix"))
    if family == "BPE" and (isinstance(base, ClipTokenizer) or any(affixes)):
        family = "BPE whose tokens mark the end or the rest of a word"
    if extender := {"BPE": BpeExtender, "Unigram": UnigramExtender}.get(family):
        return extender(base, settings)
    raise BertDataError(
        f"{base.name}: is {family}, which cannot be extended",
        "use a model like BERT, RoBERTa or XLM-R, or make a vocabulary for a new one with "
        "`bert-data build-vocab`",
    )


def _measure_fit(text: bytes, is_verbatim: bool, tokenizer: Tokenizer) -> FitFigures | None:
    """The figures that `vocab report` gives."""
    if not text:
        return None
    fit = fit_of(tokenizer)
    fit.add_words(count_words(with_line_ends(text, b" ", b" "), fit.settings))
    fit.add_text(text, is_verbatim)
    return msgspec.convert(fit.to_dict(), FitFigures)
