"""Unigram in plain Python: the twin of the kernel. It takes text that is normalized already."""

import re
from itertools import groupby

from bert_data.tokenizers.unicode import WHITESPACE
from bert_data.tokenizers.unigram.encoder import UNKNOWN_PENALTY, UnigramModel


def split_words(text: str, model: UnigramModel) -> list[str]:
    if model.merges_spaces:
        text = re.sub(" +", " ", text)
    parts = re.split(f"[{WHITESPACE}]", text) if model.drops_whitespace else [text]
    spaced = ("▁" + part.replace(" ", "▁").removeprefix("▁") for part in parts if part)
    return [word for part in spaced for word in re.findall("▁[^▁]*", part)]


def likeliest_pieces(word: str, model: UnigramModel) -> list[int]:
    known = {piece: (id_, model.scores[id_]) for id_, piece in enumerate(model.pieces)}
    unknown = (model.unknown_id, min(model.scores) - UNKNOWN_PENALTY)
    best: list[tuple[float, list[int]]] = [(0.0, [])]  # for each prefix of the word
    for stop in range(1, len(word) + 1):
        ways = []
        for start in range(stop):
            if word[start:stop] in known or start == stop - 1:
                id_, score = known.get(word[start:stop], unknown)
                ways.append((best[start][0] + score, [*best[start][1], id_]))
        best.append(max(ways, key=lambda way: way[0]))
    groups = groupby(best[-1][1])
    return [each for id_, same in groups for each in ([id_] if id_ == model.unknown_id else same)]


def encode(text: str, model: UnigramModel) -> list[int]:
    return [id_ for word in split_words(text, model) for id_ in likeliest_pieces(word, model)]
