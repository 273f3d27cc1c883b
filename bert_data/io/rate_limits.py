"""When to retry a request that a server answered with HTTP 429."""

import logging
import re
from collections.abc import Mapping
from http import HTTPStatus

_MAX_RETRIES = 5
_MAX_DELAY_SECONDS = 600
# As in `RateLimit: "api";r=0;t=55`: no request remains, and the quota resets in 55 seconds.
_QUOTA_RESET = re.compile(r"\br=0\s*;\s*t=(\d+)")

_log = logging.getLogger(__name__)


def plan_retry(url: str, status: int, headers: Mapping[str, str], retry_count: int) -> int | None:
    """Log and return the seconds to wait before the next retry, or None if there is to be none."""
    if status != HTTPStatus.TOO_MANY_REQUESTS or retry_count == _MAX_RETRIES:
        return None
    delay = 1 << retry_count
    if reset := _QUOTA_RESET.search(headers.get("RateLimit", "")):
        delay = int(reset[1]) + 1  # The header's value is rounded down.
    elif headers.get("Retry-After", "").isdecimal():
        delay = int(headers["Retry-After"])
    if delay > _MAX_DELAY_SECONDS:
        return None
    _log.info(f"{url}: rate limited (HTTP 429); retrying in {delay} s.")
    return delay
