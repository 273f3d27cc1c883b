"""The objectives in plain Python: the twins of the kernels that plan and lay out instances.

A corpus here is a list of documents, a document a list of sentences, and a sentence a list of ids.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.sampling.batch import Frame
from bert_data.sampling.packing_kernels import ROOM_FOR_ANY
from bert_data.sampling.plan_kernels import MAX_FLIPS, SINGLE_SEGMENT_SHARE, Pass
from bert_data.sampling.sentence_kernels import LONGEST_WORD, SHORTEST_SENTENCE
from bert_data.sampling.stream.kernels import ROUNDS
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.word_kernels import PARTIAL_START, SEPARATE, STOP, WIDE_STOP
from reference.native import KeyedRandom, key_of

Tokens = list[int]
TokenizedDocument = Sequence[Tokens]


class Pair(NamedTuple):
    key: int
    a: Tokens
    b: Tokens
    label: int


def join(sentences: TokenizedDocument) -> Tokens:
    return list(chain(*sentences))


class Rest(NamedTuple):
    """What is left of a document, and where in the corpus that starts."""

    lines: list[Tokens]
    are_long: list[bool]
    line: int
    token: int
    is_line_start: bool = True

    @property
    def place(self) -> int:
        return self.line if self.is_line_start else -self.token

    def after(self, count: int) -> Rest:
        """What is left after that many more tokens."""
        if not count:
            return self
        if count < len(self.lines[0]):
            lines = [self.lines[0][count:], *self.lines[1:]]
            return Rest(lines, self.are_long, self.line, self.token + count, is_line_start=False)
        done = len(self.lines[0])
        rest = Rest(self.lines[1:], self.are_long[1:], self.line + 1, self.token + done)
        return rest.after(count - done)


def documents_of(corpus: Sequence[TokenizedDocument], max_tokens: int) -> list[Rest]:
    found = []
    line = token = 0
    for document in corpus:
        has_long_lines = len(join(document)) / len(document) > max_tokens / 2
        are_long = [has_long_lines or len(each) > max_tokens for each in document]
        found.append(Rest(list(document), are_long, line, token))
        line, token = line + len(document), token + len(join(document))
    return found


class Reader(NamedTuple):
    """Finds words and sentences in a corpus in which each id has the same role wherever it is."""

    starts_word: Callable[[int], bool]
    pieces: Array

    def last_word_start(self, tokens: Tokens, limit: int) -> int:
        near = range(max(1, limit - LONGEST_WORD + 1), limit + 1)
        words = [at for at in near if self.starts_word(tokens[at])]
        characters = [at for at in near if not self.pieces[tokens[at]]["partial"] & PARTIAL_START]
        return max(words or characters or [limit])

    def starts_sentence(self, tokens: Tokens, at: int) -> bool:
        before, first = self.pieces[tokens[at - 1]]["last"], self.pieces[tokens[at]]["first"]
        stops = WIDE_STOP | STOP if self.starts_word(tokens[at]) else WIDE_STOP
        return bool(before & stops) and not first & SEPARATE

    def gather(self, rest: Rest, target: int, least: int, room: int) -> list[Tokens]:
        """The first sentences that reach `target` tokens, with long lines cut to fit the room."""
        parts: list[Tokens] = []
        while rest.lines and (len(parts) < least or len(join(parts)) < target):
            line, limit = rest.lines[0], max(1, room - len(join(parts)))
            length = len(line)
            if rest.are_long[0]:
                inside = range(SHORTEST_SENTENCE, len(line))
                length = next((at for at in inside if self.starts_sentence(line, at)), length)
                if length > limit:
                    end = self.last_word_start(line, limit)
                    if parts or end == 1:
                        return [*parts, line[:end]]
                    middle = self.last_word_start(line, end // 2)
                    return [line[:middle], line[middle:end]]
            parts.append(line[:length])
            rest = rest.after(length)
        return parts

    def draw_place(self, random: KeyedRandom, document: Rest, max_tokens: int) -> Rest:
        """The rest of a document from a random sentence."""
        rest = document.after(len(join(document.lines[: random.randrange(len(document.lines))])))
        if not rest.are_long[0]:
            return rest
        line = rest.lines[0]
        drawn = random.randrange(len(line))
        near = range(max(0, drawn - max_tokens + 1), drawn + 1)
        starts = [at for at in near if not at or self.starts_sentence(line, at)]
        return rest.after(max(starts or [self.last_word_start(line, drawn)]))


def draw_target(random: KeyedRandom, current_pass: Pass) -> int:
    is_short = random.random() < current_pass.short_seq_prob
    return (
        2 + random.randrange(current_pass.max_tokens - 1) if is_short else current_pass.max_tokens
    )


def count_heads(random: KeyedRandom, flips: int) -> int:
    flipped = min(flips, MAX_FLIPS)
    coins = "".join(f"{random.next_bits():064b}" for _ in range(0, flipped, 64))
    heads = coins[:flipped].count("1")
    if flips == flipped:
        return heads
    return int(flips / 2 + (heads - flipped / 2) * math.sqrt(flips / flipped))


def trim(random: KeyedRandom, a: Tokens, b: Tokens, max_tokens: int) -> tuple[Tokens, Tokens]:
    a_kept, b_kept = len(a), len(b)
    while a_kept + b_kept > max_tokens:
        a_kept, b_kept = (a_kept - 1, b_kept) if a_kept > b_kept else (a_kept, b_kept - 1)
    a_front, b_front = count_heads(random, len(a) - a_kept), count_heads(random, len(b) - b_kept)
    return a[a_front:][:a_kept], b[b_front:][:b_kept]


def other_documents(number: int, current_pass: Pass) -> list[int]:
    """Those that a random B may come from, each as often as the mix has it."""
    return [
        other
        for first, end, copies, _ in current_pass.others
        for other in range(first, end)
        for _ in range(copies)
        if other != number
    ]


def next_sentence_pairs(
    corpus: Sequence[TokenizedDocument], current_pass: Pass, reader: Reader
) -> Iterator[Pair]:
    limit = current_pass.max_tokens
    documents = documents_of(corpus, limit)
    for number, rest in enumerate(documents):
        target = draw_target(KeyedRandom(int(current_pass.targets), number), current_pass)
        while rest.lines:
            random = KeyedRandom(int(current_pass.pairs), rest.place)
            used = reader.gather(rest, target, 1, limit)
            split = 1 + (random.randrange(len(used) - 1) if len(used) > 1 else 0)
            a, b = join(used[:split]), join(used[split:])
            is_random = not b or random.random() < 0.5
            if is_random:
                others = other_documents(number, current_pass)
                other = documents[others[random.randrange(len(others))]]
                place = reader.draw_place(random, other, limit)
                b = join(reader.gather(place, target - len(a), 1, limit - len(a)))
                used = used[:split]
            key = key_of(int(current_pass.order), current_pass.first_index + rest.token)
            yield Pair(key, *trim(random, a, b, limit), int(is_random))
            rest = rest.after(len(join(used)))


def sentence_order_pairs(
    corpus: Sequence[TokenizedDocument], current_pass: Pass, reader: Reader
) -> Iterator[Pair]:
    limit = current_pass.max_tokens
    for number, rest in enumerate(documents_of(corpus, limit)):
        target = draw_target(KeyedRandom(int(current_pass.targets), number), current_pass)
        while rest.lines:
            random = KeyedRandom(int(current_pass.pairs), rest.place)
            used = reader.gather(rest, target, 2, limit)
            if (left := rest.after(len(join(used)))).are_long == [False]:
                used += left.lines
            parts = used if len(used) > 1 else [[token] for token in used[0]]
            if len(parts) > 1:
                split = 1 + random.randrange(len(parts) - 1)
                a, b = join(parts[:split]), join(parts[split:])
                is_swapped = random.random() < 0.5
                a, b = trim(random, *((b, a) if is_swapped else (a, b)), limit)
                key = key_of(int(current_pass.order), current_pass.first_index + rest.token)
                yield Pair(key, a, b, is_swapped)
            rest = rest.after(len(join(used)))


def consecutive_segments(
    corpus: Sequence[TokenizedDocument], current_pass: Pass, reader: Reader
) -> Iterator[Pair]:
    limit = current_pass.max_tokens
    for rest in documents_of(corpus, limit):
        while rest.lines:
            random = KeyedRandom(int(current_pass.pairs), rest.place)
            target = draw_target(random, current_pass)
            used = in_a = reader.gather(rest, target, 1, limit)
            if random.random() >= SINGLE_SEGMENT_SHARE:
                starts = (used[:count] for count in range(1, len(used)))
                in_a = next((each for each in starts if len(join(each)) >= target // 2), used)
                if len(join(in_a)) >= target // 2 and len(in_a) > 1 and random.random() < 0.5:
                    in_a = in_a[:-1]
            a = join(in_a)[:limit]
            b = join(used[len(in_a) :])[: limit - len(a)]
            key = key_of(int(current_pass.order), current_pass.first_index + rest.token)
            yield Pair(key, a, b, 0)
            rest = rest.after(len(join(used)))


def full_sentences(corpus: Sequence[TokenizedDocument], current_pass: Pass) -> Iterator[Pair]:
    segments: list[Tokens] = []
    for document in corpus:
        segments.append([])
        for sentence in document:
            while len(segments[-1]) + len(sentence) > current_pass.max_tokens:
                if not segments[-1]:
                    segments[-1] = sentence[: current_pass.max_tokens]
                    sentence = sentence[current_pass.max_tokens :]
                segments.append([])
            segments[-1] += sentence
    for before, segment in zip(accumulate(map(len, segments), initial=0), segments, strict=False):
        yield Pair(
            key_of(int(current_pass.order), current_pass.first_index + before), segment, [], 0
        )


def across_documents(corpus: Sequence[TokenizedDocument], current_pass: Pass) -> Iterator[Pair]:
    """Cut a group at every multiple of the limit. Each document ends in the separator."""
    tokens = join([join(document) for document in corpus])[: current_pass.end_token]
    for start in range(current_pass.first_token, len(tokens), current_pass.max_tokens):
        segment = tokens[start : start + current_pass.max_tokens]
        skipped = segment[0] == current_pass.separator
        if segment := segment[skipped : len(segment) - (segment[-1] == current_pass.separator)]:
            yield Pair(
                key_of(int(current_pass.order), current_pass.first_index + start + skipped),
                segment,
                [],
                0,
            )


def whole_documents(
    corpus: Sequence[TokenizedDocument], current_pass: Pass, reader: Reader
) -> Iterator[Pair]:
    limit, before = current_pass.max_tokens, 0
    for rest in map(join, corpus):
        while rest:
            segment = rest if len(rest) <= limit else rest[: reader.last_word_start(rest, limit)]
            key = key_of(int(current_pass.order), current_pass.first_index + before)
            yield Pair(key, segment, [], 0)
            before += len(segment)
            rest = rest[len(segment) :]


def fill_instances(lengths: Sequence[int], capacity: int) -> Iterator[list[int]]:
    """The numbers of the sequences in each packed instance."""
    waiting = dict(enumerate(lengths))
    while waiting:
        instance = [max(waiting, key=waiting.__getitem__)]
        room = capacity - waiting.pop(instance[0])
        while fitting := [number for number in waiting if waiting[number] <= room]:
            exact = [
                number
                for number in fitting
                if room - waiting[number] in [0, *(waiting[it] for it in fitting if it != number)]
            ]
            is_roomy = room > ROOM_FOR_ANY * max(waiting.values())
            instance.append(
                fitting[0] if is_roomy else max(exact or fitting, key=waiting.__getitem__)
            )
            room -= waiting.pop(instance[-1])
        yield instance


def lay_out_sequences(spans: Sequence[Tokens], frame: Frame) -> dict[str, Tokens]:
    sequences = [frame.template.start + span + frame.template.end for span in spans]
    padding = frame.length - len(join(sequences))
    return {
        "input_ids": join(sequences) + [frame.template.pad] * padding,
        "input_mask": [1] * len(join(sequences)) + [0] * padding,
        "position_ids": [at for each in sequences for at in range(len(each))] + [0] * padding,
        "sequence_ids": [n for n, each in enumerate(sequences, 1) for _ in each] + [0] * padding,
    }


def lay_out(spans: Sequence[Tokens], frame: Frame) -> dict[str, Tokens]:
    template = frame.template
    first, *others = [spans[0], *filter(None, spans[1:])]
    tokens = template.start + first + join([template.between + span for span in others])
    tokens += template.end
    in_first = len(template.start + first + template.between) if others else len(tokens)
    padding = frame.length - len(tokens)
    in_others = [int(template.has_types)] * (len(tokens) - in_first)
    return {
        "input_ids": tokens + [template.pad] * padding,
        "input_mask": [1] * len(tokens) + [0] * padding,
        "segment_ids": [0] * in_first + in_others + [0] * padding,
    }


def lay_out_word_starts(spans: Sequence[list[int]], frame: Frame) -> list[int]:
    """The word starts of some spans, laid out as their tokens are. A special token is a word."""
    start, between, end = ([1] * len(ids) for ids in frame.template.parts)
    return lay_out(spans, Frame(frame.length, Template(start, between, end, pad=0)))["input_ids"]


def permute(value: int, size: int, key: int) -> int:
    """A Feistel network over the next power of four, applied until the result is in range."""
    side = next(2**half for half in range(1, 32) if 4**half >= size)
    while True:
        left, right = divmod(value, side)
        for step in range(ROUNDS):
            left, right = right, (left + (key_of(key, right * ROUNDS + step) >> 2)) % side
        if (value := left * side + right) < size:
            return value
