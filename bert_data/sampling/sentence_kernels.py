"""Gathers the sentences of an instance, and cuts lines that are too long to be sentences.

A pair is trimmed to fit, which loses little text as long as its lines are sentences. A line that is
longer than an instance is therefore cut: at the full stops within it, and at the instance's end. So
is every line of a document whose lines average over half an instance. The rest of a cut line starts
the next instance.
"""

from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.native.draws import below
from bert_data.native.jit import inline
from bert_data.tokenizers.word_kernels import PARTIAL_START, SEPARATE, STOP, WIDE_STOP

# In tokens. A stop that comes sooner is more likely an abbreviation's.
SHORTEST_SENTENCE = 6
# In tokens. Text that goes on for longer with no space is cut between two characters.
LONGEST_WORD = 32


class TextArrays(NamedTuple):
    ids: Array
    sentences: Array  # each line's offset in tokens
    documents: Array  # each one's offset in lines
    word_starts: Array  # a bit for each token
    pieces: Array  # for each id, as `word_kernels` describes it


@inline
def _starts_word(text: TextArrays, token: int) -> bool:
    return text.word_starts[token >> 3] >> (token & 7) & 1 != 0


@inline
def last_word_start(text: TextArrays, start: int, limit: int) -> int:
    """The last word start after `start`, up to `limit`. A very long word is cut near `limit`."""
    least = max(start, limit - LONGEST_WORD)
    for token in range(limit, least, -1):
        if _starts_word(text, token):
            return token
    for token in range(limit, least, -1):
        if not text.pieces[text.ids[token]].partial & PARTIAL_START:
            return token
    return limit


@inline
def _starts_sentence(text: TextArrays, token: int) -> bool:
    """Whether a token inside a line follows the end of a sentence."""
    before, piece = text.pieces[text.ids[token - 1]], text.pieces[text.ids[token]]
    follows_stop = before.last & WIDE_STOP or (before.last & STOP and _starts_word(text, token))
    return bool(follows_stop) and not piece.first & SEPARATE


@inline
def is_long(text: TextArrays, document: int, line: int, max_tokens: int) -> bool:
    """True if a line is to be cut into sentences."""
    lines, first, end = text.sentences, text.documents[document], text.documents[document + 1]
    has_long_lines = 2 * (lines[end] - lines[first]) > max_tokens * (end - first)
    return has_long_lines or lines[line + 1] - lines[line] > max_tokens


@inline
def _sentence_end(text: TextArrays, start: int, line_end: int, limit: int) -> int:
    """Where a sentence of a long line ends, or 0 if that is past the limit."""
    for token in range(start + SHORTEST_SENTENCE, min(line_end, limit + 1)):
        if _starts_sentence(text, token):
            return token
    return line_end if line_end <= limit else 0


@inline
def gather(
    text: TextArrays,
    document: int,
    line: int,
    bounds: Array,
    target: int,
    least: int,
    room: int,
    max_tokens: int,
) -> int:
    """Gather sentences from token `bounds[0]`, in that line, and return their number.

    Each one's end goes into `bounds`. They reach `target` tokens and are `least` or more, unless
    the document ends first. Long lines are cut, so that they fill no more than the `room`.
    """
    start, end = bounds[0], text.documents[document + 1]
    count = 0
    while line < end and (count < least or bounds[count] - start < target):
        at, line_end = bounds[count], text.sentences[line + 1]
        stop = line_end
        if is_long(text, document, line, max_tokens):
            limit = max(start + room, at + 1)
            stop = _sentence_end(text, at, line_end, limit)
            if not stop:
                stop = last_word_start(text, at, limit)
                if not count and stop - at > 1:  # A pair needs two parts.
                    count = 1
                    bounds[count] = last_word_start(text, at, (at + stop) // 2)
                bounds[count + 1] = stop
                return count + 1
        count += 1
        bounds[count] = stop
        line += stop == line_end
    return count


@inline
def draw_start(stream: Array, text: TextArrays, line: int, max_tokens: int) -> int:
    """The start of a random sentence of a long line or, if it has no stops, of a word."""
    line_start = text.sentences[line]
    drawn = line_start + below(stream, text.sentences[line + 1] - line_start)
    for token in range(drawn, max(line_start - 1, drawn - max_tokens), -1):
        if token == line_start or _starts_sentence(text, token):
            return token
    return last_word_start(text, line_start, drawn)
