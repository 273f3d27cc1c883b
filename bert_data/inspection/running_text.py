"""Turns tokens back into the text that people read, and says which tokens spell each part of it.

A token may end inside a character's bytes, between the jamo of a syllable, or between a letter and
its mark. Text cut there cannot be read, so it is cut only between graphemes: the characters that a
reader sees.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, Self

import regex

from bert_data.display import printable, spell_out_stray_bytes
from bert_data.inspection import added_spaces
from bert_data.tokenizers.tokenizer import Tokenizer

PredictionKind = Literal["masked", "random", "kept"]

_GRAPHEME = regex.compile(r"\X")
# Of the invisible characters, these lay text out or join letters and emoji, and can steer nothing.
_TO_SPELL_OUT = regex.compile("[^\n\t\u200c\u200d]+")
_VISIBLE_BREAKS = str.maketrans({"\n": "↵\n", "\r": "␍"})
_VISIBLE_SPACES = str.maketrans(" \xa0\u3000\t", "␣␣␣⇥")


class Piece(NamedTuple):
    """An entry of the vocabulary."""

    id: int
    name: str  # as the vocabulary writes it, such as Ġcat
    text: bytes  # as in running text. Empty for those that stand for none, such as [SEP].
    is_unknown: bool = False

    @classmethod
    def of(cls, id_: int, tokenizer: Tokenizer | None) -> Self:
        """The piece of an id. If there is no such piece, the id is its name."""
        if tokenizer is None or not 0 <= id_ < len(tokenizer):
            return cls(id_, str(id_), b"")
        name = tokenizer.tokens[id_]
        is_unknown = name == tokenizer.special.unk
        if name in tokenizer.special and not is_unknown:
            return cls(id_, name, b"")
        return cls(id_, name or str(id_), tokenizer.shown_bytes(id_), is_unknown)

    def alone(self) -> str:
        """How it reads out of context, on one line."""
        text = self.text.decode(errors="surrogateescape")
        text = _readable(text.strip(" ") or text or self.name, show_spaces=True).replace("\n", "")
        # A mark needs something to sit on.
        return f"◌{text}" if unicodedata.category(text[0]).startswith("M") else text


class Token(NamedTuple):
    """A position in an instance."""

    true: Piece
    seen: Piece  # by the model
    kind: PredictionKind | None  # None if it is not predicted


class Span(NamedTuple):
    """Some whole graphemes, and the tokens that have any of their bytes. Usually that is one."""

    text: str  # safe to print: its only control characters are line feeds, tabs and joiners
    tokens: Sequence[Token] = ()  # none for the space between two words
    parts: int = 1  # for a single grapheme, how many tokens start in it

    @property
    def kind(self) -> PredictionKind | None:
        """How it is predicted. If its tokens differ, the kind that changes it most."""
        kinds = {token.kind for token in self.tokens}
        ranked: tuple[PredictionKind, ...] = "random", "masked", "kept"
        return next((kind for kind in ranked if kind in kinds), None)

    @property
    def is_special(self) -> bool:
        """Whether its text is a token's name, such as [SEP] or [UNK]."""
        return any(token.true.is_unknown or not token.true.text for token in self.tokens)


_SPACE = Span(" ")


def running_text(tokens: Sequence[Token], tokenizer: Tokenizer | None) -> list[Span]:
    """The true text of a segment. Each predicted token is in exactly one span."""
    spans: list[Span] = []
    for is_text, group in groupby(tokens, lambda token: bool(token.true.text)):
        if is_text and tokenizer is not None:
            stretches = [_spans([*group], tokenizer)]
        else:
            stretches = [[Span(printable(token.true.name), [token])] for token in group]
        for stretch in stretches:
            # A special token stands apart from its neighbours.
            if spans and not (spans[-1].text[-1].isspace() or stretch[0].text[0] == " "):
                spans.append(_SPACE)
            spans += stretch
    return spans[1:] if spans[:1] == [_SPACE] else spans


@dataclass
class _Cluster:
    """The graphemes of a span, while they are gathered."""

    graphemes: list[str]
    positions: range  # of the tokens that have their bytes
    owner: int | None  # the position of the last token that they are shown for


def _spans(tokens: Sequence[Token], tokenizer: Tokenizer) -> list[Span]:
    """The spans of some tokens that are all text."""
    clusters: list[_Cluster] = []
    for grapheme, positions in _graphemes(tokens, tokenizer):
        # A shared grapheme goes to the predicted tokens, so that no prediction is out of sight.
        # Otherwise it goes to the last, which may be just a mark and have nothing else to show.
        owners = [at for at in positions if tokens[at].kind] or positions[-1:]
        if owners and clusters and clusters[-1].owner == owners[0]:
            last = clusters[-1]
            last.graphemes.append(grapheme)
            last.positions, last.owner = range(last.positions.start, positions.stop), owners[-1]
        else:
            clusters.append(_Cluster([grapheme], positions, owners[-1] if owners else None))

    spans, started = [], 0
    for cluster in clusters:
        start, stop = cluster.positions.start, cluster.positions.stop
        text, its_tokens = "".join(cluster.graphemes), tokens[start:stop]
        is_predicted_space = text.isspace() and any(token.kind for token in its_tokens)
        parts = stop - max(start, started) if len(cluster.graphemes) == 1 else 1
        span = Span(_readable(text, is_predicted_space), its_tokens, max(parts, 1))
        spans.append(span if its_tokens else _SPACE)
        started = max(started, stop)
    return spans


def _graphemes(tokens: Sequence[Token], tokenizer: Tokenizer) -> Iterator[tuple[str, range]]:
    """Each grapheme, and the positions of its tokens. A space between two words has none."""
    pieces = [token.true.text for token in tokens]
    text = b"".join(pieces).decode(errors="surrogateescape")
    position_of_byte = [at for at, piece in enumerate(pieces) for _ in piece]
    added = added_spaces.at_punctuation(text) if tokenizer.isolates_punctuation else set()
    added |= added_spaces.at_ideographs(text) if tokenizer.isolates_ideographs else set()
    stop = 0
    for match in _GRAPHEME.finditer(text):
        start, stop = stop, stop + len(match[0].encode(errors="surrogateescape"))
        first, last = position_of_byte[start], position_of_byte[stop - 1]
        is_inside_token = position_of_byte[start - 1 : stop + 1] == [first] * 3
        if match[0] != " " or is_inside_token or pieces[first].isspace():
            yield match[0], range(first, last + 1)
        elif match.start() not in added:
            yield " ", range(0)


def _readable(text: str, show_spaces: bool) -> str:
    """Text with its jamo and accents composed, and with what cannot be printed spelled out."""
    text = unicodedata.normalize("NFC", text).translate(_VISIBLE_BREAKS)
    text = spell_out_stray_bytes(text)
    text = _TO_SPELL_OUT.sub(lambda part: printable(part[0]), text)
    return text.translate(_VISIBLE_SPACES) if show_spaces else text
