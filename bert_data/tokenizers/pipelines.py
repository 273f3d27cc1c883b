"""Choosing a kernel for a `tokenizer.json`, if one gives exactly the same ids as the library.

The tables list the steps and options that the kernels match. Any other is left to the library.
"""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, dropwhile
from typing import Any, NamedTuple

from bert_data.config.settings import TokenizerSettings
from bert_data.errors import UsageError
from bert_data.tokenizers import library
from bert_data.tokenizers.bpe.byte_level import (
    BYTE_CHARACTERS,
    BYTES_OF_UTF8,
    LLAMA3_PATTERN,
    QWEN2_PATTERN,
)
from bert_data.tokenizers.bpe.encoder import (
    BYTE_TOKENS,
    BpeEncoder,
    BpeModel,
    ByteLevel,
    CharacterBpeEncoder,
)
from bert_data.tokenizers.bpe.kernels import GPT2_WORDS, LLAMA3_WORDS, QWEN2_WORDS
from bert_data.tokenizers.driver.normalizer import after_normalizing, can_normalize
from bert_data.tokenizers.encoder import Encoder
from bert_data.tokenizers.fallback.encoder import LibraryEncoder, RareTokenEncoder
from bert_data.tokenizers.files.tokenizer_file import AddedToken, Component, TokenizerFile
from bert_data.tokenizers.spacing import NO_PREFIX, PrefixSpace
from bert_data.tokenizers.tokenizer import is_marker
from bert_data.tokenizers.unigram.encoder import UnigramEncoder, UnigramModel
from bert_data.tokenizers.wordpiece.plain import CONTINUATION

# For each key, the values that are known. None stands for a key that is left out, too.
_Known = Mapping[str, Sequence[Any]]

_EITHER = (True, False, None)
_BYTE_LEVEL: _Known = {
    "type": ["ByteLevel"],
    "add_prefix_space": [False],
    "use_regex": [True, None],
    "trim_offsets": _EITHER,
}
_GPT2 = {**_BYTE_LEVEL, "add_prefix_space": [True, False]}
_ONLY_TO_BYTES = {**_BYTE_LEVEL, "use_regex": [False]}
_LONE_DIGITS: _Known = {"type": ["Digits"], "individual_digits": [True]}
_METASPACE: _Known = {
    "type": ["Metaspace"],
    "replacement": ["▁"],
    "str_rep": ["▁", None],
    "add_prefix_space": [True, None],
    "prepend_scheme": ["always", None],
    "split": [True, None],
}
_PREFIX_OF_SCHEME = {
    None: PrefixSpace(at_start=True, after_added=True, unless_before=" ▁"),
    "always": PrefixSpace(at_start=True, after_added=True, unless_before=" ▁"),
    "first": PrefixSpace(at_start=True, unless_before=" ▁"),
    "never": NO_PREFIX,
}
_ANY_METASPACE = {**_METASPACE, "prepend_scheme": [*_PREFIX_OF_SCHEME], "split": _EITHER}
_BERT_NORMALIZER: _Known = {
    "type": ["BertNormalizer"],
    "clean_text": [True],
    "handle_chinese_chars": [True, False],
    "strip_accents": _EITHER,
    "lowercase": [True, False],
}
_MERGING_SPACES = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
_MERGING_SPACES_TO_MARK = _MERGING_SPACES | {"content": "▁"}
_MARKING_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_PREPENDING_MARK = {"type": "Prepend", "prepend": "▁"}
# A key with no values here may have any.
_MODELS: dict[str, _Known] = {
    "WordPiece": {
        "unk_token": (),
        "max_input_chars_per_word": (),
        "continuing_subword_prefix": [CONTINUATION],
    },
    "BPE": {
        "merges": (),
        "unk_token": (),
        "fuse_unk": (),
        "byte_fallback": (),
        "dropout": [None, 0],
        "continuing_subword_prefix": [None, ""],
        "end_of_word_suffix": [None, ""],
        "ignore_merges": _EITHER,
    },
    "Unigram": {"unk_id": (), "byte_fallback": [False, None]},
}
# A pre-token ends at a space after anything visible, as the stand-in for a line end is.
_SPANS_TWO_PRE_TOKENS = re.compile(r"([^\0- ]|[\n\r]) ")
_STARTS_WITH_ONE_SPACE = re.compile(" (?! )")

