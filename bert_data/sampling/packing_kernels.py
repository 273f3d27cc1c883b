"""The kernel that chooses which sequences share an instance."""

from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.native.jit import inline, kernel

# While there is room for this many of the longest sequence, the next is taken in shuffled order.
ROOM_FOR_ANY = 2


class Waiting(NamedTuple):
    """The sequences that are not packed yet, in a queue for each length."""

    numbers: Array  # of all sequences: by length, and then in their shuffled order
    heads: Array  # for each length, where its queue starts in `numbers`
    counts: Array  # for each length


@inline
def _longest_up_to(waiting: Waiting, length: int) -> int:
    while length and not waiting.counts[length]:
        length -= 1
    return length


@inline
def _first_waiting(waiting: Waiting, lengths: Array, number: int) -> int:
    """The first sequence from this one on that is at the head of its queue."""
    while (
        not waiting.counts[lengths[number]]
        or waiting.numbers[waiting.heads[lengths[number]]] != number
    ):
        number += 1
    return number


@inline
def _best_fit(waiting: Waiting, room: int, longest: int) -> int:
    """The longest length that fills the room, alone or with one more; else the longest of all."""
    for length in range(longest, (room - 1) // 2, -1):
        rest = room - length
        if waiting.counts[length] and (not rest or waiting.counts[rest] > (rest == length)):
            return length
    return longest


@kernel
def fill_instances(
    lengths: Array, capacity: int, waiting: Waiting, order: Array, ends: Array
) -> int:
    """List the sequences instance by instance, and where each instance ends. Returns their number.

    An instance starts with the longest sequence left, as those are the hardest to place. It goes on
    in the shuffled order while there is plenty of room, and closes with what fits best.
    """
    placed = instances = first = 0
    longest = capacity
    while placed < len(lengths):
        length = fitting = longest = _longest_up_to(waiting, longest)
        room = capacity
        while length:
            order[placed] = waiting.numbers[waiting.heads[length]]
            waiting.heads[length] += 1
            waiting.counts[length] -= 1
            placed += 1
            room -= length
            longest = _longest_up_to(waiting, longest)
            fitting = _longest_up_to(waiting, min(fitting, room))
            if longest and room > ROOM_FOR_ANY * longest:
                first = _first_waiting(waiting, lengths, first)
                length = lengths[first]
            else:
                length = _best_fit(waiting, room, fitting)
        ends[instances] = placed
        instances += 1
    return instances
