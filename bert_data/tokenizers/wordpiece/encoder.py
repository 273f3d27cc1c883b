"""The encoder for WordPiece. It runs the kernel, and plain Python where context matters."""

from collections.abc import Sequence

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import BertDataError
from bert_data.readers.documents import with_line_ends
from bert_data.tokenizers.driver.encoder import KernelEncoder
from bert_data.tokenizers.driver.punctuation import final_marks, leave_whole
from bert_data.tokenizers.driver.text_kernels import JOINED
from bert_data.tokenizers.driver.trie_kernels import WORD_REST, WORD_START, build_trie
from bert_data.tokenizers.encoder import EncodedLines
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.unicode import to_codes
from bert_data.tokenizers.wordpiece.casing import basic_tokenizer
from bert_data.tokenizers.wordpiece.characters import character_table
from bert_data.tokenizers.wordpiece.kernels import FIRST_PROTECTED, WordpieceTables
from bert_data.tokenizers.wordpiece.plain import (
    CONTINUATION,
    BasicTokenizer,
    WordpieceTokenizer,
    is_punctuation,
)

_CACHED_PRE_TOKENS, _MAX_CACHED_BYTES = 50_000, 64
# `str.split` takes these for whitespace, but BERT drops them, as it does NUL.
_CONTROLS_THAT_SPLIT = dict.fromkeys([0x0B, 0x0C, 0x1C, 0x1D, 0x1E, 0x1F, 0x85], 0)


class WordpieceEncoder(KernelEncoder):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._ids = tokenizer.ids
        self._basic, self._wordpiece = plain_tokenizers(tokenizer)
        self._python_cache: dict[bytes, tuple[Array, bytes]] = {}
        tables = WordpieceTables(
            character_table(tokenizer.settings),
            _piece_trie(tokenizer),
            tokenizer.require(tokenizer.special.unk),
        )
        marks = final_marks(tokenizer.ids, after=bytes(range(0x21, 0xC0)))
        leave_whole(marks, map(str.encode, tokenizer.settings.protect))
        super().__init__(tables, marks, added_tokens={})

    def scratch_size(self, longest_line: int) -> int:
        return self._wordpiece.max_input_chars_per_word + 1

    def encode_texts(self, texts: Sequence[str]) -> EncodedLines:
        lines = "".join(text.replace("\n", " ") + "\n" for text in texts)
        return self.encode_lines(lines.encode(errors="surrogatepass"))

    def encode_documents(self, text: bytes) -> EncodedLines:
        return self.encode_lines(with_line_ends(text, b" ", b" "))

    def encode_in_python(self, pre_token: bytes) -> tuple[Array, bytes]:
        result = self._python_cache.get(pre_token) or self._encode_pre_token(pre_token)
        if len(pre_token) <= _MAX_CACHED_BYTES and len(self._python_cache) < _CACHED_PRE_TOKENS:
            self._python_cache[pre_token] = result
        return result

    def _encode_pre_token(self, pre_token: bytes) -> tuple[Array, bytes]:
        """Encode a pre-token that has a contextual character, with the kernel's flags."""
        ids: list[int] = []
        unknown_words = ""
        for part in (
            pre_token.decode(errors="surrogatepass").translate(_CONTROLS_THAT_SPLIT).split()
        ):
            follows_word = False
            for word in self._basic.tokenize(part):
                pieces = pieces_of(word, self._basic, self._wordpiece)
                if pieces == [self._wordpiece.unk_token]:
                    unknown_words += word + "\n"
                first, *rest = (self._ids[piece] for piece in pieces)
                is_word = word not in self._basic.protect and not is_punctuation(word[0])
                ids += [first | JOINED * (is_word and follows_word), *rest]
                follows_word = is_word
        return np.array(ids, np.int32), unknown_words.encode(errors="replace")


def plain_tokenizers(tokenizer: Tokenizer) -> tuple[BasicTokenizer, WordpieceTokenizer]:
    """BERT's two steps in plain Python, set up for this vocabulary."""
    settings = tokenizer.settings
    for token in settings.protect:
        if token not in tokenizer.ids:
            raise BertDataError(
                f"{tokenizer.name}: the vocabulary lacks the protected token {token!r}",
                "put it in place of an [unused] token, or pass --protect to build-vocab too",
            )
    assert settings.max_input_chars_per_word
    return basic_tokenizer(settings), WordpieceTokenizer(
        tokenizer.ids, tokenizer.special.unk, settings.max_input_chars_per_word
    )


def pieces_of(word: str, basic: BasicTokenizer, wordpiece: WordpieceTokenizer) -> list[str]:
    """A word's pieces. A protected token stays whole."""
    return [word] if word in basic.protect else wordpiece.tokenize(word)


def _piece_trie(tokenizer: Tokenizer) -> Array:
    protect = tokenizer.settings.protect
    pieces = [token.removeprefix(CONTINUATION) for token in tokenizer.tokens]
    roots = np.where(tokenizer.starts_word, WORD_START, WORD_REST)
    extra = np.arange(len(protect))
    return build_trie(
        symbols=np.concatenate([to_codes("".join(pieces)), FIRST_PROTECTED + extra]),
        lengths=np.array([*map(len, pieces), *[1] * len(protect)]),
        roots=np.concatenate([roots, np.full_like(extra, WORD_START)]),
        values=np.concatenate([np.arange(len(pieces)), [tokenizer.ids[t] for t in protect]]),
    )
