"""`Tokenizer`, the base class of every family: text to ids, special tokens and files."""

import copy
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import TokenizerSettings, VocabSettings
from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.files import StrPath
from bert_data.io.names import CONFIG_FILE
from bert_data.tokenizers.encoder import Encoder
from bert_data.tokenizers.files.config import NO_LIMIT, Configs, bert_base_config
from bert_data.tokenizers.files.manifest import HubSource, VocabularyRecord
from bert_data.tokenizers.files.tokenizer_file import MAX_TOKENS, TokenizerFile
from bert_data.tokenizers.template import SpecialIds, SpecialTokens, Template

_MARKER = re.compile(r"\[.+\]|<.+>")

_log = logging.getLogger(__name__)


class Tokenizer(ABC):
    """A vocabulary, and the way to split text into its tokens.

    An id is a position in `tokens`. Of repeated tokens, the last wins. Each family has a subclass,
    and no code outside this package asks which it is.
    """

    family: str  # for messages
    special = SpecialTokens()
    libraries: tuple[str, ...] = ()  # those whose versions may change its ids
    splits_like_bert = False  # whether its words are the Basic tokenizer's
    marks_words = True  # whether a piece shows if it starts a word
    hub_source: HubSource | None = None
    _how_to_add_a_token: str

    def __init__(self, tokens: Sequence[str], name: str, configs: Configs | None = None) -> None:
        if len(tokens) > MAX_TOKENS:
            raise BertDataError(
                f"{name}: over the limit of {MAX_TOKENS:,} tokens", "check the path"
            )
        self.tokens = tokens
        self.name = name
        self.ids = dict(zip(tokens, range(len(tokens)), strict=True))
        self.configs = configs or Configs()
        self.special = self.special._replace(**self._named_special_tokens())
        self.other_special: Sequence[str] = ()  # those with no role in pre-training
        self.stated_template: Template | None = None  # by a tokenizer.json

    def __len__(self) -> int:
        return len(self.tokens)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the encoder, whose tables are quicker to build again than to send."""
        return {name: value for name, value in vars(self).items() if name != "encoder"}

    # How text becomes ids

    @cached_property
    def settings(self) -> TokenizerSettings:
        """How text is split: as given to `with_settings`, or else as the vocabulary says."""
        return self.resolve_settings(TokenizerSettings())

    def with_settings(self, settings: TokenizerSettings) -> Self:
        """A copy that splits text by these settings, which must already be resolved."""
        other = copy.copy(self)
        other.settings = settings
        return other

    def with_options(self, asked: TokenizerSettings) -> Self:
        """A copy that splits text as a user asks, and otherwise as the vocabulary says."""
        return self.with_settings(self.resolve_settings(asked))

    @abstractmethod
    def resolve_settings(self, asked: TokenizerSettings) -> TokenizerSettings:
        """Fill in what was not asked for. Refuses what the family cannot do."""

    @cached_property
    def encoder(self) -> Encoder:
        return self._new_encoder()

    def prepare_encoder(self) -> Encoder:
        """Build the encoder now, so that threads share one and errors show before any work."""
        return self.encoder

    @abstractmethod
    def _new_encoder(self) -> Encoder: ...

    @property
    def dtype(self) -> str:
        """The smallest type that holds every id."""
        return "uint16" if len(self) <= 1 << 16 else "uint32"

    # Special tokens

    @property
    def special_ids(self) -> SpecialIds:
        return SpecialIds(*map(self.ids.get, self.special))

    def require(self, token: str) -> int:
        """A token's id. Raises if the vocabulary lacks it."""
        if token not in self.ids:
            raise BertDataError(
                f"{self.name}: the vocabulary has no {token}", self._how_to_add_a_token
            )
        return self.ids[token]

    def _named_special_tokens(self) -> dict[str, str]:
        named = self.configs.named_special_tokens()
        for role, token in named.items():
            if token not in self.ids and getattr(self.special, role) in self.ids:
                _log.warning(
                    f"{self.configs.path}: its {role}_token, {token}, is not in {self.name}, "
                    f"which has {getattr(self.special, role)}; check that they are of one model"
                )
        return {role: token for role, token in named.items() if token in self.ids}

    def template(self) -> Template:
        """Where the special tokens go in a row."""
        return self.stated_template or self._usual_template()

    @abstractmethod
    def _usual_template(self) -> Template:
        """The template that the family has with these special tokens."""

    def for_pretraining(self) -> Self:
        """This tokenizer with a template like `[CLS] text [SEP]`. Raises if it cannot have one."""
        for token in self.special.mask, self.special.cls, self.special.sep, self.special.pad:
            self.require(token)
        if self.template().frames_like_bert:
            return self
        row = f"{self.special.cls} text {self.special.sep}"
        if any(self.template().parts):
            raise BertDataError(f"{self.name}: its rows are not `{row}`", "use a model like BERT")
        _log.warning(
            f"{self.name}: has no post_processor, so rows are made as `{row}`; for the model, use "
            "the tokenizer in the output folder, which makes the same"
        )
        framed = copy.copy(self)
        vars(framed).pop("record", None)
        framed.stated_template = self._usual_template()
        return framed

    def ordinary_ids(self) -> Array:
        """The ids of text, as opposed to special, unused, empty and repeated entries."""
        reserved = {"", *self.special, *self.other_special, *self.markers} & self.ids.keys()
        is_ordinary = np.zeros(len(self), bool)
        is_ordinary[np.fromiter(self.ids.values(), np.int64)] = True
        is_ordinary[[self.ids[token] for token in reserved]] = False
        return np.flatnonzero(is_ordinary).astype(np.int32)

    @cached_property
    def markers(self) -> list[str]:
        """The tokens that are shaped like `[SEP]` or `[unused7]`."""
        return [token for token in self.tokens if token[-1:] in "]>" and is_marker(token)]

    # Words and text

    @property
    @abstractmethod
    def starts_word(self) -> Array:
        """For each id, whether its piece is the first of a word."""

    @property
    @abstractmethod
    def token_bytes(self) -> list[bytes]:
        """Each piece as in running text, with a space before it if it starts a word."""

    @abstractmethod
    def word_bytes(self, words: Iterable[str]) -> list[bytes]:
        """For each word, the `token_bytes` of its pieces, joined."""

    def join_tokens(self, ids: Iterable[int]) -> str:
        return b"".join(self.token_bytes[id_] for id_ in ids).decode(errors="replace")

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without the space that most families put before its first word."""
        return self.join_tokens(ids).strip(" ")

    def shown_bytes(self, id_: int) -> bytes:
        """A piece as a reader is to see it in running text."""
        return self.token_bytes[id_]

    @property
    def isolates_punctuation(self) -> bool:
        """Whether punctuation is a word of its own, whatever spaces it had."""
        return self.splits_like_bert

    @property
    def isolates_ideographs(self) -> bool:
        """Whether each ideograph is a word of its own, whatever spaces it had."""
        return False

    def readable(self, ids: Sequence[int]) -> list[str]:
        """A sequence as a list of tokens. An id past the end is shown as a number."""
        return [self.tokens[id_] if 0 <= id_ < len(self) else str(id_) for id_ in ids]

    # Files

    @abstractmethod
    def token_files(self) -> dict[str, bytes]:
        """The files that list the tokens, by name."""

    @abstractmethod
    def tokenizer_config(self, model_max_length: int) -> dict[str, Any]:
        """What `transformers.AutoTokenizer` needs to split text as we do."""

    def agrees_with(self, file: TokenizerFile) -> bool:
        """Whether a tokenizer.json has the same tokens, with or without those that it adds."""
        if self.tokens == file.tokens and len(self.ids) == len(self):  # as usual, and quick to tell
            return True
        ours = [
            token.strip() if self.ids[token] == id_ else "" for id_, token in enumerate(self.tokens)
        ]
        theirs = [token.strip() for token in file.tokens[: max(len(ours), file.model_size)]]
        return ours == theirs

    def generic_config(self, model_max_length: int) -> dict[str, Any]:
        """A config that has transformers use `tokenizer.json` as it is. Most classes change it."""
        types = ["token_type_ids"] if self.template().has_types else []
        roles = self.special._asdict()
        # We have no use for these two, but code that is written for the model's own class may.
        for role in "bos", "eos":
            if (token := self.configs.special_token(role)) in (*self.special, *self.other_special):
                roles[role] = token
        return {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": model_max_length,
            "model_input_names": ["input_ids", *types, "attention_mask"],
            **{f"{role}_token": token for role, token in roles.items() if token in self.ids},
        }

    def model_config(self, positions: int) -> dict[str, Any]:
        """The model's own config or, failing that, BERT-base's for rows of this many tokens."""
        if not (own := self.configs.model):
            return self._base_model_config(positions)
        return own | {"vocab_size": max(own["vocab_size"], len(self))}

    def _base_model_config(self, positions: int) -> dict[str, Any]:
        return bert_base_config(len(self), self.special_ids.pad, positions)

    def to_files(self, model_max_length: int) -> dict[str, bytes]:
        """The files of a folder that we and Hugging Face can load it from."""
        config = files.to_json(self.tokenizer_config(model_max_length))
        return self.token_files() | {CONFIG_FILE: config}

    def tokenizer_file(self) -> bytes | None:
        """The same tokenizer as a tokenizer.json, if `token_files` has it in another form."""
        return None

    @property
    def model_max_length(self) -> int | None:
        return self.configs.model_max_length

    @property
    def saved_max_length(self) -> int:
        """The `model_max_length` for a copy of it. A model's config is left to speak for itself."""
        unstated = NO_LIMIT if self.configs.model else VocabSettings.model_max_length
        return self.model_max_length or unstated

    @cached_property
    def record(self) -> VocabularyRecord:
        """The size and hash that identify its vocabulary in a manifest."""
        xxh3 = files.hash_of(self._content())
        return VocabularyRecord(len(self), xxh3, self.hub_source or msgspec.UNSET)

    def _content(self) -> bytes:
        """All that decides its ids, apart from its settings."""
        return b"".join(self.token_files().values())

    def identity(self) -> list[object]:
        """What a task's cache key depends on."""
        return [self.record.xxh3, self.settings]


def is_marker(token: str) -> bool:
    """Whether a token is shaped like `[SEP]`, `[unused7]` or `<S>`, rather than like text."""
    return token.endswith(("]", ">")) and _MARKER.fullmatch(token) is not None


def find_file(path: StrPath, name: str) -> str:
    """The file that `path` means: itself or, if it is a folder, the one called `name` in it."""
    path = os.fspath(path)
    found = files.join(path, name) if files.is_folder(path) else path
    if not files.exists(found):
        raise BertDataError(f"{found}: no such file", f"give a {name} or a folder that holds one")
    return found
