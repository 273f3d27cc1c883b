"""Reading and writing `tokenizer.json`, the file that describes a whole Hugging Face tokenizer."""

import codecs
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Annotated, Any

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.errors import BertDataError
from bert_data.io import files

MAX_TOKENS = 1 << 21

# A normalizer, a pre-tokenizer or the like. It has a "type".
Component = dict[str, Any]

_Id = Annotated[int, msgspec.Meta(ge=0, lt=MAX_TOKENS - 1)]
_FIX = "give a tokenizer.json as `save_pretrained` writes it"
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])
_MEMBERS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "decoder": "decoders",
}


class AddedToken(msgspec.Struct, kw_only=True):
    """A token that is cut out of the text before the model sees it."""

    id: _Id
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    special: bool = False

    @property
    def matches_anywhere(self) -> bool:
        """Whether it matches literally, whatever text is around it."""
        return bool(self.content) and not (self.single_word or self.lstrip or self.rstrip)


class TokenizerFile:
    """A parsed `tokenizer.json`. The parts that every family needs are checked at once."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        try:
            parts = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
            # Only bytes are kept: parsed, a large model takes ten times the memory.
            self._parts = {key: bytes(value) for key, value in parts.items()}
            self._model = {
                key: bytes(value)
                for key, value in self.part("model", dict[str, msgspec.Raw]).items()
            }
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BertDataError(f"{name}: not valid JSON, or cut short ({error})", _FIX) from error
        self.kind = self.option("type", str | None) or self._kind_of_old_model()
        self.added_tokens: list[AddedToken] = (
            self.part("added_tokens", list[AddedToken] | None) or []
        )
        self.tokens, self.model_size = self._list_tokens()
        self.special_tokens = {added.content for added in self.added_tokens if added.special}

    def part(self, key: str, kind: Any = Any) -> Any:
        return self._decode(key, self._parts.get(key, b"null"), kind)

    def option(self, key: str, kind: Any = Any) -> Any:
        """One of the model's own keys, or None."""
        return self._decode(f"model's {key}", self._model.get(key, b"null"), kind)

    @property
    def option_names(self) -> set[str]:
        return set(self._model)

    def steps(self, key: str) -> list[Component]:
        """The normalizers, pre-tokenizers or decoders in their order, with no sequences."""

        def flattened(components: Any) -> Iterable[Component]:
            if not isinstance(components, list):
                raise self.fault(f"its {key} has a sequence that is no list")
            for component in components:
                if not isinstance(component, dict) or not isinstance(
                    component.get("type", ""), str
                ):
                    raise self.fault(f"its {key} has a step of no type")
                if component.get("type") == "Sequence":
                    yield from flattened(component.get(_MEMBERS[key]))
                else:
                    yield {"type": ""} | component

        return list(flattened(list(filter(None, [self.part(key)]))))

    @property
    def plain_added_tokens(self) -> list[AddedToken]:
        """The added tokens that are not special, and so can occur in text."""
        return [added for added in self.added_tokens if added.content not in self.special_tokens]

    @property
    def unknown_token(self) -> str | None:
        if self.kind != "Unigram":
            return self.option("unk_token", str | None)
        id_ = self.option("unk_id", _Id | None)
        if id_ is not None and id_ >= self.model_size:
            raise self.fault("its unk_id is past the last piece")
        return None if id_ is None else self.tokens[id_]

    def merges(self) -> list[list[str]]:
        """A BPE model's merges, each checked to join two tokens into a third."""
        merges = self.option("merges", list[str | list[str]])
        merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]
        prefix = self.option("continuing_subword_prefix", str | None) or ""
        known = set(self.tokens[: self.model_size])
        for merge in merges:
            left, right = merge if len(merge) == 2 else ("", "")
            is_pair = left and right.startswith(prefix) and left in known and right in known
            if not (is_pair and left + right[len(prefix) :] in known):
                raise self.fault(f"{' '.join(merge)[:60]!r} is not a merge of two of its tokens")
        return merges

    def scores(self) -> Array:
        """A Unigram model's scores, rounded exactly as the library does, since that breaks ties."""
        decoder = msgspec.json.Decoder(list[tuple[msgspec.Raw, Any]], float_hook=str)
        return _parse_floats([str(score) for _, score in decoder.decode(self._model["vocab"])])

    def to_json(self, **changes: Any) -> bytes:
        """The file, without the truncation and padding that would cut a corpus."""
        parts = {key: msgspec.Raw(value) for key, value in self._parts.items()}
        changed = parts | {"truncation": None, "padding": None} | changes
        return msgspec.json.format(msgspec.json.encode(changed), indent=-1) + b"\n"

    def changed(self, model_options: Mapping[str, Any], **parts: Any) -> TokenizerFile:
        """A copy with other options of its model, and other parts."""
        model = {key: msgspec.Raw(value) for key, value in self._model.items()}
        return TokenizerFile(self.to_json(model={**model, **model_options}, **parts), self.name)

    def fault(self, cause: str) -> BertDataError:
        return BertDataError(f"{self.name}: {cause}", _FIX)

    def _decode(self, what: str, content: bytes, kind: Any) -> Any:
        try:
            return msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self.fault(f"its {what} is not a tokenizer's ({error})") from error

    def _kind_of_old_model(self) -> str:
        """The type of a model that does not state it, as in BERT's own file."""
        marks = {"merges": "BPE", "max_input_chars_per_word": "WordPiece", "unk_id": "Unigram"}
        return next((kind for key, kind in marks.items() if key in self._model), "WordLevel")

    def _list_tokens(self) -> tuple[list[str], int]:
        """Each id's token, empty if it has none; and how many of them are the model's."""
        if self.kind == "Unigram":
            tokens = [piece for piece, _ in self.option("vocab", list[tuple[str, float]])]
            contents = {each.content for each in self.added_tokens}
            ids = {token: id_ for id_, token in enumerate(tokens) if token in contents}
        else:
            ids = self.option("vocab", dict[str, _Id])
            tokens = list_by_id(ids)
            if len(set(ids.values())) < len(ids):
                raise self.fault("two of its tokens have one id")
        if not tokens:
            raise self.fault("its vocabulary is empty")
        model_size = len(tokens)
        for added in self.added_tokens:
            # The library numbers them like this, whatever the file says.
            if added.id != ids.setdefault(added.content, len(tokens)):
                raise self.fault(f"the added token {added.content!r} has not the id that it states")
            if added.id == len(tokens):
                tokens.append(added.content)
        return tokens, model_size


