"""`vocab convert`: a SentencePiece model to a WordPiece vocabulary."""

import os
from dataclasses import asdict
from typing import Any

import msgspec

from bert_data.commands.arguments import Arguments
from bert_data.commands.runner import Command
from bert_data.commands.vocab_folder import write_vocabulary
from bert_data.config.settings import RunSettings, TokenizerSettings
from bert_data.engine.job import Job
from bert_data.engine.manifest import InputRecord, Manifest, Results
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.tasks import Progress
from bert_data.io import files
from bert_data.io.files import Count
from bert_data.io.names import VOCAB_MANIFEST_FILE
from bert_data.readers.finding.our_files import vocabulary_paths
from bert_data.tokenizers.files.config import read_configs
from bert_data.tokenizers.files.manifest import TokenizingSpec
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer
from bert_data.vocab.sentence_piece import complete, parse_pieces


class ConversionStatistics(msgspec.Struct):
    size: Count
    converted: Count
    unreachable: Count


class ConversionResults(Results):
    statistics: ConversionStatistics


def convert_vocab(
    model: str, output_dir: str, *, progress: Progress | None, **options: Any
) -> dict[str, Any]:
    arguments = Arguments.of((TokenizerSettings, RunSettings), options, model, output_dir)
    return ConvertVocab.run(arguments, progress)


class ConvertVocab(Command[TokenizingSpec, ConversionResults]):
    manifest_name = VOCAB_MANIFEST_FILE
    spec_type, results_type = TokenizingSpec, ConversionResults

    def __init__(self, arguments: Arguments) -> None:
        [model] = arguments.sources[0].inputs
        content = files.read_small(model)
        self.pieces = parse_pieces(content, model)
        as_read = BertTokenizer(self.pieces, model, read_configs(os.path.dirname(model)))
        self.settings = as_read.resolve_settings(TokenizerSettings.pick(arguments.options))
        inputs = [InputRecord(model, len(content), files.hash_of(content))]
        self.spec = TokenizingSpec(settings={}, tokenizer=asdict(self.settings), inputs=inputs)
        self.other_inputs = vocabulary_paths(model)

    def write(
        self, job: Job, output: OutputFolder[TokenizingSpec, ConversionResults]
    ) -> Manifest[TokenizingSpec, ConversionResults]:
        tokens, unreachable = complete(self.pieces, self.settings)
        converted = BertTokenizer(tokens, output.path).with_settings(self.settings)
        statistics = ConversionStatistics(len(tokens), len(self.pieces), unreachable)
        return write_vocabulary(job, output, converted, ConversionResults(statistics, files=[]))
