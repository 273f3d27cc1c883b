"""A corpus as a BPE or Unigram model sees it: its own words, and those as its own pieces."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import NamedTuple

from bert_data.tokenizers import library
from bert_data.tokenizers.files.tokenizer_file import TokenizerFile, sequence_of
from bert_data.tokenizers.unicode import compiled
from bert_data.vocab.counting import WordCounts, byte_level_words

# SentencePiece's trainer never joins a letter to punctuation, though its pre-tokenizer would allow
# it. Neither do we: masking takes `end.` for two words.
_LETTERS = r"\p{L}\p{M}\p{N}\u200c\u200d"
_WORD_OR_PUNCTUATION = rf"▁*[{_LETTERS}]+|▁*[^{_LETTERS}▁\0- ]+|▁+"
_FIRST_SYMBOL = 0x10000


class PieceWords(NamedTuple):
    """Words written with one character, a symbol, for each of their pieces.

    A trainer that joins characters then joins the model's pieces.
    """

    table: WordCounts
    pieces: dict[str, str]  # by symbol

    def pieces_of(self, symbols: str) -> list[str]:
        return [self.pieces[symbol] for symbol in symbols]


def model_words(file: TokenizerFile, pre_tokens: WordCounts) -> WordCounts:
    """The words that a tokenizer's normalizer and pre-tokenizer make of some pre-tokens.

    They are in the notation of its tokens, such as `Ġcat`. Added tokens are left out.
    """
    # A pre-token has the space that this step would put before it.
    normalizers = [step for step in file.steps("normalizer") if step["type"] != "Prepend"]
    normalize = library.normalizer(file.name, normalizers)
    added = {normalize(token.content) for token in file.plain_added_tokens}
    between_added = _any_of(added).split
    pre_tokenize = _pre_tokenizer(file)

    def words_of(text: str) -> Iterable[str]:
        parts = between_added(normalize(text))[::2]
        return chain.from_iterable(map(pre_tokenize, filter(None, parts)))

    return pre_tokens.split_into(map(words_of, byte_level_words(pre_tokens)))


def as_pieces(
    file: TokenizerFile, words: WordCounts, missing: Collection[str], new: Collection[str]
) -> PieceWords:
    """Split words as the model does. Of the characters that it lacks, the `new` ones are pieces.

    The other `missing` characters cut a word in two, so that no token is made of them.
    """
    tokenize = library.model_of(file).tokenize
    around_missing = re.compile(f"([{re.escape(''.join(missing))} ])").split
    symbols: dict[str, str] = {}

    def symbol_of(piece: str) -> str:
        return symbols.get(piece) or symbols.setdefault(piece, chr(_FIRST_SYMBOL + len(symbols)))

    def symbols_of(part: str) -> str:
        if part in missing:
            return symbol_of(part) if part in new else " "
        return "".join([symbol_of(token.value) for token in tokenize(part)])

    spelled = ("".join(map(symbols_of, around_missing(word))).split() for word in words.strings())
    table = words.split_into(spelled)
    return PieceWords(table, {symbol: piece for piece, symbol in symbols.items()})


def _pre_tokenizer(file: TokenizerFile) -> Callable[[str], Iterable[str]]:
    steps = file.steps("pre_tokenizer")
    split = library.pre_tokenizer(file.name, sequence_of("pre_tokenizer", steps))
    if any(step["type"] == "ByteLevel" for step in steps):
        return split
    find_words = compiled(_WORD_OR_PUNCTUATION).findall
    return lambda text: find_words(" ".join(split(text)))


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern whose one group matches the longest of these texts."""
    longest_first = sorted(filter(None, texts), key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
