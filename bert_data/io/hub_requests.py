"""Requests to the Hugging Face Hub, for a model or an `hf://` URL: timeouts, retries and errors."""

import time
from collections.abc import Callable
from http import HTTPStatus

from bert_data.errors import BertDataError, RunFailure
from bert_data.io.rate_limits import plan_retry

LOG_IN_HINT = "log in with `hf auth login` or set HF_TOKEN"

_MAX_TIMEOUT_SECONDS = 24 * 60 * 60


def cap_hub_timeouts() -> None:
    """Lower huggingface_hub's timeouts to a day. Over 24 days, they overflow `select`'s argument.

    Some mirrors set them that high, and `hf_hub_download` prefers them to its own parameter.
    """
    from huggingface_hub import constants

    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        setattr(constants, name, min(getattr(constants, name), _MAX_TIMEOUT_SECONDS))


def retry_if_rate_limited[Result](url: str, request: Callable[[], Result]) -> Result:
    """Call `request`, again after HTTP 429. The library retries only downloads and listings."""
    from huggingface_hub.errors import HfHubHTTPError

    retry_count = 0
    while True:
        try:
            return request()
        except HfHubHTTPError as error:
            delay = plan_retry(url, error.response.status_code, error.response.headers, retry_count)
            if delay is None:
                raise
        time.sleep(delay)
        retry_count += 1


def get_http_status(error: BaseException | None) -> int | None:
    """Return the status of the response that caused `error`, which the library may have wrapped."""
    while error and not hasattr(error, "response"):
        error = error.__cause__
    return getattr(getattr(error, "response", None), "status_code", None)


def explain_hub_error(error: BaseException) -> BertDataError | None:
    """Explain a failure that a wrong repository name does not cause. The caller adds the name."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    status = get_http_status(error) or 0
    causes = error, error.__cause__
    if any(isinstance(cause, GatedRepoError) for cause in causes):
        return BertDataError(
            "the repository is gated", f"accept its terms on its page, and {LOG_IN_HINT}"
        )
    if any(isinstance(cause, RepositoryNotFoundError) for cause in causes):
        return None
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return BertDataError(
            f"the Hugging Face Hub denied access (HTTP {status})",
            f"{LOG_IN_HINT}, with a valid token that may read this repository",
        )
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return RunFailure(
            "the Hugging Face Hub's rate limit is exceeded (HTTP 429)",
            f"run the same command again later; for a higher limit, {LOG_IN_HINT}",
        )
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return RunFailure(
            f"the Hugging Face Hub failed (HTTP {status})",
            "run the same command again later",
        )
    return None
