"""The tokens that an extended vocabulary has gained, and the old pieces that each stands for."""

from collections.abc import Sequence

from bert_data.errors import UsageError
from bert_data.tokenizers import library
from bert_data.tokenizers.json_tokenizer import JsonTokenizer
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.wordpiece.plain import CONTINUATION


def new_ids(old: Tokenizer, new: Tokenizer, data: str, fix: str) -> list[int]:
    """The ids of the filled slots and the appended tokens.

    Raises, naming `data` and `fix`, if any other id has changed its token.
    """
    filled = []
    for token, id_ in old.ids.items():
        if id_ >= len(new) or token.strip() in ("", new.tokens[id_].strip()):
            continue
        if not token.startswith("[unused"):
            raise UsageError(
                f"{data}: was not made with the vocabulary of {old.name}: id {id_:,} is "
                f"{new.tokens[id_]!r} in the data, and {token!r} in the model",
                fix,
            )
        filled.append(id_)
    return [*filled, *range(len(old), len(new))]


def old_pieces(old: Tokenizer, new: Tokenizer, ids: Sequence[int]) -> list[list[int]]:
    """For each of these ids of `new`, the ids that `old` splits its token into."""
    tokens = [new.tokens[id_] for id_ in ids]
    if isinstance(old, JsonTokenizer) and isinstance(new, JsonTokenizer):
        # A token is in the model's notation, such as `Ġcat`, unless it is an added one.
        tokenize, added = library.model_of(old.file).tokenize, new.file.added_tokens
        texts = {token.content for token in added}
        pieces = {it: [piece.id for piece in tokenize(it)] for it in tokens if it not in texts}
    else:
        pieces = {it: _within_word(old, it) for it in tokens if it.startswith(CONTINUATION)}
    if others := [token for token in tokens if token not in pieces]:
        pieces |= zip(others, old.encoder.encode_texts(others).per_line(), strict=True)
    return [pieces[token] for token in tokens]


def _within_word(old: Tokenizer, token: str) -> list[int]:
    """WordPiece's longest matches for the rest of a word, as in `##ization`."""
    rest, ids = token.removeprefix(CONTINUATION), []
    while rest:
        ends = (end for end in range(len(rest), 0, -1) if CONTINUATION + rest[:end] in old.ids)
        if not (end := next(ends, 0)):
            return [old.require(old.special.unk)]
        ids.append(old.ids[CONTINUATION + rest[:end]])
        rest = rest[end:]
    return ids
