"""Downloading a tokenizer's files from the Hugging Face Hub, all from one commit."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bert_data.errors import BertDataError
from bert_data.io.hub_requests import cap_hub_timeouts, explain_hub_error, get_http_status
from bert_data.tokenizers.files.manifest import HubSource

HOW_TO_SAVE = "load it with transformers' AutoTokenizer, and give the folder of `save_pretrained`"

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".txt", ".json", ".model", ".vocab")
_OFFLINE = "offline mode is on"

_log = logging.getLogger(__name__)


def may_be_a_model(vocab: str) -> bool:
    """Whether something has the form of a model's name, rather than of a path alone."""
    return _NAME.fullmatch(vocab) is not None and not vocab.endswith(_FILE_SUFFIXES)


def download(
    model: str, choices: Sequence[Sequence[str]], extras: Sequence[str]
) -> tuple[str, HubSource]:
    """Fetch the first choice of files that a model has, and any extras, all from one commit.

    That is the commit whose tokenizer is in the cache, or else the latest. Returns the path of the
    choice's first file, beside which the others lie.
    """
    cap_hub_timeouts()
    token_files = [names[0] for names in choices]
    if cached := _cached_file(model, token_files):
        with suppress(_CommitIsGone):
            return _Commit(model, cached, is_served=False).fetch_all(choices, extras)
    latest = _Commit(model, _latest_file(model, token_files), is_served=True)
    return latest.fetch_all(choices, extras)


class _CommitIsGone(Exception):
    """Files are needed from a commit that the Hub no longer has."""


class _Commit:
    """One commit of a model, given by a cached file's path. Cached answers need no network."""

    def __init__(self, model: str, path: str, is_served: bool) -> None:
        self._model = model
        self._commit = Path(path).parent.name
        self._cached_name = Path(path).name
        self._is_served = is_served  # whether we know that the Hub still has the commit
        self._skipped: list[str] = []  # the files that offline mode kept us from asking for

    def fetch_all(
        self, choices: Sequence[Sequence[str]], extras: Sequence[str]
    ) -> tuple[str, HubSource]:
        for names in choices:
            paths = [self._fetch(name) for name in names]
            if paths[0] and all(paths):
                break
        else:
            raise _no_tokenizer_error(self._model, _OFFLINE if self._skipped else None)
        for name in extras:
            self._fetch(name)
        if self._skipped:
            _log.warning(
                f"{self._model}: {_OFFLINE}, so it is taken to have no "
                f"{' or '.join(self._skipped)}; run it once with a connection"
            )
        return paths[0], HubSource(self._model, self._commit)

    def _fetch(self, name: str) -> str | None:
        """A file's path, or None if the commit has no such file."""
        from huggingface_hub import is_offline_mode, try_to_load_from_cache
        from huggingface_hub.constants import HF_ASSETS_CACHE

        if cached := try_to_load_from_cache(self._model, name, revision=self._commit):
            return cached if isinstance(cached, str) else None
        # The cache notes which files the Hub lacks, but not which a mirror lacks.
        notes = Path(HF_ASSETS_CACHE, "bert-data", self._model.replace("/", "--"), self._commit)
        absence_note = notes / f"{name}.absent"
        if absence_note.exists():
            return None
        if is_offline_mode():
            self._skipped.append(name)
            return None
        try:
            # Of a commit that is gone, every file would seem to be absent.
            self._is_served = self._is_served or self._ask_if_served()
            path = _download(self._model, name, self._commit) if self._is_served else None
        except Exception as error:  # Its HTTP client's errors pass through, and share no class.
            failure = explain_hub_error(error) or BertDataError(
                f"the Hugging Face Hub did not answer ({_cause_of(error)})",
                "try again with a connection",
            )
            raise type(failure)(
                f"{self._model}: {failure.cause}, and its {name} may change its ids",
                f"{failure.fix}; or set HF_HUB_OFFLINE=1 to use only the files in the cache",
            ) from error
        if not self._is_served:
            raise _CommitIsGone
        if path is None:
            with suppress(OSError):
                notes.mkdir(parents=True, exist_ok=True)
                absence_note.touch()
        return path

    def _ask_if_served(self) -> bool:
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
        from huggingface_hub.errors import HfHubHTTPError

        url = hf_hub_url(self._model, self._cached_name, revision=self._commit)
        try:
            timeout = constants.HF_HUB_ETAG_TIMEOUT  # Its default argument is not capped.
            metadata = get_hf_file_metadata(url, timeout=timeout, retry_on_errors=True)
        except HfHubHTTPError as error:
            if get_http_status(error) != 404:
                raise
            return False
        return metadata.commit_hash == self._commit


def _cached_file(model: str, names: Sequence[str]) -> str | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    found = (try_to_load_from_cache(model, name) for name in names)
    try:
        return next((path for path in found if isinstance(path, str)), None)
    except HFValidationError as error:  # The Hub allows no such name.
        raise _no_tokenizer_error(model, _cause_of(error)) from error


def _latest_file(model: str, names: Sequence[str]) -> str:
    try:
        path = next(filter(None, (_download(model, name, "main") for name in names)), None)
    except Exception as error:
        if failure := explain_hub_error(error):  # The name may still be a mistyped path.
            message = f"{model}: is not a local path, and {failure.cause}"
            raise type(failure)(message, failure.fix) from error
        raise _no_tokenizer_error(model, _cause_of(error)) from error
    if path is None:
        raise _no_tokenizer_error(model, None)
    return path


def _download(model: str, name: str, revision: str) -> str | None:
    """A file's path in the cache, or None if the model has no such file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    try:
        return os.fspath(hf_hub_download(model, name, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        if get_http_status(error) != 404:  # as a mirror says it
            raise
        return None


def _cause_of(fault: Exception) -> str:
    from huggingface_hub import is_offline_mode

    if status := get_http_status(fault):
        return f"HTTP {status}"
    if is_offline_mode():
        return _OFFLINE
    return str(fault.__cause__ or fault).partition("\n")[0]


def _no_tokenizer_error(model: str, cause: str | None) -> BertDataError:
    if cause:
        return BertDataError(
            f"{model}: no such file or folder, and no model to be had from the Hugging Face Hub "
            f"({cause})",
            "check the spelling and the connection, and for a private model run `hf auth login`",
        )
    return BertDataError(
        f"{model}: no such file or folder, and no model with a tokenizer.json on the Hugging Face "
        "Hub",
        f"check the spelling, or {HOW_TO_SAVE}",
    )
