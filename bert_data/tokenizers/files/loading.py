"""Opening a tokenizer of any family, from a file, a folder or the Hub."""

import logging
import os
import re
from collections.abc import Collection

from bert_data.errors import BertDataError, UsageError
from bert_data.io import files
from bert_data.io.files import StrPath
from bert_data.io.names import (
    BPE_VOCAB_FILE,
    CONFIG_FILE,
    CONFIG_FILES,
    MERGES_FILE,
    MODEL_FILE,
    TOKEN_FILES,
    TOKENIZER_FILE,
    VOCAB_FILE,
)
from bert_data.tokenizers.bpe.vocab_json import (
    VocabJsonTokenizer,
    read_vocab_json,
    vocab_json_tokenizer,
)
from bert_data.tokenizers.files import hub
from bert_data.tokenizers.files.added_tokens import listed_tokens, numbered
from bert_data.tokenizers.files.config import Configs, read_configs
from bert_data.tokenizers.files.manifest import StoredTokenizer, find_stored
from bert_data.tokenizers.files.rebuilding import Rebuilder, check_class, tokenizer_from_file
from bert_data.tokenizers.files.tokenizer_file import TokenizerFile, read_tokenizer_file
from bert_data.tokenizers.tokenizer import Tokenizer, find_file
from bert_data.tokenizers.wordpiece.tokenizer import (
    BertTokenizer,
    load_vocabulary,
    with_added_tokens,
)

_HUB_CHOICES = ([TOKENIZER_FILE], [VOCAB_FILE], [BPE_VOCAB_FILE, MERGES_FILE])
_LOOKS_LIKE_TOKENIZER_FILE = re.compile(rb'"model"\s*:\s*\{\s*"')

_log = logging.getLogger(__name__)


def open_tokenizer(vocab: StrPath, style: str | None = None) -> Tokenizer:
    """The tokenizer at a path or, if there is no such path, of the Hub model of that name."""
    vocab = os.fspath(vocab)
    if not files.exists(vocab) and hub.may_be_a_model(vocab):
        return _open_hub_model(vocab, style)
    is_folder = files.is_folder(vocab)
    folder = vocab if is_folder else os.path.dirname(vocab)
    stored = find_stored(folder)
    ours = vocabulary_in(folder, stored.names) if is_folder and stored else None
    path = ours or _find_token_file(vocab)
    name = os.path.basename(path)
    if stored and name in stored.names:
        return _open_stored(path, stored, style)
    if name not in TOKEN_FILES:  # AutoTokenizer would not read it.
        return _open_alone(path, read_configs(folder), style)
    return _open_model(path, path, read_configs(folder), style, is_named=not is_folder)


def open_wordpiece(vocab: StrPath) -> BertTokenizer:
    """Like `open_tokenizer`, but refuses any tokenizer other than BERT's WordPiece."""
    tokenizer = open_tokenizer(vocab)
    if not isinstance(tokenizer, BertTokenizer):
        raise BertDataError(
            f"{tokenizer.name}: this is {tokenizer.family}, and only BERT's WordPiece will do here",
            "give a vocab.txt, or a model like BERT",
        )
    return tokenizer


def vocabulary_in(folder: str, ours: Collection[str] | None = None) -> str | None:
    """The path of the file that lists a folder's tokens, among the names in `ours` if given."""
    names = (name for name in TOKEN_FILES if ours is None or name in ours)
    return next(filter(files.exists, (os.path.join(folder, name) for name in names)), None)


def _find_token_file(path: str) -> str:
    if path.endswith(MERGES_FILE):
        return find_file(os.path.dirname(path) or ".", BPE_VOCAB_FILE)
    if not files.exists(path):
        raise BertDataError(
            f"{path}: no such file or folder, and not the name of a model on the Hugging Face Hub",
            "check the spelling",
        )
    if found := vocabulary_in(path) if files.is_folder(path) else path:
        return found
    check_class(path, read_configs(path))
    raise BertDataError(
        f"{path}: holds no {VOCAB_FILE}, {BPE_VOCAB_FILE} or {TOKENIZER_FILE}",
        f"check the path, or {hub.HOW_TO_SAVE}",
    )


def _open_hub_model(model: str, style: str | None) -> Tokenizer:
    path, source = hub.download(model, _HUB_CHOICES, CONFIG_FILES)
    tokenizer = _open_model(path, model, read_configs(os.path.dirname(path)), style)
    tokenizer.name = model
    tokenizer.hub_source = source
    return tokenizer


