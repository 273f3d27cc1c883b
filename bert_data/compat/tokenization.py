"""A drop-in for Google's `tokenization` module, with the same names and defaults.

from bert_data.compat import tokenization
"""

import os
import re
from collections import OrderedDict
from collections.abc import Container, Iterable, Mapping

from bert_data.io.files import StrPath, read_text
from bert_data.io.names import VOCAB_FILE
from bert_data.tokenizers.tokenizer import find_file
from bert_data.tokenizers.wordpiece import plain
from bert_data.tokenizers.wordpiece.plain import BasicTokenizer, as_text
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer, parse_vocabulary

__all__ = [
    "BasicTokenizer",
    "FullTokenizer",
    "WordpieceTokenizer",
    "convert_by_vocab",
    "convert_ids_to_tokens",
    "convert_to_unicode",
    "convert_tokens_to_ids",
    "load_vocab",
    "printable_text",
    "validate_case_matches_checkpoint",
    "whitespace_tokenize",
]

MAX_INPUT_CHARS_PER_WORD = 200


# The checkpoints that Google published, and whether each was trained on lower-cased text.
_IS_LOWER_CASED = {
    "uncased_L-12_H-768_A-12": True,
    "uncased_L-24_H-1024_A-16": True,
    "multilingual_L-12_H-768_A-12": True,
    "chinese_L-12_H-768_A-12": True,
    "cased_L-12_H-768_A-12": False,
    "cased_L-24_H-1024_A-16": False,
    "multi_cased_L-12_H-768_A-12": False,
}


def validate_case_matches_checkpoint(do_lower_case: bool, init_checkpoint: str | None) -> None:
    """Raises ValueError if the checkpoint's folder names a published model of the other casing."""
    folder = re.search(r"([A-Za-z0-9_-]+)/bert_model.ckpt", init_checkpoint or "")
    expected = _IS_LOWER_CASED.get(folder[1]) if folder else None
    if expected is not None and expected != bool(do_lower_case):
        raise ValueError(
            f"{init_checkpoint} was pre-trained on {'lower-cased' if expected else 'cased'} text; "
            f"pass --do_lower_case={expected}"
        )


def convert_to_unicode(text: str | bytes) -> str:
    return as_text(text)


def printable_text(text: str | bytes) -> str:
    return as_text(text)


def whitespace_tokenize(text: str) -> list[str]:
    return text.split()


def load_vocab(vocab_file: StrPath) -> OrderedDict[str, int]:
    return OrderedDict(read_vocabulary(os.fspath(vocab_file)).ids)


def convert_by_vocab[Key, Value](vocab: Mapping[Key, Value], items: Iterable[Key]) -> list[Value]:
    return [vocab[item] for item in items]


def convert_tokens_to_ids(vocab: Mapping[str, int], tokens: Iterable[str]) -> list[int]:
    return convert_by_vocab(vocab, tokens)


def convert_ids_to_tokens(inv_vocab: Mapping[int, str], ids: Iterable[int]) -> list[str]:
    return convert_by_vocab(inv_vocab, ids)


class WordpieceTokenizer(plain.WordpieceTokenizer):
    def __init__(
        self,
        vocab: Container[str],
        unk_token: str = "[UNK]",
        max_input_chars_per_word: int = MAX_INPUT_CHARS_PER_WORD,
    ) -> None:
        super().__init__(vocab, unk_token, max_input_chars_per_word)


class FullTokenizer:
    """Google's tokenizer. Unlike `bert_data`'s, it lower-cases by default and reads no config."""

    def __init__(self, vocab_file: StrPath, do_lower_case: bool = True) -> None:
        self.vocab = load_vocab(vocab_file)
        self.inv_vocab = {id_: token for token, id_ in self.vocab.items()}
        self.basic_tokenizer = BasicTokenizer(do_lower_case)
        self.wordpiece_tokenizer = WordpieceTokenizer(self.vocab)

    def tokenize(self, text: str | bytes) -> list[str]:
        words = self.basic_tokenizer.tokenize(text)
        return [piece for word in words for piece in self.wordpiece_tokenizer.tokenize(word)]

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return convert_by_vocab(self.vocab, tokens)

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return convert_by_vocab(self.inv_vocab, ids)


def read_vocabulary(path: str) -> BertTokenizer:
    """Read a `vocab.txt` as Google's script does: CRs are dropped, and a byte order mark is not."""
    path = find_file(path, VOCAB_FILE)
    return parse_vocabulary(read_text(path, "utf-8").replace("\r", ""), path)
