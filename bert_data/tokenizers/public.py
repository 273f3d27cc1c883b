"""The tokenizer classes of the Python API, and `load_tokenizer`."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Literal, Self

from bert_data.arrays import Array
from bert_data.config.settings import BatchSettings, RunSettings, TokenizerSettings
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError, UsageError
from bert_data.io.files import StrPath
from bert_data.io.names import BPE_VOCAB_FILE, MERGES_FILE
from bert_data.readers.chunks import (
    chunk_bytes,
    cut_at_lines,
    group_ranges,
    has_plain_lines,
    read_as_it_is,
)
from bert_data.readers.decoding import ANY_UTF8, decode_lines
from bert_data.readers.finding.listing import find_input_files
from bert_data.readers.input_files import InputFile
from bert_data.tokenizers.batches import encode_batch
from bert_data.tokenizers.bpe.vocab_json import read_vocab_json, vocab_json_tokenizer
from bert_data.tokenizers.encoded import Block, EncodedText, join_blocks
from bert_data.tokenizers.files.config import read_configs
from bert_data.tokenizers.files.loading import open_tokenizer, open_wordpiece
from bert_data.tokenizers.tokenizer import Tokenizer, find_file
from bert_data.tokenizers.wordpiece.encoder import pieces_of, plain_tokenizers
from bert_data.tokenizers.wordpiece.plain import as_text

_TEXT_MARKERS = ("<|startoftext|>", "<|endoftext|>", "<start_of_text>", "<end_of_text>")
# For reserving room for ids. It errs low, since memory that is never written costs nothing.
_BYTES_PER_ID = 3


class PublicTokenizer:
    """Text to tokens and ids, and back."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.vocab = tokenizer.ids

    @cached_property
    def inv_vocab(self) -> dict[int, str]:
        return dict(enumerate(self._tokenizer.tokens))

    def tokenize(self, text: str | bytes) -> list[str]:
        [ids] = self._tokenizer.encoder.encode_texts([as_text(text)]).per_line()
        return self.convert_ids_to_tokens(ids)

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return [self.vocab[token] for token in tokens]

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return [self.inv_vocab[int(id_)] for id_ in ids]

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        """The text of some ids: exact for byte-level BPE; the others lose case or spacing."""
        ids = [int(id_) for id_ in ids]
        if wrong := [id_ for id_ in ids if not 0 <= id_ < len(self._tokenizer.token_bytes)]:
            raise BertDataError(
                f"{self._tokenizer.name}: has no id {wrong[0]}", "check the vocabulary"
            )
        if skip_special_tokens:
            special = (*self._tokenizer.special, *self._tokenizer.other_special, *_TEXT_MARKERS)
            ids = [id_ for id_ in ids if self._tokenizer.tokens[id_] not in special]
        return self._tokenizer.decode(ids)

    def encode_batch(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        padding: Literal["longest", "max_length"] = "longest",
        max_length: int | None = None,
        truncation: bool = False,
        add_special_tokens: bool = True,
        pad_id: int | None = None,
    ) -> dict[str, Array]:
        """The int64 arrays that the model takes: `input_ids`, `attention_mask` and, for BERT,
        `token_type_ids`. `pairs` holds a second text for each row.
        """
        settings = BatchSettings(padding, max_length, truncation, add_special_tokens, pad_id)
        firsts = _as_texts(texts)
        seconds = None if pairs is None else _as_texts(pairs)
        if seconds is not None and len(seconds) != len(firsts):
            raise UsageError(f"there are {len(firsts)} texts but {len(seconds)} in pairs")
        return encode_batch(self._tokenizer, firsts, seconds, settings)

    def encode_file(self, path: StrPath, *, workers: int | None = None) -> EncodedText:
        """Tokenize a UTF-8 file of one sentence per line, compiled and on every core.

        The result has `.ids`, `.sentence_offsets` and `.document_offsets`, and is held in memory.
        """
        encoder = self._tokenizer.encoder
        dtype = self._tokenizer.dtype

        def encode(read: Callable[[], bytes]) -> Block:
            return encoder.encode_lines(read()).block(dtype)

        input_files = find_input_files(path)
        blocks = map_in_threads(encode, _readers(input_files), RunSettings(workers).workers)
        expected_ids = sum(file.size or 0 for file in input_files) // _BYTES_PER_ID
        return join_blocks(blocks, dtype, expected_ids)


