"""`build-vocab`: text to a new vocabulary."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from bert_data.commands.arguments import Arguments
from bert_data.commands.runner import Command
from bert_data.commands.vocab_folder import write_vocabulary
from bert_data.config.options import Groups, flag
from bert_data.config.settings import (
    BUILD_VOCAB,
    CorpusSettings,
    MixSettings,
    TokenizerSettings,
    VocabSettings,
)
from bert_data.config.toml_files import Sources
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest, Results
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.tasks import Progress
from bert_data.errors import UsageError
from bert_data.inspection import checks, vocabulary_checks
from bert_data.io.files import Count, StrPath
from bert_data.io.names import TOKENIZER_FILE, VOCAB_FILE, VOCAB_MANIFEST_FILE
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.finding.skipped import count_skipped
from bert_data.readers.notes import ReadingStatistics
from bert_data.store.corpus import open_corpus
from bert_data.tokenizers.files.config import Configs
from bert_data.tokenizers.files.manifest import TokenizingSpec
from bert_data.tokenizers.files.tokenizer_file import TokenizerFile
from bert_data.tokenizers.json_tokenizer import JsonTokenizer
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.wordpiece.casing import with_defaults
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer
from bert_data.version import versions_of
from bert_data.vocab.byte_bpe import train_byte_bpe
from bert_data.vocab.counting import WordCounts
from bert_data.vocab.counting_tasks import (
    SourceWeight,
    WordCounter,
    basic_counter,
    byte_level_counter,
    count_corpus,
)
from bert_data.vocab.training import train

_log = logging.getLogger(__name__)


class TrainingSpec(TokenizingSpec, kw_only=True):
    option_groups: ClassVar[Groups] = (VocabSettings, MixSettings, CorpusSettings)


class TrainingStatistics(ReadingStatistics):
    size: Count
    words: Count
    characters: Count
    dropped_characters: dict[str, Count]


class TrainingResults(Results):
    statistics: TrainingStatistics
    sources: list[SourceWeight] = msgspec.field(default_factory=list)


def build_vocab(
    inputs: Inputs | None = None,
    output_dir: StrPath | None = None,
    *,
    sources: Sources | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a vocabulary, write its folder, and return the manifest.

    >>> build_vocab(["corpus.txt"], "vocab/", vocab_size=8000)  # doctest: +SKIP

    `sources` stands in for `inputs`: a TOML file of `[[source]]` tables, or a list of such dicts.
    `options` are those of `bert-data build-vocab`, with underscores. `progress` is called with a
    stage's name, its tasks done and its tasks in all.
    """
    return BuildVocab.run(Arguments.of(BUILD_VOCAB, options, inputs, output_dir, sources), progress)


class BuildVocab(Command[TrainingSpec, TrainingResults]):
    manifest_name = VOCAB_MANIFEST_FILE
    spec_type, results_type = TrainingSpec, TrainingResults

    def __init__(self, arguments: Arguments) -> None:
        options = arguments.options
        self.settings, self.mixing = VocabSettings.pick(options), MixSettings.pick(options)
        self.trainer = _TRAINERS[self.settings.algorithm]
        self.splitting = self.trainer.resolve_settings(TokenizerSettings.pick(options))
        corpus = open_corpus(
            arguments.sources, options, arguments.output, takes_stores=False, with_eval=False
        )
        self.corpus = corpus
        self.spec = TrainingSpec(
            versions=versions_of(corpus.libraries + self.trainer.libraries),
            settings=asdict(self.settings) | asdict(self.mixing) | corpus.reading_options(),
            source_settings=corpus.source_records(),
            tokenizer=asdict(self.splitting),
            inputs=corpus.input_records(),
            skipped_files=count_skipped(corpus.skipped),
        )

    def write(
        self, job: Job, output: OutputFolder[TrainingSpec, TrainingResults]
    ) -> Manifest[TrainingSpec, TrainingResults]:
        corpus, settings, exponent = self.corpus, self.settings, self.mixing.mix_exponent
        checks.report(corpus, checks.check_exponent(exponent, len(corpus.sources)))
        counter = self.trainer.counter(self.splitting)
        table, weights, notes = count_corpus(job, corpus, counter, exponent)
        checks.report(corpus, vocabulary_checks.check_new_vocabulary(table, self.splitting))

        trained, statistics = self.trainer.train(job, table, settings, self.splitting)
        if len(trained) < settings.vocab_size:
            _log.warning(
                f"{corpus}: the corpus fills only {len(trained):,} of the "
                f"{settings.vocab_size:,} tokens asked for, so the vocabulary is smaller; "
                "add text, or lower --vocab-size"
            )
        statistics = msgspec.structs.replace(statistics, **notes.statistics())
        results = TrainingResults(statistics, weights, files=[])
        return write_vocabulary(job, output, trained, results, settings.model_max_length)


def _train_wordpiece(
    job: Job, table: WordCounts, settings: VocabSettings, tokenizer: TokenizerSettings
) -> tuple[Tokenizer, TrainingStatistics]:
    trained = job.compute("Training", partial(train, table, settings, tokenizer, job.workers))
    statistics = TrainingStatistics(
        size=len(trained.tokens),
        words=table.total,
        characters=len({piece[-1] for piece in trained.alphabet.pieces}),
        dropped_characters=trained.alphabet.dropped,
    )
    return BertTokenizer(trained.tokens, VOCAB_FILE).with_settings(tokenizer), statistics


def _train_byte_bpe(
    job: Job, table: WordCounts, settings: VocabSettings, tokenizer: TokenizerSettings
) -> tuple[Tokenizer, TrainingStatistics]:
    content = job.compute("Training", partial(train_byte_bpe, table, settings, tokenizer.protect))
    vocabulary = JsonTokenizer(TokenizerFile(content, TOKENIZER_FILE), Configs())
    characters = len(np.unique(table.forms >> 1))
    return vocabulary, TrainingStatistics(len(vocabulary), table.total, characters, {})


def _only_protecting(asked: TokenizerSettings) -> TokenizerSettings:
    if others := [name for name in asked.changed() if name != "protect"]:
        raise UsageError(f"{flag(others[0])} is for WordPiece", "byte-bpe takes text as it is")
    return asked


class _Trainer(NamedTuple):
    resolve_settings: Callable[[TokenizerSettings], TokenizerSettings]
    counter: Callable[[TokenizerSettings], WordCounter]
    train: Callable[..., tuple[Tokenizer, TrainingStatistics]]
    libraries: list[str]  # those that decide its tokens


_TRAINERS = {
    "wordpiece": _Trainer(with_defaults, basic_counter, _train_wordpiece, []),
    "bpe": _Trainer(with_defaults, basic_counter, _train_wordpiece, ["sentencepiece"]),
    "unigram": _Trainer(with_defaults, basic_counter, _train_wordpiece, ["sentencepiece"]),
    "byte-bpe": _Trainer(
        _only_protecting, byte_level_counter, _train_byte_bpe, ["regex", "tokenizers"]
    ),
}
