"""The tokens that a model's files add to its vocabulary, with the ids that AutoTokenizer gives."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from bert_data.errors import BertDataError
from bert_data.io.files import Count
from bert_data.io.names import ADDED_TOKENS_FILE
from bert_data.tokenizers.files.config import ADDED_TOKENS_KEY, EXTRA_TOKENS_KEYS, ROLES, Configs
from bert_data.tokenizers.files.tokenizer_file import AddedToken

_ROLE_KEYS = [f"{role}_token" for role in ROLES]
_FLAGS = ("single_word", "lstrip", "rstrip")

_log = logging.getLogger(__name__)


def listed_tokens(configs: Configs, in_file: Sequence[AddedToken] = ()) -> list[AddedToken]:
    """The added tokens that the files list, in the order of the ids that they state.

    The config's list replaces the others. Else those of a tokenizer.json, `in_file`, join those of
    added_tokens.json.
    """
    if ADDED_TOKENS_KEY in configs.tokenizer:
        where = f"{configs.path}: its {ADDED_TOKENS_KEY}"
        entries = _convert(configs.tokenizer[ADDED_TOKENS_KEY], dict[Count, dict[str, Any]], where)
        by_id = {id_: _added_token(entry, where) for id_, entry in entries.items()}
    else:
        path = os.path.join(os.path.dirname(configs.path), ADDED_TOKENS_FILE)
        ids = _convert(configs.added_token_ids, dict[str, Count], f"{path}: its content")
        special = {token.content for token in _special_tokens(configs, {}, ())}
        by_id = {
            id_: _added_token({"content": content, "special": content in special}, path)
            for content, id_ in ids.items()
        }
        by_id |= {token.id: token for token in in_file}
    return [replace(by_id[id_], id=id_) for id_ in sorted(by_id)]


def all_added_tokens(
    configs: Configs,
    pieces: Sequence[str],
    listed: Sequence[AddedToken],
    default_roles: Mapping[str, str],
    default_extra: Sequence[str],
) -> list[AddedToken]:
    """The listed tokens, and the special ones that the config or else the class names."""
    contents = {token.content for token in listed}
    special = list(_special_tokens(configs, default_roles, default_extra))
    roles = {token.content for token in _role_tokens(configs, default_roles)}
    added = numbered(
        [
            *(replace(it, special=True) if it.content in roles else it for it in listed),
            *(token for token in special if token.content not in contents),
        ],
        pieces,
    )
    # Leave out a class's default token that the vocabulary lacks, unless that would shift ids.
    stated = contents | {token.content for token in _special_tokens(configs, {}, ())}
    while added and added[-1].id >= len(pieces) and added[-1].content not in stated:
        added.pop()
    new_ids = {token.content: token.id for token in added if token.id >= len(pieces)}
    for role, token in configs.named_special_tokens().items():
        if token in new_ids and token not in contents:
            _log.warning(
                f"{configs.path}: its {role}_token, {token}, is not in the vocabulary, so it gets "
                f"the new id {new_ids[token]}, as in transformers; check that they are of one model"
            )
    return added


def numbered(tokens: Iterable[AddedToken], pieces: Sequence[str]) -> list[AddedToken]:
    """Give each token the id of the equal piece, or else the next free id, and sort by id."""
    latest = {token.content: token for token in tokens if token.content}
    ids = {content: it.id for content, it in latest.items() if content in pieces[it.id : it.id + 1]}
    if len(ids) < len(latest):  # Else all have their ids already, which saves this search.
        ids = {piece: id_ for id_, piece in enumerate(pieces) if piece in latest}
    new = [content for content in latest if content not in ids]
    ids |= {content: id_ for id_, content in enumerate(new, len(pieces))}
    return [
        replace(latest[content], id=ids[content]) for content in sorted(ids, key=ids.__getitem__)
    ]


def config_entry(token: AddedToken) -> dict[str, Any]:
    """An added token as `added_tokens_decoder` lists it."""
    flags = {flag: True for flag in _FLAGS if getattr(token, flag)}
    return {
        "content": token.content,
        "normalized": token.normalized,
        "special": token.special,
        **flags,
    }


def _role_tokens(configs: Configs, defaults: Mapping[str, str]) -> Iterator[AddedToken]:
    for role, key in zip(ROLES, _ROLE_KEYS, strict=True):
        if value := configs.tokenizer.get(key, defaults.get(role)):
            yield _special_token(value, f"{configs.path}: its {key}")


def _special_tokens(
    configs: Configs, default_roles: Mapping[str, str], default_extra: Sequence[str]
) -> Iterator[AddedToken]:
    yield from _role_tokens(configs, default_roles)
    config = configs.tokenizer
    for key, value in config.items():
        if key.endswith("_token") and key not in _ROLE_KEYS and isinstance(value, str):
            yield _special_token(value, f"{configs.path}: its {key}")
    where = f"{configs.path}: its list of special tokens"
    extra = next(filter(None, map(config.get, EXTRA_TOKENS_KEYS)), default_extra)
    for value in extra.values() if isinstance(extra, dict) else _convert(extra, list, where):
        yield _special_token(value, where)


def _special_token(value: object, where: str) -> AddedToken:
    entry = value if isinstance(value, dict) else {"content": value}
    return _added_token(entry | {"special": True}, where)


def _added_token(entry: dict[str, Any], where: str) -> AddedToken:
    """A token as a config has it, which is without its id."""
    defaults = {"normalized": not entry.get("special")}
    return _convert(defaults | entry | {"id": 0}, AddedToken, where)


def _convert(value: object, kind: Any, where: str) -> Any:
    try:
        # Encoding also refuses half of a surrogate pair.
        return msgspec.json.decode(msgspec.json.encode(value), type=kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BertDataError(
            f"{where} is not as `save_pretrained` writes it ({error})", "repair the file"
        ) from error
