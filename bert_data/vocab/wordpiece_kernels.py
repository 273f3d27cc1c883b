"""Scoring each candidate piece by the tokens that it saves under greedy longest match."""

from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.native.jit import kernel


class Substrings(NamedTuple):
    """The possible pieces, as a tree in which a parent is its child less the last character.

    Parents are numbered before their children. Single characters are their own parents.
    """

    parent: Array
    length: Array
    deepest: Array  # For each position in the words, the longest substring that starts there.


@kernel
def find_matches(parent: Array, chosen: Array, match: Array) -> None:
    """For each substring, the longest chosen piece that it starts with."""
    for node in range(len(parent)):
        match[node] = node if chosen[node] else match[parent[node]]


@kernel
def score_substrings(
    starts: Array, weights: Array, tree: Substrings, match: Array, cost: Array, worth: Array
) -> None:
    """Add to `worth` the pieces saved by having each substring, all else being as it is.

    For a chosen piece that is the loss on dropping it; for another, the gain on adding it.
    """
    for word in range(len(weights)):
        deepest = tree.deepest[starts[word] : starts[word + 1] - 1]
        # cost[at] is the number of pieces from `at` to the end, were a piece to start there.
        cost[len(deepest)] = 0
        for at in range(len(deepest) - 1, -1, -1):
            cost[at] = 1 + cost[at + tree.length[match[deepest[at]]]]
        at = 0
        while at < len(deepest):
            node = deepest[at]
            piece = match[node]
            while node != piece:
                worth[node] += weights[word] * (cost[at] - 1 - cost[at + tree.length[node]])
                node = tree.parent[node]
            fallback = match[tree.parent[piece]]
            worth[piece] += weights[word] * (1 + cost[at + tree.length[fallback]] - cost[at])
            at += tree.length[piece]
