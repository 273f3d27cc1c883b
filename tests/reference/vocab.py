"""Plain-Python twins of the kernels that count words and score pieces."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping

from bert_data.tokenizers.wordpiece.plain import CONTINUATION, BasicTokenizer
from bert_data.vocab.counting_kernels import WEIGHT_UNIT


def count_words(
    documents: Iterable[str], basic: BasicTokenizer
) -> tuple[Counter[str], Counter[str]]:
    """Each word's count, and its weight."""
    counts: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    for document in documents:
        found = Counter(word for word in basic.tokenize(document) if word not in basic.protect)
        counts += found
        weights.update({word: int(math.sqrt(n) * WEIGHT_UNIT) for word, n in found.items()})
    return counts, weights


def piece(word: str, start: int, stop: int) -> str:
    return CONTINUATION * (start > 0) + word[start:stop]


def longest_match(word: str, start: int, stop: int, vocabulary: Container[str]) -> int:
    """Where the longest piece within `word[start:stop]` ends. Any single character is a piece."""
    ends = (end for end in range(stop, start, -1) if piece(word, start, end) in vocabulary)
    return next(ends, start + 1)


def cost(word: str, start: int, vocabulary: Container[str]) -> int:
    if start == len(word):
        return 0
    return 1 + cost(word, longest_match(word, start, len(word), vocabulary), vocabulary)


def score_substrings(weights: Mapping[str, int], vocabulary: Container[str]) -> Counter[str]:
    """The pieces saved by having each substring, at each place where greedy matching can use it."""
    worth: Counter[str] = Counter()
    for word, weight in weights.items():
        start = 0
        while start < len(word):
            end = longest_match(word, start, len(word), vocabulary)
            after = cost(word, end, vocabulary)
            for longer in range(end + 1, len(word) + 1):
                worth[piece(word, start, longer)] += weight * (
                    after - cost(word, longer, vocabulary)
                )
            shorter = longest_match(word, start, end - 1, vocabulary)
            worth[piece(word, start, end)] += weight * (cost(word, shorter, vocabulary) - after)
            start = end
    return worth