def read_tokenizer_file(path: str, name: str) -> TokenizerFile:
    return TokenizerFile(files.read_small(path).removeprefix(codecs.BOM_UTF8), name)


def new_tokenizer_file(added_tokens: Iterable[AddedToken], **parts: Component | None) -> bytes:
    """The content of a tokenizer.json with these added tokens and parts."""
    added = sorted(added_tokens, key=lambda token: token.id)
    start = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added}
    return msgspec.json.encode(start | parts) + b"\n"


def sequence_of(key: str, steps: list[Component]) -> Component | None:
    """Normalizers or pre-tokenizers as one component."""
    return {"type": "Sequence", _MEMBERS[key]: steps} if steps else None


def byte_level(add_prefix_space: bool = False, use_regex: bool = True) -> Component:
    """A ByteLevel pre-tokenizer or decoder."""
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": True,
        "use_regex": use_regex,
    }


def list_by_id(ids: dict[str, int]) -> list[str]:
    """The tokens in the order of their ids, with an empty string for an unused id."""
    tokens = [""] * (max(ids.values(), default=-1) + 1)
    for token, id_ in ids.items():
        tokens[id_] = token
    return tokens


def _parse_floats(numbers: list[str]) -> Array:
    """Parse floats as the library does. It rounds twice: the digits, then their quotient."""
    text = " ".join(numbers).lower()
    exponents = np.zeros(len(numbers), np.int64)
    if "e" in text:
        numbers, _, tails = map(list, zip(*(it.partition("e") for it in text.split()), strict=True))
        exponents[:] = [int(tail or 0) for tail in tails]
    digits = np.fromiter(map(float, " ".join(numbers).replace(".", "").split()), np.float64)
    lengths = np.fromiter(map(len, numbers), np.int64)
    points = np.fromiter(map(str.find, numbers, repeat(".")), np.int64)
    places = np.where(points < 0, 0, lengths - points - 1) - exponents
    powers = _POWERS_OF_TEN.take(np.abs(places), mode="clip")
    return digits * np.where(places < 0, powers, 1) / np.where(places < 0, 1, powers)
