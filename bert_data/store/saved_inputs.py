"""Saved token stores as inputs: finding them, and checking that they fit and are intact."""

import glob
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bert_data.config.options import Settings, flag, restore_options
from bert_data.config.settings import CorpusSettings, TokenizerSettings
from bert_data.engine.job import Job
from bert_data.engine.manifest import show
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError, UsageError, changed_while_read, reading
from bert_data.io import files
from bert_data.io.files import HashedFile, StrPath
from bert_data.io.names import MEGATRON_PREFIX
from bert_data.store.inheritance import Parent
from bert_data.store.saved import SavedStore, find_store
from bert_data.store.text_hashes import hash_ids
from bert_data.store.token_store import TokenStore
from bert_data.store.view import StoreView
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.tokenizer import Tokenizer

_SELECTING_OPTIONS = ("where", "strip_html", "keep_language", "max_documents")

_log = logging.getLogger(__name__)


def find_stores(path: str) -> list[SavedStore]:
    """The stores that an input names: a folder, Megatron's prefix in one, or a glob of folders."""
    folder, name = os.path.split(path)
    paths = [folder or "."] if name == MEGATRON_PREFIX else [path]
    if glob.has_magic(path) and not files.is_url(path) and not os.path.exists(path):
        paths = sorted(glob.glob(path))
    stores = [store for store in map(find_store, paths) if store]
    if 0 < len(stores) < len(paths):
        _log.warning(f"{path}: matches text too, so the store {stores[0]} is passed over; name it")
    return stores if len(stores) == len(paths) else []


def common_tokenizer(
    stores: Sequence[SavedStore], vocab: StrPath | None, options: Mapping[str, Any]
) -> Tokenizer:
    """The stores' vocabulary, which must be the same for all, and the one that is asked for."""
    first = stores[0]
    tokenizer = first.tokenizer()
    for store in stores[1:]:
        if difference := _difference(tokenizer, store.tokenizer()):
            raise BertDataError(
                f"{store}: its ids do not mix with those of {first}, as {difference}",
                "encode both texts with one vocabulary, and the same tokenizer options",
            )
    asked = TokenizerSettings.pick(options)
    refuse_other_options(stores, asked, asked.changed())
    if vocab is None:
        return tokenizer
    named = open_tokenizer(vocab).for_pretraining()
    if named.record != tokenizer.record:
        raise UsageError(
            f"{first}: was made with another vocabulary than --vocab {os.fspath(vocab)}",
            "leave that option out, or encode the text again with it",
        )
    if difference := _difference(tokenizer, named.with_options(asked)):
        _log.warning(f"{first}: its own settings hold, although {difference} in {named.name}")
    return tokenizer


def refuse_other_options(
    stores: Sequence[SavedStore], asked: Settings, names: Iterable[str]
) -> None:
    """Refuse the options of these names, unless they say how the stores were made.

    `redact` is left to `check_redaction`, since a store's settings lack that of its input stores.
    """
    for store, name in product(stores, [name for name in names if name != "redact"]):
        value, made_with = getattr(asked, name), store.spec.options()[name]
        if not (set(value) <= set(made_with) if name == "protect" else value == made_with):
            raise UsageError(
                f"{store}: is tokenized already, so {flag(name)} cannot apply (it was "
                f"{show(made_with)})",
                "leave it out, or give it to `encode`",
            )


def check_redaction(stores: Sequence[Parent], requested: CorpusSettings) -> None:
    """Raise if `requested.redact` has a kind that part of a store was not redacted of."""
    for store, kind in product(stores, requested.redact):
        if not all(kind in options.redact for options in store.text_options):
            raise UsageError(
                f"{store}: is tokenized already, and was made without {requested.spell('redact')} "
                f"{kind}, so that would stay in it",
                "encode its text again with that option, or give the option only to the other "
                "text, in a [[source]] table",
            )


def check_selection(stores: Sequence[SavedStore], asked: CorpusSettings) -> None:
    """Warn of the options that select text, which cannot apply to the stores beside it."""
    for store in stores:
        made_with = [restore_options(it.settings, (CorpusSettings,)) for it in store.spec.sources]
        for name in filter(asked.is_set, _SELECTING_OPTIONS):
            if any(options[name] != getattr(asked, name) for options in made_with):
                _log.warning(
                    f"{store}: is tokenized already, so {asked.spell(name)} applies only to the "
                    "other text; encode its text again if it should apply there too"
                )


def open_checked(job: Job, saved: SavedStore, tokenizer: Tokenizer) -> TokenStore:
    """Open a store, once every byte of its arrays has been checked."""
    store = None if files.is_url(saved.folder) else saved.local_store()
    records = saved.array_records.values()
    for fault in filter(None, map_in_threads(saved.fault_in, records, job.workers)):
        raise saved.damaged(fault)
    store = store or _download(job, saved)
    if broken_rule := job.compute(
        "Checking", partial(saved.fault_in_arrays, store, len(tokenizer))
    ):
        raise saved.damaged(broken_rule)
    if "text_hashes" not in store.files:
        [hashes] = job.run("Hashing documents", _hash_by_ids, [store])
        store = store.with_array("text_hashes", hashes)
    return store


def _hash_by_ids(store: TokenStore, path: Path) -> HashedFile:
    """Give a store of format 2 its hashes. With these it keeps the split that it gave."""
    text = store.open()
    with files.create(path) as file:
        for part in StoreView.of_store(store).parts:
            file.write(hash_ids(text.ids, text.token_bounds(part.documents)).view(np.uint8))
    return file.hashed


def _difference(one: Tokenizer, other: Tokenizer) -> str | None:
    if one.record != other.record:
        return "their vocabularies differ"
    ours, theirs = asdict(one.settings), asdict(other.settings)
    return next((f"{flag(name)} differs" for name in ours if ours[name] != theirs[name]), None)


def _download(job: Job, saved: SavedStore) -> TokenStore:
    """Copy a store at a URL to the scratch folder, where it can be memory-mapped."""
    records = saved.array_records
    wanted = [(files.join(saved.folder, file.name), file.xxh3) for file in records.values()]
    copies = job.run("Downloading", _copy, wanted)
    return TokenStore(dict(zip(records, copies, strict=True)), saved.results.id_type)


def _copy(wanted: tuple[str, str], prefix: Path) -> HashedFile:
    url, xxh3 = wanted
    with files.create(prefix.with_suffix(Path(url).suffix)) as file:
        with reading(url):
            for block in files.read_blocks(url):
                file.write(block)
        if file.record.xxh3 != xxh3:
            raise changed_while_read(url)
    return file.hashed
