"""Added tokens for WordPiece: they are cut out of the text, and the kernel encodes the rest."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from bert_data.config.settings import TokenizerSettings
from bert_data.readers.documents import with_line_ends
from bert_data.tokenizers.encoder import EncodedLines, Encoder
from bert_data.tokenizers.files.tokenizer_file import AddedToken
from bert_data.tokenizers.unicode import compiled
from bert_data.tokenizers.wordpiece.plain import is_dropped, is_ideograph

# Spans of text, with the id of an added token between each two.
_Cut = tuple[list[str], list[int]]

_WORD_CHARACTER = r"\w"  # Unlike Python's, it has marks, as the library's does.


class AddedTokenEncoder(Encoder):
    """Finds added tokens as the `tokenizers` library does, in text normalized as Google does.

    Those that are not `normalized` are found first, before the text is normalized.
    """

    def __init__(
        self, tokens: Sequence[AddedToken], settings: TokenizerSettings, rest: Encoder
    ) -> None:
        self._settings = settings
        self._rest = rest
        self._cleaning = _Translation(_cleaned)
        self._no_accents = _Translation(lambda c: "" if unicodedata.category(c) == "Mn" else c)
        literal = {it.content: it for it in tokens if not it.normalized}
        # Of two with the same normal form, the first wins.
        normal = {self._normalize(it.content): it for it in reversed(tokens) if it.normalized}
        self._literal = _Finder(literal, ideographs_are_words=False)
        self._normal = _Finder(normal, ideographs_are_words=bool(settings.split_cjk))

    def encode_lines(self, text: bytes) -> EncodedLines:
        lines = text.split(b"\n")[:-1]
        texts: list[str] = []
        added_ids: list[int] = []
        ends_line: list[bool] = []
        for line in lines:
            spans, ids = self._cut(with_line_ends(line).decode())
            texts += spans
            added_ids += ids
            ends_line += [False] * len(ids) + [True]
        rest = self._rest.encode_texts(texts)
        is_last = np.array(ends_line, bool)
        ends = rest.line_ends[:, 0]
        flagged_ids = np.insert(rest.flagged_ids, ends[~is_last], added_ids)
        line_ends = (ends + np.cumsum(~is_last))[is_last]
        stops = np.cumsum([len(line) + 1 for line in lines], dtype=np.int64) - 1
        return EncodedLines(
            text, flagged_ids, np.stack([line_ends, stops], axis=1), rest.unknown_words
        )

    def _cut(self, line: str) -> _Cut:
        texts: list[str] = []
        ids: list[int] = []
        spans, between = self._literal.cut(line)
        for at, span in enumerate(spans):
            parts, found = self._normal.cut(self._normalize(span))
            texts += parts if found else [span]
            ids += found + between[at : at + 1]
        return texts, ids

    def _normalize(self, text: str) -> str:
        if not text.isprintable() or "\ufffd" in text:
            text = text.translate(self._cleaning)
        if self._settings.lower_case:
            text = text.lower()
        if self._settings.strip_accents and not text.isascii():
            text = unicodedata.normalize("NFD", text).translate(self._no_accents)
        return text


class _Finder:
    """Finds the leftmost token, and of those that start there the longest."""

    def __init__(self, tokens: dict[str, AddedToken], ideographs_are_words: bool) -> None:
        self._tokens = tokens
        self._ideographs_are_words = ideographs_are_words
        contents = sorted(filter(None, tokens))
        self._pattern = re.compile(_trie_pattern(contents)) if contents else None

    def cut(self, text: str) -> _Cut:
        texts, ids, done = [], [], 0
        for match in self._pattern.finditer(text) if self._pattern else ():
            token = self._tokens[match[0]]
            start, stop = match.span()
            neighbours = text[max(start - 1, 0) : start] + text[stop : stop + 1]
            if token.single_word and any(map(self._continues_word, neighbours)):
                continue
            texts.append(text[done:start])
            ids.append(token.id)
            done = stop
        return [*texts, text[done:]], ids

    def _continues_word(self, char: str) -> bool:
        stands_alone = self._ideographs_are_words and is_ideograph(char)
        return compiled(_WORD_CHARACTER).match(char) is not None and not stands_alone


def _trie_pattern(tokens: Sequence[str]) -> str:
    """An expression for some sorted tokens that reads each character once, however many they are.

    >>> _trie_pattern(["a", "ab", "ac"])
    'a(?:b|c)?'
    """
    prefix = os.path.commonprefix(tokens)  # noqa: RUF071
    rests = [token[len(prefix) :] for token in tokens if token != prefix]
    if not rests:
        return re.escape(prefix)
    branches = (_trie_pattern([*group]) for _, group in groupby(rests, lambda rest: rest[0]))
    optional = "?" if prefix in tokens else ""
    return f"{re.escape(prefix)}(?:{'|'.join(branches)}){optional}"


class _Translation(dict[int, str]):
    """A table for `str.translate` that works out each character when it is first met."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._translate(chr(code)))


def _cleaned(char: str) -> str:
    if is_dropped(char):
        return ""
    return " " if char.isspace() else char