class FullTokenizer(PublicTokenizer):
    """Gives the same pieces as Google's class of this name, for every string.

    >>> tokenizer = FullTokenizer("bert-base-uncased/")  # doctest: +SKIP
    >>> tokenizer.tokenize("Unaffable!")  # doctest: +SKIP
    ['una', '##ffa', '##ble', '!']

    `vocab_file` is a `vocab.txt`, a `tokenizer.json`, a folder that holds one, or a model's name.
    An option left at None is taken from its files, or else casing is judged from the pieces.
    """

    def __init__(
        self,
        vocab_file: StrPath,
        do_lower_case: bool | None = None,
        *,
        strip_accents: bool | None = None,
        max_input_chars_per_word: int | None = None,
        split_cjk: bool | None = None,
        protect: Iterable[str] = (),
    ) -> None:
        asked = TokenizerSettings(
            lower_case=do_lower_case,
            strip_accents=strip_accents,
            max_input_chars_per_word=max_input_chars_per_word,
            split_cjk=split_cjk,
            protect=(protect,) if isinstance(protect, str) else tuple(protect),
        )
        tokenizer = open_wordpiece(vocab_file).with_options(asked)
        super().__init__(tokenizer)
        self._matches_google = tokenizer.matches_google
        self.basic_tokenizer, self.wordpiece_tokenizer = plain_tokenizers(tokenizer)

    def tokenize(self, text: str | bytes) -> list[str]:
        if not self._matches_google:
            return super().tokenize(text)
        basic, wordpiece = self.basic_tokenizer, self.wordpiece_tokenizer
        words = basic.tokenize(text)
        return [piece for word in words for piece in pieces_of(word, basic, wordpiece)]


class BpeTokenizer(PublicTokenizer):
    """Byte-level BPE from a `vocab.json` and a `merges.txt`. CLIP needs the `bpe` extra.

    >>> clip = BpeTokenizer.load("clip/")  # doctest: +SKIP
    >>> clip.encode_batch(["a photo of a cat"])["input_ids"]  # doctest: +SKIP
    array([[49406,   320,  1125,   539,   320,  2368, 49407]])

    `style` is "clip" or "gpt2" (which is also RoBERTa's). By default it is detected.
    """

    def __init__(
        self, vocab_file: StrPath, merges_file: StrPath | None = None, *, style: str | None = None
    ) -> None:
        path = find_file(vocab_file, BPE_VOCAB_FILE)
        folder, name = os.path.split(path)
        usual_merges = os.path.join(folder, MERGES_FILE)
        merges = usual_merges if merges_file is None else os.fspath(merges_file)
        if (name, merges) == (BPE_VOCAB_FILE, usual_merges):
            super().__init__(open_tokenizer(path, style))
        else:
            configs = read_configs(folder)
            file = read_vocab_json(path, merges)
            super().__init__(vocab_json_tokenizer(file, style, configs))

    @classmethod
    def load(cls, folder: StrPath, *, style: str | None = None) -> Self:
        return cls(folder, style=style)


def load_tokenizer(vocab: StrPath) -> PublicTokenizer:
    """The tokenizer of a model on the Hugging Face Hub, or in a folder or a file.

    >>> load_tokenizer("FacebookAI/xlm-roberta-base").tokenize("안녕하세요!")  # doctest: +SKIP
    ['▁안녕하세요', '!']
    """
    return PublicTokenizer(open_tokenizer(vocab).with_options(TokenizerSettings()))


def _as_texts(texts: Iterable[str]) -> list[str]:
    listed = list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise UsageError("encode_batch takes a list of strings, and for pairs a second such list")
    return listed


def _readers(input_files: list[InputFile]) -> Iterator[Callable[[], bytes]]:
    """A function for each block. Workers read plain files; anything else is streamed to them."""
    if all(has_plain_lines(input_file, ANY_UTF8) for input_file in input_files):
        target = chunk_bytes(input_files)
        ranges = (part for file in input_files for part in cut_at_lines(file, target))
        yield from (partial(read_as_it_is, chunk) for chunk in group_ranges(ranges, target))
        return
    for input_file in input_files:
        for block in chain(decode_lines(input_file, ANY_UTF8), [b"\n"]):
            yield partial(bytes, block)