# The library's steps that look no further than a space.
_WITHIN_WORDS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer"}
_DROPPING_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}

_log = logging.getLogger(__name__)


class _NoKernel(Exception):
    """Raised, with the reason, for a tokenizer that must be left to the library."""


class _Family(NamedTuple):
    """A family's part of a pipeline."""

    normalizers: list[Component]  # those that must be done before it
    new_encoder: Callable[[dict[str, int]], Encoder]  # from the ids of the added tokens
    has_prefix: bool  # whether it puts a space before a text


def bert_settings(file: TokenizerFile) -> TokenizerSettings | None:
    """How the file splits text, if it is BERT's tokenizer."""
    normalizers = file.steps("normalizer")
    is_bert = (
        file.kind == "WordPiece"
        and _has_known_model(file)
        and _are_known(normalizers, [_BERT_NORMALIZER])
        and file.steps("pre_tokenizer") == [{"type": "BertPreTokenizer"}]
        and all(map(is_marker, file.special_tokens))
        and not any("\n" in token for token in file.tokens)
    )
    # These are what `--protect` makes.
    added = file.plain_added_tokens
    if not is_bert or not all(
        each.matches_anywhere and not each.normalized and each.id < file.model_size
        for each in added
    ):
        return None
    [normalizer] = normalizers
    strip_accents = normalizer.get("strip_accents")
    try:
        return TokenizerSettings(
            lower_case=normalizer["lowercase"],
            strip_accents=normalizer["lowercase"] if strip_accents is None else strip_accents,
            max_input_chars_per_word=file.option("max_input_chars_per_word"),
            split_cjk=normalizer["handle_chinese_chars"],
            protect=tuple(each.content for each in added),
        )
    except UsageError:
        return None


def encoder_for(file: TokenizerFile, unknown_id: int | None) -> Encoder:
    """The encoder of any tokenizer but BERT's: a kernel, or else the library."""
    by_library = partial(LibraryEncoder, file, unknown_id)
    try:
        return _kernel_encoder(file, partial(by_library, may_cache=False))
    except _NoKernel as reason:
        _log.info(
            f"{file.name}: {reason}, so it runs in the tokenizers library, which is many times "
            "slower than the kernels."
        )
        return by_library(may_cache=_goes_by_pre_tokens(file))


def _kernel_encoder(file: TokenizerFile, by_library: Callable[[], Encoder]) -> Encoder:
    library.normalizer(file.name, file.steps("normalizer"))  # Refuses what is not well formed.
    if file.kind not in ("BPE", "Unigram"):
        raise _NoKernel(f"no kernel is for this pipeline of {file.kind}")
    if not _has_known_model(file):
        raise _NoKernel(f"no kernel is for these options of {file.kind}")
    if file.kind == "Unigram":
        family = _unigram(file)
    elif any(step["type"] == "ByteLevel" for step in file.steps("pre_tokenizer")):
        family = _byte_level_bpe(file)
    else:
        family = _character_bpe(file)
    if not can_normalize(family.normalizers):
        raise _NoKernel("no kernel is for its normalizer")

    # The library looks for these first, before it normalizes. Qwen's `<tool_call>` is one.
    added = file.plain_added_tokens
    is_normalized = family.normalizers or any(each.normalized for each in added)
    earlier = [each.content for each in added if is_normalized and not each.normalized]
    # They are looked for before a space is put in, as a prefix or between sentences.
    moves_spaces = family.has_prefix or any(step["type"] == "Strip" for step in family.normalizers)
    if (earlier and moves_spaces) or any(map(_STARTS_WITH_ONE_SPACE.match, earlier)):
        raise _NoKernel("no kernel matches its added tokens")
    later = [each for each in added if each.content not in earlier]
    encoder = family.new_encoder(_added_ids(file, later, family))
    encoder = after_normalizing(file.name, family.normalizers, encoder)
    return RareTokenEncoder(earlier, encoder, by_library) if earlier else encoder


