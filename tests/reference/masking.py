"""Masking in plain Python: the twins of the kernels that choose tokens, words and spans."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from bert_data.sampling.masking.token_kernels import OUTCOMES, MaskRules
from bert_data.sampling.masking.weight_kernels import IS_STEM, ORDINARY_WEIGHT
from bert_data.sampling.masking.word_kernels import (
    GROUP_LENGTHS,
    SPAN_TRIES,
    WORDS_IN_A_ROOMY_BUDGET,
    WORDS_IN_A_USUAL_SPAN,
)
from reference.native import KeyedRandom
from reference.sampling import Tokens

# Each predicted position, and the token shown there.
Shown = dict[int, int]


def number_to_predict(tokens: Tokens, masked_lm_prob: float, cap: int) -> int:
    return min(cap, max(1, round(len(tokens) * masked_lm_prob)))


def replacement_for(random: KeyedRandom, draw: float, token: int, rules: MaskRules) -> int:
    if draw < rules.mask_share:
        return rules.mask_id
    if draw < rules.mask_share + rules.random_share:
        return int(rules.replacements[random.randrange(len(rules.replacements))])
    return token


def text_of(tokens: Tokens, rules: MaskRules) -> Tokens:
    return [token for token in tokens if token not in (rules.cls_id, rules.sep_id)]


def text_positions(tokens: Tokens, rules: MaskRules) -> set[int]:
    return {at for at, token in enumerate(tokens) if token not in (rules.cls_id, rules.sep_id)}


def show(random: KeyedRandom, tokens: Tokens, chosen: set[int], rules: MaskRules) -> Shown:
    shown = {}
    for at in sorted(chosen):
        outcome, other = random.two_below(OUTCOMES, len(rules.replacements))
        if outcome < int(rules.mask_share * OUTCOMES):
            shown[at] = rules.mask_id
        elif outcome < int((rules.mask_share + rules.random_share) * OUTCOMES):
            shown[at] = int(rules.replacements[other])
        else:
            shown[at] = tokens[at]
    return shown


def mask_tokens(random: KeyedRandom, tokens: Tokens, wanted: int, rules: MaskRules) -> Shown:
    candidates, chosen = text_positions(tokens, rules), set()
    while len(chosen) < min(wanted, len(candidates)):
        for at in random.two_below(len(tokens), len(tokens)):
            if at in candidates and len(chosen) < wanted:
                chosen.add(at)
    return show(random, tokens, chosen, rules)


def mask_weighted_tokens(
    random: KeyedRandom, tokens: Tokens, weights: Sequence[int], wanted: int, rules: MaskRules
) -> Shown:
    candidates, chosen, sums = text_positions(tokens, rules), set(), []
    while missing := min(wanted, len(candidates)) - len(chosen):
        free = [weight * (at in candidates - chosen) for at, weight in enumerate(weights)]
        if not any(free):
            break
        if not sums or 2 * sum(free) < sums[-1]:
            sums = [*accumulate(free)]
        chosen |= {bisect_right(sums, random.randrange(sums[-1])) for _ in range(missing)}
    return show(random, tokens, chosen, rules)


def weigh(
    pieces: Sequence[bytes], boundaries: Sequence[int], entries: Mapping[bytes, int]
) -> list[int]:
    weights: list[int] = []
    while (start := len(weights)) < len(pieces):
        found = [ORDINARY_WEIGHT]
        for entry in sorted(entries, key=len) if boundaries[start] else []:
            for stop in range(start + 1, len(pieces) + 1):
                text = b"".join(pieces[start:stop])
                ends_word = stop == len(pieces) or boundaries[stop]
                if text.startswith(entry) and (
                    entries[entry] & IS_STEM or (text == entry and ends_word)
                ):
                    found = [entries[entry] >> 1] * (stop - start)
                    break
        weights += found
    return weights


def words_of(tokens: Tokens, boundaries: Sequence[int], rules: MaskRules, cap: int) -> list[range]:
    """The positions of each word, and of each [CLS] and [SEP]. Words over the cap are in parts."""
    starts = [
        at
        for at in range(len(tokens))
        if not at or boundaries[at] or len(text_of(tokens[at - 1 : at + 1], rules)) < 2
    ]
    words = []
    for start, stop in pairwise([*starts, len(tokens)]):
        step = (cap + 1) // 2 if stop - start > cap else cap
        words += [range(at, min(at + step, stop)) for at in range(start, stop, step)]
    return words


@dataclass
class WordMasking:
    """The masking of one instance by words, or by spans if there are `span_lengths`."""

    random: KeyedRandom
    tokens: Tokens
    token_weights: Sequence[int]
    rules: MaskRules
    span_lengths: Sequence[float]
    cap: int
    shown: Shown = field(default_factory=dict)

    def mask(self, words: Sequence[range], wanted: int, by_sequence: bool) -> Shown:
        starts = [at for at, token in enumerate(self.tokens) if token == self.rules.cls_id]
        if by_sequence:
            rounding = self.random.random()
            in_all = len(text_of(self.tokens, self.rules))
            for start, stop in reversed([*pairwise([*starts, len(self.tokens)])]):
                text_seen = len(text_of(self.tokens[start:], self.rules))
                due = int(wanted * text_seen / in_all + rounding)
                self.choose([word for word in words if start <= word.start < stop], due, wanted)
        else:
            self.choose(words, wanted, wanted)
        weights = self.weigh(words)
        if not self.shown and any(weights):
            shortest = min(len(word) for word, weight in zip(words, weights, strict=True) if weight)
            weights = [w * (len(word) == shortest) for word, w in zip(words, weights, strict=True)]
            self.predict(words[self.draw_word([*accumulate(weights)], weights)])
        return self.shown

    def weigh(self, words: Sequence[range]) -> list[int]:
        frame = self.rules.cls_id, self.rules.sep_id
        return [self.token_weights[at] * (self.tokens[at] not in frame) for at, *_ in words]

    def group(self, words: Sequence[range], budget: int) -> list[int]:
        least = max(GROUP_LENGTHS[0], budget // WORDS_IN_A_ROOMY_BUDGET + 1)
        reach = WORDS_IN_A_USUAL_SPAN if self.span_lengths else 1
        stretches = (words[first : first + reach] for first in range(len(words)))
        means = (sum(map(len, stretch)) / len(stretch) for stretch in stretches)
        return [bisect_right(GROUP_LENGTHS, mean) if mean >= least else 0 for mean in means]

    def choose(self, words: Sequence[range], due: int, wanted: int) -> None:
        """Go on until about `due` tokens of the instance are chosen."""
        budget: float = due - len(self.shown)
        weights, groups = self.weigh(words), self.group(words, int(budget))
        masses = [0] * (len(GROUP_LENGTHS) + 1)
        for word, weight, group in zip(words, weights, groups, strict=True):
            masses[group] += weight * len(word)
        for group in range(len(GROUP_LENGTHS), 0, -1):
            if masses[group] and budget > 0:
                share = budget * (masses[group] / sum(masses[: group + 1]))
                is_in = [each == group for each in groups]
                budget = self.choose_among(words, weights, is_in, share, budget, self.cap)
        is_short = [not each for each in groups]
        budget = self.choose_among(words, weights, is_short, budget, budget, wanted)
        self.choose_among(words, weights, [True] * len(words), budget, budget, self.cap)

    def choose_among(
        self,
        words: Sequence[range],
        weights: list[int],
        is_in: Sequence[bool],
        share: float,
        budget: float,
        limit: int,
    ) -> float:
        """Choose about `share` tokens, and return what is left of the budget."""
        sums: list[int] = []
        chosen = 0
        while chosen < share and any(own := [w * it for w, it in zip(weights, is_in, strict=True)]):
            if not sums or 2 * sum(own) < sums[-1]:
                sums = [*accumulate(own)]
            first, end = self.place_span(words, weights, sums, share - chosen)
            if first == end and len(self.shown) + len(words[first]) <= limit:
                chance = (share - chosen) / len(words[first])
                if self.random.random() >= chance:
                    return min(budget - chosen, (budget - share) / (1 - chance))
                end += 1
            span = [at for word in words[first:end] for at in word]
            self.predict(span)
            chosen += len(span)
            for word in range(first, max(end, first + 1)):
                weights[word] = 0
        return budget - chosen

    def place_span(
        self, words: Sequence[range], weights: list[int], sums: list[int], budget: float
    ) -> tuple[int, int]:
        lengths = self.span_lengths
        wanted = 1 + bisect_right(lengths[:-1], self.random.random()) if lengths else 1
        for _ in range(1 + SPAN_TRIES if lengths else 1):
            first = end = self.draw_word(sums, weights)
            is_blocked = False
            while end < first + wanted:
                is_blocked = end == len(words) or not weights[end]
                if is_blocked or words[end].stop - words[first].start > budget:
                    break
                end += 1
            start = words[first].start
            stop = start + sum(map(len, words[first:end]))
            if not is_blocked and start - 1 not in self.shown and stop not in self.shown:
                break
        return first, end

    def draw_word(self, sums: list[int], weights: list[int]) -> int:
        while not weights[word := bisect_right(sums, self.random.randrange(sums[-1]))]:
            pass
        return word

    def predict(self, span: Sequence[int]) -> None:
        outcome = self.random.random()
        for at in span:
            outcome = outcome if self.span_lengths or at == span[0] else self.random.random()
            self.shown[at] = replacement_for(self.random, outcome, self.tokens[at], self.rules)
