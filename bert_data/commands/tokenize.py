"""`tokenize`: lines in, lines out, as they arrive."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bert_data.config.settings import BatchSettings, CorpusSettings, TokenizerSettings
from bert_data.display import printable
from bert_data.engine.job import Job
from bert_data.errors import BertDataError, writing
from bert_data.readers.documents import with_line_ends
from bert_data.readers.finding.finder import find_source
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.language_selection import with_whole_heads
from bert_data.readers.line_converter import LineConverter, needs_languages, needs_splitting
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.reading import report_reading, unpack_archives
from bert_data.tokenizers.batches import encode_batch
from bert_data.tokenizers.files.loading import open_tokenizer


class _LineSettings(CorpusSettings):
    """Any file is lines of text, unless --input-format says otherwise."""

    @property
    def goes_by_suffix(self) -> bool:
        return False


class LineTokenizer:
    def __init__(
        self, inputs: Inputs, vocab: str, style: str | None, options: Mapping[str, Any]
    ) -> None:
        unchanged = {**options, "nfc": False, "format_check": False}
        self._source = find_source(inputs, _LineSettings.pick(unchanged))
        asked = TokenizerSettings.pick(options)
        self._tokenizer = open_tokenizer(vocab, style).with_options(asked)
        self._encoder = self._tokenizer.prepare_encoder()

    def lines(self, as_ids: bool) -> Iterator[bytes]:
        """Blocks of output, each as soon as its input has arrived."""
        tokens = self._tokenizer.tokens
        names = list(map(str, range(len(tokens))) if as_ids else map(printable, tokens))
        is_verbatim = self._source.is_verbatim
        encode = self._encoder.encode_documents if is_verbatim else self._encoder.encode_lines
        for block in self._blocks():
            lines = encode(block).per_line()
            yield "".join(" ".join([names[id_] for id_ in ids]) + "\n" for ids in lines).encode()

    def batch(self, settings: BatchSettings, has_pairs: bool) -> dict[str, list[list[int]]]:
        """A model-ready batch, with a row for each line."""
        lines = b"".join(self._blocks()).split(b"\n")[:-1]
        texts = [with_line_ends(line).decode() for line in lines]
        pairs = None
        if has_pairs:
            rows = [text.split("\t") for text in texts]
            if number := next((n for n, row in enumerate(rows, 1) if len(row) != 2), None):
                raise BertDataError(
                    f"{self._source}, line {number}: --pairs needs one tab on each line"
                )
            texts, pairs = [row[0] for row in rows], [row[1] for row in rows]
        arrays = encode_batch(self._tokenizer, texts, pairs, settings)
        return {name: array.tolist() for name, array in arrays.items()}

    def _blocks(self) -> Iterator[bytes]:
        notes = ReadingNotes()
        for input_file in self._files():
            yield from filter(None, self._blocks_of(input_file, notes))
        report_reading(self._source, notes)

    def _blocks_of(self, input_file: InputFile, notes: ReadingNotes) -> Iterator[bytes]:
        settings = self._source.settings
        blocks: Iterator[bytes]
        blocks = (it.text for it in input_format(input_file).lines(input_file, settings, notes))
        if settings.verbatim:  # A line for each document, and no blank one after it.
            return (b"".join(line + b"\n" for line in it.split(b"\n") if line) for it in blocks)
        if not needs_splitting(input_file, settings):
            return blocks
        if needs_languages(input_file, settings):
            blocks = with_whole_heads(blocks, settings.composes)
        converter = LineConverter(input_file, settings, notes.selection)
        return (converter.convert(block).text for block in blocks)

    def _files(self) -> Iterator[InputFile]:
        if not any(input_file.archive for input_file in self._source.files):
            yield from self._source.files
            return
        with writing("the temporary folder"), TemporaryDirectory() as scratch:
            yield from unpack_archives(Job(Path(scratch), 1, None), self._source)