def _byte_level_bpe(file: TokenizerFile) -> _Family:
    steps = file.steps("pre_tokenizer")
    known: list[tuple[list[_Known], ByteLevel]] = [
        ([_GPT2], ByteLevel(GPT2_WORDS)),
        ([_LONE_DIGITS, _BYTE_LEVEL], ByteLevel(GPT2_WORDS, isolates_digits=True)),
        ([_split_by({"Regex": LLAMA3_PATTERN}), _ONLY_TO_BYTES], ByteLevel(LLAMA3_WORDS)),
        ([_split_by({"Regex": QWEN2_PATTERN}), _ONLY_TO_BYTES], ByteLevel(QWEN2_WORDS)),
    ]
    if not (kind := next((kind for some, kind in known if _are_known(steps, some)), None)):
        raise _NoKernel("no kernel is for its pre-tokenizer")
    model = _bpe_model(file)
    has_every_byte = all(BYTE_CHARACTERS[byte] in model.ids for byte in BYTES_OF_UTF8)
    if not has_every_byte and (file.unknown_token is not None or file.option("byte_fallback")):
        raise _NoKernel("it lacks a token for some bytes")
    kind = kind._replace(ignore_merges=bool(file.option("ignore_merges")), drops_missing_bytes=True)
    prefix = PrefixSpace(True, True, " ") if steps[-1]["add_prefix_space"] else NO_PREFIX
    new_encoder = partial(BpeEncoder, model, kind=kind, prefix=prefix)
    return _Family(file.steps("normalizer"), new_encoder, prefix.at_start)


def _character_bpe(file: TokenizerFile) -> _Family:
    normalizers, steps = file.steps("normalizer"), file.steps("pre_tokenizer")
    added = file.plain_added_tokens
    prefix, splits = NO_PREFIX, False
    if marks_spaces := normalizers[-1:] == [_MARKING_SPACES]:
        normalizers.pop()
    if _are_known(steps, [_ANY_METASPACE]):  # as in mmBERT
        prefix = _PREFIX_OF_SCHEME[steps[0].get("prepend_scheme")]
        splits = steps[0].get("split") is not False
    elif not marks_spaces or not (  # Gemma splits at spaces when none is left.
        not steps or _are_known(steps, [_split_by({"String": " "}, "MergedWithPrevious")])
    ):
        raise _NoKernel("no kernel is for its pre-tokenizer")
    elif normalizers[-1:] == [_PREPENDING_MARK] and not added:  # as in Llama 2
        prefix = PrefixSpace(at_start=True)
        normalizers.pop()
    if normalizers and prefix == _PREFIX_OF_SCHEME["first"]:  # That goes by the original text.
        raise _NoKernel("no kernel is for its normalizer")
    if marks_spaces and any(it.normalized and {" ", "▁"} & set(it.content) for it in added):
        raise _NoKernel("no kernel matches its added tokens")

    model = _bpe_model(file)
    has_every_byte = file.option("byte_fallback") and all(
        BYTE_TOKENS[byte] in model.ids or (byte < 0x80 and chr(byte) in model.ids)
        for byte in BYTES_OF_UTF8
    )
    if not has_every_byte or "▁" not in model.ids or file.option("ignore_merges"):
        raise _NoKernel("no kernel is for these options of BPE")
    if not set(BYTE_TOKENS).isdisjoint(chain.from_iterable(model.merges)):
        raise _NoKernel("it merges the bytes that a character falls back to")
    new_encoder = partial(CharacterBpeEncoder, model, splits_at_spaces=splits, prefix=prefix)
    return _Family(normalizers, new_encoder, prefix.at_start)


def _bpe_model(file: TokenizerFile) -> BpeModel:
    ids = dict(zip(file.tokens, range(file.model_size), strict=False))
    return BpeModel(file.name, ids, file.merges())


