"""The encoders that call the library: for all text, or only where a rare token occurs."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bert_data.readers.documents import as_one_line, with_line_ends
from bert_data.tokenizers import library
from bert_data.tokenizers.encoder import EncodedLines, Encoder
from bert_data.tokenizers.fallback.cached import CachedEncoder, EncodedWords
from bert_data.tokenizers.files.tokenizer_file import TokenizerFile
from bert_data.tokenizers.spacing import ALL_SPACED, Spacing, after_spaces

# The library keeps some hundred bytes for each token of a batch.
_BYTES_AT_ONCE = 1 << 18
# A prefix that keeps text from matching a special token, as a space is never part of a word.
_UNMATCHABLE = " \U0010ffff"
# Stands for the end of the previous sentence. Pieces hardly ever span it.
_STOP = "!"
_WORDS_AT_ONCE = 1 << 10


class LibraryEncoder(Encoder):
    """An encoder that calls the library. It runs any tokenizer, but slowly."""

    def __init__(self, file: TokenizerFile, unknown_id: int | None, may_cache: bool) -> None:
        """It `may_cache` if a text's ids are those of its pre-tokens, each encoded alone."""
        self._name = file.name
        self._unknown_id = unknown_id
        self._cached = CachedEncoder(self._encode_words) if may_cache else None
        self._tokenizer = library.load(file.name, _without_special_tokens(file))
        self._tokenizer.encode_special_tokens = True
        probes = ["a", "b", " b", "a b", _STOP, _STOP + "b"]
        first, second, spaced, both, stop, after_stop = self.encode_texts(probes).per_line()
        self._splits_after_stop = after_stop[: len(stop)] == stop != after_stop
        self._keeps_spaces = both != first + second and spaced != second

    def encode_sentences(self, text: bytes, spacing: Spacing = ALL_SPACED) -> EncodedLines:
        if self._keeps_spaces:
            return self.encode_lines(after_spaces(text, spacing))
        return self._encode_lines(text, set(spacing.attached if self._splits_after_stop else ()))

    def encode_lines(self, text: bytes) -> EncodedLines:
        return self._encode_lines(text, set())

    def _encode_lines(self, text: bytes, attached: set[int]) -> EncodedLines:
        if self._cached and not attached:
            return self._cached.encode_lines(text)
        lines = text.split(b"\n")[:-1]
        stops = np.cumsum([len(line) + 1 for line in lines], dtype=np.int64) - 1
        ids = [np.zeros(0, np.int32)]
        unknown_words = []
        batch_starts = np.flatnonzero(np.diff(stops // _BYTES_AT_ONCE)) + 1
        for numbers in np.split(np.arange(len(lines)), batch_starts):
            texts = [with_line_ends(lines[number]).decode() for number in numbers]
            # After a stop, a sentence does not get the space that the tokenizer starts a text with.
            stop_before = [_STOP if number in attached else "" for number in numbers]
            texts = [stop + line for stop, line in zip(stop_before, texts, strict=True)]
            for stop, line, encoding in zip(stop_before, texts, self._encode(texts), strict=True):
                skipped = sum(end <= len(stop) for _, end in encoding.offsets) if stop else 0
                ids.append(np.array(encoding.ids[skipped:], np.int32))
                for at in skipped + np.flatnonzero(ids[-1] == self._unknown_id):
                    unknown_words.append("".join(line[slice(*encoding.token_to_chars(at))].split()))
        ends = np.cumsum([*map(len, ids)])[1:]
        unknown = "".join(f"{word}\n" for word in unknown_words).encode()
        return EncodedLines(text, np.concatenate(ids), np.stack([ends, stops], axis=1), unknown)

    def _encode_words(self, pre_tokens: Sequence[bytes]) -> EncodedWords:
        """The library takes them many to a sequence, which it treats as texts of their own."""
        texts = [with_line_ends(each).decode() for each in pre_tokens]
        ids, owners = [], []
        unknown: dict[int, bytes] = {}
        for first in range(0, len(texts), _WORDS_AT_ONCE):
            [encoding] = self._encode([texts[first : first + _WORDS_AT_ONCE]], is_pretokenized=True)
            ids.append(np.array(encoding.ids, np.int32))
            owners.append(first + np.array(encoding.word_ids, np.int64))
            for at in np.flatnonzero(ids[-1] == self._unknown_id).tolist():
                word = int(owners[-1][at])
                part = "".join(texts[word][slice(*encoding.token_to_chars(at))].split())
                unknown[word] = unknown.get(word, b"") + f"{part}\n".encode()
        counts = np.bincount(np.concatenate(owners), minlength=len(texts))
        return EncodedWords(np.concatenate(ids), counts, unknown)

    def _encode(self, texts: list[Any], is_pretokenized: bool = False) -> list[Any]:
        with library.library_errors(
            self._name, "tokenize some of the text", "check that it has an unknown token"
        ):
            return self._tokenizer.encode_batch(
                texts, is_pretokenized=is_pretokenized, add_special_tokens=False
            )


class RareTokenEncoder(Encoder):
    """Uses a kernel that lacks some added tokens, and the library for text that has one."""

    def __init__(self, tokens: Sequence[str], usual: Encoder, rare: Callable[[], Encoder]) -> None:
        self._pattern = re.compile(b"|".join(re.escape(as_one_line(token)) for token in tokens))
        self._usual, self._new_rare = usual, rare

    def encode_lines(self, text: bytes) -> EncodedLines:
        return self._encoder_for(text).encode_lines(text)

    def encode_sentences(self, text: bytes, spacing: Spacing = ALL_SPACED) -> EncodedLines:
        return self._encoder_for(text).encode_sentences(text, spacing)

    def _encoder_for(self, text: bytes) -> Encoder:
        return self._rare if self._pattern.search(text) else self._usual

    @cached_property
    def _rare(self) -> Encoder:
        return self._new_rare()


def _without_special_tokens(file: TokenizerFile) -> dict[str, Any]:
    """The file, changed so that no text gives a special id, and the same text the same ids.

    The library can be told not to cut special tokens out, but its model would still find them.
    """
    parts = json.loads(file.to_json()) | {"post_processor": None}
    model = parts["model"]
    model.pop("dropout", None)
    if file.kind == "BPE":
        model["merges"] = file.merges()  # A wrong one can make the library abort the process.
    hidden = file.special_tokens - {model.get("unk_token")} if file.kind != "BPE" else set()

    def renamed(token: str) -> str:
        return _UNMATCHABLE + token if token in hidden else token

    if isinstance(model["vocab"], list):
        model["vocab"] = [[renamed(piece), score] for piece, score in model["vocab"]]
    else:
        model["vocab"] = {renamed(token): id_ for token, id_ in model["vocab"].items()}
    for added in parts.get("added_tokens") or []:
        added["special"] = added["content"] in file.special_tokens
        added["content"] = renamed(added["content"])
    return parts
