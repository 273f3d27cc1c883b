"""What is special about `hf://` URLs, which huggingface_hub's file system reads.

That file system remembers every listing for good, and the Hub limits how often it may be asked.
So an input is read at the commit that its branch is at when it is found, where nothing can change.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from bert_data.errors import BertDataError, UsageError
from bert_data.io.hub_requests import (
    LOG_IN_HINT,
    cap_hub_timeouts,
    explain_hub_error,
    retry_if_rate_limited,
)

_PROTOCOL = "hf://"
_REPOSITORY = re.compile(r"hf://(?:(?:dataset|model|space|bucket)s/)?+[\w.-]+/[\w.-]+(?![^/@])")
_AT_A_COMMIT = re.compile(_REPOSITORY.pattern + "@[0-9a-f]{40}(?:/|$)")
_EXAMPLE = "hf://datasets/OWNER/NAME/data/*.parquet"


class Snapshot(NamedTuple):
    """The URL of a repository as it was typed, and that of one commit of it."""

    typed: str
    pinned: str

    def pin(self, url: str) -> str:
        return self.pinned + url.removeprefix(self.typed)

    def unpin(self, url: str) -> str:
        return self.typed + url.removeprefix(self.pinned)


def is_hub(url: str) -> bool:
    return url.startswith(_PROTOCOL)


def find_hub_url(url: str) -> str | None:
    """Return the `hf://` part of a URL, which may be chained, as `zip://*.txt::hf://...` is."""
    return next(filter(is_hub, url.split("::")), None)


def storage_options(url: str) -> dict[str, Any]:
    return {"skip_instance_cache": not _AT_A_COMMIT.match(url)}


def connect(open_url: Callable[[], tuple[Any, str]], url: str) -> tuple[Any, str]:
    """Call `open_url` for a filesystem and a path, and look up the repository, with retries.

    The filesystem caches that look-up, and does not retry it by itself.
    """

    def open_and_resolve() -> tuple[Any, str]:
        filesystem, path = open_url()
        if is_hub(url):  # An archive on the Hub was resolved when it was opened.
            filesystem.resolve_path(path)
        return filesystem, path

    cap_hub_timeouts()
    return retry_if_rate_limited(url, open_and_resolve)


def snapshot(url: str, system: Any) -> Snapshot:
    """The commit that a URL's revision names right now."""
    from huggingface_hub import HfApi

    resolved = system.resolve_path(url)
    if not hasattr(resolved, "revision"):  # A bucket has no commits.
        return Snapshot("", "")
    typed = url.rstrip("/").removesuffix(resolved.path_in_repo).rstrip("/")
    request = partial(
        HfApi().repo_info,
        resolved.repo_id,
        repo_type=resolved.repo_type,
        revision=resolved.revision,
    )
    repository = retry_if_rate_limited(url, request)
    return Snapshot(typed, f"{typed.partition('@')[0]}@{repository.sha}")


def refusal(url: str, error: BaseException) -> BertDataError | None:
    """The error to raise if the Hub turned a URL down. None for any other failure."""
    from huggingface_hub import errors

    if explained := explain_hub_error(error):
        return explained.within(url)
    cause = error.__cause__ if isinstance(error, FileNotFoundError) else error
    if isinstance(cause, errors.RepositoryNotFoundError):
        return BertDataError(
            f"{url}: there is no such repository, or it is private",
            f"check its name, as in {_EXAMPLE}, or {LOG_IN_HINT}",
        )
    if isinstance(cause, errors.RevisionNotFoundError):
        return BertDataError(
            f"{url}: the repository has no such revision", "check the branch, tag or commit after @"
        )
    if not _REPOSITORY.match(url):
        return UsageError(f"{url}: names no repository", f"write it as {_EXAMPLE}")
    return None