def _open_model(
    path: str, name: str, configs: Configs, style: str | None, is_named: bool = False
) -> Tokenizer:
    """Read a file of tokens together with the files beside it, as AutoTokenizer does.

    A tokenizer.json takes the place of a list with other tokens, unless the user named that list.
    """
    folder, file_name = os.path.split(path)
    _check_style(style, name, is_bpe=file_name == BPE_VOCAB_FILE)
    if style:
        return _open_alone(path, configs, style)
    json_path, bpe_list = (os.path.join(folder, each) for each in (TOKENIZER_FILE, BPE_VOCAB_FILE))
    has_json = files.exists(json_path)
    rebuilder = Rebuilder(name, configs)
    if file_name == TOKENIZER_FILE:
        return rebuilder.from_tokenizer_file(read_tokenizer_file(path, name))
    if rebuilder.wants_bpe and not is_named and files.exists(bpe_list):
        path = bpe_list

    json_wins = has_json and not is_named
    try:
        listed = _open_list(path, Configs(), None)
    except BertDataError:
        if not json_wins:
            raise
        return rebuilder.from_tokenizer_file(_read_instead_of(path, json_path))
    if isinstance(listed, VocabJsonTokenizer) and rebuilder.is_clip(listed):
        return vocab_json_tokenizer(listed.file, None, configs)
    file = _file_that_agrees(listed, json_path) if has_json else None
    if json_wins and not file:
        return rebuilder.from_tokenizer_file(_read_instead_of(path, json_path))
    if has_json and not file:
        _warn_of_tokenizer_file(path)
    if isinstance(listed, VocabJsonTokenizer):
        return rebuilder.from_vocab_json(listed, file)
    return rebuilder.from_tokenizer_file(file) if file else rebuilder.from_vocab_txt(listed)


def _read_instead_of(list_path: str, path: str) -> TokenizerFile:
    """Read a tokenizer.json, and warn that the token list beside it is ignored."""
    file = read_tokenizer_file(path, path)
    _log.warning(
        f"{list_path}: is not read, as it disagrees with the {TOKENIZER_FILE} beside it, which "
        "Hugging Face prefers too; name this file to use it, or else delete it"
    )
    return file


def _open_stored(path: str, stored: StoredTokenizer, style: str | None) -> Tokenizer:
    """Read a tokenizer as we wrote it, whatever has been put beside it since."""
    folder, name = os.path.split(path)
    tokenizer = _open_alone(path, read_configs(folder, (CONFIG_FILE, MODEL_FILE)), style)
    json_path = os.path.join(folder, TOKENIZER_FILE)
    if (
        name != TOKENIZER_FILE
        and files.exists(json_path)
        and not _file_that_agrees(tokenizer, json_path)
    ):
        _warn_of_tokenizer_file(path)
    if name == VOCAB_FILE:
        pieces, configs = tokenizer.tokens, tokenizer.configs
        added = listed_tokens(configs)
        # One that an edit has taken out of the file is not added again.
        added = [it for it in added if it.id >= len(pieces) or it.content in tokenizer.ids]
        tokenizer = with_added_tokens(pieces, path, configs, numbered(added, pieces))
    tokenizer.hub_source = stored.hub_source
    return tokenizer


def _open_alone(path: str, configs: Configs, style: str | None) -> Tokenizer:
    """Read a file as it is. The configs give only special tokens, and WordPiece's settings."""
    if os.path.basename(path) in CONFIG_FILES:
        raise UsageError(f"{path}: is a config, and lists no tokens", "give its folder instead")
    is_json = path.lower().endswith(".json")
    is_tokenizer_file = is_json and _is_tokenizer_file(path)
    _check_style(style, path, is_bpe=is_json and not is_tokenizer_file)
    if is_tokenizer_file:
        return tokenizer_from_file(read_tokenizer_file(path, path), configs)
    return _open_list(path, configs, style)


def _open_list(
    path: str, configs: Configs, style: str | None
) -> VocabJsonTokenizer | BertTokenizer:
    if path.lower().endswith(".json"):
        return vocab_json_tokenizer(read_vocab_json(path), style, configs)
    return load_vocabulary(path, configs)


def _check_style(style: str | None, name: str, is_bpe: bool) -> None:
    if style and not is_bpe:
        raise UsageError(f"--style is for a {BPE_VOCAB_FILE}, and {name} is none", "leave it out")


def _is_tokenizer_file(path: str) -> bool:
    """Whether a JSON file of any name is a whole tokenizer, rather than a list of tokens."""
    if os.path.basename(path) == TOKENIZER_FILE:
        return True
    return _LOOKS_LIKE_TOKENIZER_FILE.search(files.read_small(path)) is not None


def _file_that_agrees(tokenizer: Tokenizer, path: str) -> TokenizerFile | None:
    """The tokenizer.json at a path, if it can be read and has the vocabulary's tokens."""
    try:
        file = read_tokenizer_file(path, path)
        return file if tokenizer.agrees_with(file) else None
    except BertDataError:
        return None


def _warn_of_tokenizer_file(path: str) -> None:
    _log.warning(
        f"{path}: is read, but Hugging Face reads the {TOKENIZER_FILE} beside it, which disagrees; "
        "name that file to use it, or else delete it"
    )
