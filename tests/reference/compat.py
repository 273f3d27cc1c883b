"""The twin of the drawing kernels: Google's recipe in plain Python, on `random.Random` itself."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from bert_data.compat.flags import Flags
from bert_data.tokenizers.tokenizer import Tokenizer
from reference.masking import number_to_predict
from reference.sampling import TokenizedDocument, Tokens, join


class DrawnInstance(NamedTuple):
    tokens: Tokens
    shown: dict[int, int]  # each predicted position, and the id there
    label: int


def instances(
    corpus: Sequence[TokenizedDocument], vocabulary: Tokenizer, flags: Flags
) -> list[DrawnInstance]:
    random = Random(flags.random_seed)
    corpus = list(corpus)
    cls, sep = vocabulary.ids["[CLS]"], vocabulary.ids["[SEP]"]
    random.shuffle(corpus)
    found = []
    for place in list(range(len(corpus))) * flags.dupe_factor:
        for a, b, label in pairs(random, corpus, place, flags):
            tokens = [cls, *a, sep, *b, sep]
            found.append(DrawnInstance(tokens, masks(random, tokens, vocabulary, flags), label))
    random.shuffle(found)
    return found


def pairs(
    random: Random, corpus: Sequence[TokenizedDocument], place: int, flags: Flags
) -> Iterator[tuple[Tokens, Tokens, int]]:
    rest = corpus[place]
    limit = flags.max_seq_length - 3
    target = random.randint(2, limit) if random.random() < flags.short_seq_prob else limit
    while rest:
        used = gather(rest, target)
        split = random.randrange(1, len(used)) if len(used) > 1 else 1
        a, b = join(used[:split]), join(used[split:])
        is_random = not b or random.random() < 0.5
        if is_random:
            tries = (random.randrange(len(corpus)) for _ in range(10))
            other = corpus[next((each for each in tries if each != place), place)]
            b = join(gather(other[random.randrange(len(other)) :], target - len(a)))
        while len(a) + len(b) > limit:
            max(b, a, key=len).pop(0 if random.random() < 0.5 else -1)
        yield a, b, int(is_random)
        rest = rest[split if is_random else len(used) :]


def gather(sentences: TokenizedDocument, target: int) -> TokenizedDocument:
    """The first sentences that reach `target` tokens: one at least."""
    for count in range(1, len(sentences)):
        if len(join(sentences[:count])) >= target:
            return sentences[:count]
    return sentences


def masks(random: Random, tokens: Tokens, vocabulary: Tokenizer, flags: Flags) -> dict[int, int]:
    groups: list[list[int]] = []
    for at, piece in enumerate(vocabulary.tokens[token] for token in tokens):
        if flags.do_whole_word_mask and groups and piece.startswith("##"):
            groups[-1].append(at)
        elif piece not in ("[CLS]", "[SEP]"):
            groups.append([at])
    random.shuffle(groups)

    wanted = number_to_predict(tokens, flags.masked_lm_prob, flags.max_predictions_per_seq)
    shown: dict[int, int] = {}
    for group in groups:
        for at in group if len(shown) + len(group) <= wanted else []:
            if random.random() < 0.8:
                shown[at] = vocabulary.ids["[MASK]"]
            elif random.random() < 0.5:
                shown[at] = tokens[at]
            else:
                shown[at] = random.choice(list(vocabulary.ids.values()))
    return shown