def _unigram(file: TokenizerFile) -> _Family:
    normalizers, steps = file.steps("normalizer"), file.steps("pre_tokenizer")
    drops_whitespace = steps[:1] == [{"type": "WhitespaceSplit"}]
    if not _are_known(steps[drops_whitespace:], [_METASPACE]):
        raise _NoKernel("no kernel is for its pre-tokenizer")
    if file.unknown_token is None:
        raise _NoKernel("it has no unknown token")
    merging = [_MERGING_SPACES]
    if not drops_whitespace and not any("▁" in it.content for it in file.plain_added_tokens):
        merging.append(_MERGING_SPACES_TO_MARK)
    if merges_spaces := bool(normalizers) and normalizers[-1] in merging:
        normalizers.pop()
    pieces = ["" if piece in file.special_tokens else piece for piece in file.tokens]
    model = UnigramModel(
        pieces[: file.model_size],
        file.scores(),
        file.option("unk_id"),
        drops_whitespace,
        merges_spaces,
    )

    def new_encoder(added_tokens: dict[str, int]) -> Encoder:
        if any(" " in token for token in added_tokens):
            raise _NoKernel("an added token has a space")
        return UnigramEncoder(model, added_tokens)

    return _Family(normalizers, new_encoder, has_prefix=True)


def _added_ids(file: TokenizerFile, added: Sequence[AddedToken], family: _Family) -> dict[str, int]:
    """The id of each added token, by its normalized text."""
    normalize = library.normalizer(file.name, family.normalizers)
    ids = {normalize(each.content): each.id for each in added}
    if (
        len(ids) < len(added)
        or not all(each.matches_anywhere for each in added)
        or any(not token or _SPANS_TWO_PRE_TOKENS.search(token) for token in ids)
        # The prefix is put in before they are looked for.
        or (family.has_prefix and any(map(_STARTS_WITH_ONE_SPACE.match, ids)))
    ):
        raise _NoKernel("no kernel matches its added tokens")
    return ids


def _goes_by_pre_tokens(file: TokenizerFile) -> bool:
    """Whether a text's ids are sure to be those of its pre-tokens, each encoded alone."""
    normalizers = {step["type"] for step in file.steps("normalizer")}
    steps = list(dropwhile(_isolates_characters, file.steps("pre_tokenizer")))
    if not steps or not normalizers <= _WITHIN_WORDS:
        return False
    first, *later = steps
    cuts_at_spaces = (
        first["type"] in _DROPPING_SPACES
        or _are_known([first], [{**_ANY_METASPACE, "split": [True, None]}])
        # Its pattern joins whitespace to a space, and the other normalizers can make whitespace.
        or (normalizers <= {"NFC"} and _are_known([first], [_GPT2]))
    )
    normalize = library.normalizer(file.name, file.steps("normalizer"))
    return (
        cuts_at_spaces
        and all(step.get("prepend_scheme") != "first" for step in later)
        and all(
            it.matches_anywhere and not any(map(str.isspace, it.content + normalize(it.content)))
            for it in file.plain_added_tokens
        )
    )


def _isolates_characters(step: Component) -> bool:
    is_punctuation = step["type"] == "Punctuation" and step.get("behavior") in ("Isolated", None)
    return is_punctuation or step["type"] == "Digits"


def _split_by(pattern: dict[str, str], behavior: str = "Isolated") -> _Known:
    return {"type": ["Split"], "pattern": [pattern], "behavior": [behavior], "invert": [False]}


def _has_known_model(file: TokenizerFile) -> bool:
    known = _MODELS[file.kind]
    return file.option_names <= {"type", "vocab", *known} and all(
        file.option(key) in values for key, values in known.items() if values
    )


def _are_known(steps: Sequence[Component], known: Sequence[_Known]) -> bool:
    return len(steps) == len(known) and all(
        step.keys() <= keys.keys() and all(step.get(key) in values for key, values in keys.items())
        for step, keys in zip(steps, known, strict=True)
    )
