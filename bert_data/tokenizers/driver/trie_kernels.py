"""A trie kept in one hash table: a node is the slot of the edge that leads to it.

Walking it is mostly waiting for memory, so a slot is only 64 bits. From the top, they are:

- how far the slot is from where its edge hashes to, plus 1, so that only an empty slot is 0;
- the edge's symbol. The parent needs no room, since with one symbol no two parents hash alike;
- a bit for each class of symbol that the node has a child for, which ends most walks early;
- the node's value, plus 1.
"""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import prefetch
from bert_data.native.jit import inline, kernel

NO_NODE = NO_VALUE = -1

# The first slots hold no edge: they are the roots.
WORD_START, WORD_REST = 1, 2
_ROOTS = 3

_VALUE_BITS, _CLASS_BITS, _SYMBOL_BITS = 28, 8, 21
MAX_VALUE = (1 << _VALUE_BITS) - 2
_VALUE_MASK = (1 << _VALUE_BITS) - 1
_KEY_SHIFT = _VALUE_BITS + _CLASS_BITS
_ONE_FURTHER = 1 << _SYMBOL_BITS
_TOO_FAR = 64 * _ONE_FURTHER
_SPREAD = 0x2545F4914F6CDD1D


def build_trie(symbols: Array, lengths: Array, roots: Array, values: Array) -> Array:
    """A trie whose entry i is the next `lengths[i]` symbols, under `roots[i]`. Later ones win."""
    columns = [np.ascontiguousarray(each, np.int32) for each in (symbols, lengths, roots, values)]
    if not 0 <= columns[-1].min(initial=0) <= columns[-1].max(initial=0) <= MAX_VALUE:
        raise ValueError("a value does not fit in a trie")
    size = 8 << (len(symbols) // 16).bit_length()  # Entries share about half of their symbols.
    while True:
        trie = np.zeros(size, np.int64)
        trie[:_ROOTS] = -1
        if _insert_all(trie, *columns):
            return trie
        size *= 2


@inline
def _first_slot(trie: Array, node: int, symbol: int) -> int:
    return (node * _SPREAD + (symbol * _SPREAD >> 32)) & len(trie) - 1


@inline
def prefetch_child(trie: Array, node: int, symbol: int) -> None:
    prefetch(trie, _first_slot(trie, node, symbol))


@inline
def _find_slot(trie: Array, node: int, symbol: int) -> tuple[int, int]:
    """The slot that holds an edge, or the empty one where it belongs; and its key there."""
    last = len(trie) - 1
    slot = _first_slot(trie, node, symbol)
    key = _ONE_FURTHER | symbol
    while trie[np.uint64(slot)] >> _KEY_SHIFT != key and trie[np.uint64(slot)] != 0:
        slot = (slot + 1) & last
        key += _ONE_FURTHER
    return slot, key


@inline
def _class_bit(symbol: int) -> int:
    return 1 << _VALUE_BITS + (symbol & _CLASS_BITS - 1)


@inline
def child(trie: Array, node: int, symbol: int) -> int:
    if not trie[np.uint64(node)] & _class_bit(symbol):
        return NO_NODE
    slot, _ = _find_slot(trie, node, symbol)
    return slot if trie[np.uint64(slot)] else NO_NODE


@inline
def value_at(trie: Array, node: int) -> int:
    """The value of the entry that ends at a node, or NO_VALUE."""
    return (trie[np.uint64(node)] & _VALUE_MASK) - 1


@inline
def value_of(trie: Array, symbols: Array) -> int:
    """The value of the entry under WORD_START that is exactly these symbols, or NO_VALUE."""
    node = WORD_START
    for symbol in symbols:
        node = child(trie, node, symbol)
        if node == NO_NODE:
            return NO_VALUE
    return value_at(trie, node)


@kernel
def _insert_all(trie: Array, symbols: Array, lengths: Array, roots: Array, values: Array) -> bool:
    """Returns whether they fit, with enough slots left empty for a search to end soon."""
    start = 0
    room = len(trie) * 9 // 16 - _ROOTS
    for entry in range(len(lengths)):
        node = roots[entry]
        for at in range(start, start + lengths[entry]):
            trie[node] |= _class_bit(symbols[at])
            node, key = _find_slot(trie, node, symbols[at])
            if trie[node] == 0:
                room -= 1
                if room < 0 or key >= _TOO_FAR:
                    return False
                trie[node] = key << _KEY_SHIFT
        trie[node] = trie[node] & ~_VALUE_MASK | values[entry] + 1
        start += lengths[entry]
    return True
