"""The files that an input holds and that are not read, each with its reason."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from bert_data.display import counted
from bert_data.engine.manifest import SkippedFiles

_EXAMPLES = 3

_log = logging.getLogger(__name__)


class SkipReason(StrEnum):
    """The values are the keys of `skipped_files` in a manifest."""

    OTHER_SPLIT = "other-split"
    REPEATED = "repeated"
    PREPARED = "prepared"
    BESIDE_STORE = "beside-store"
    BESIDE_CLEANED = "beside-cleaned"
    LINK = "link"
    DOCUMENTATION = "documentation"
    TOKENIZER = "tokenizer"
    OPTION = "option"
    METADATA = "metadata"
    OUTPUT = "output"
    HIDDEN = "hidden"


class _Wording(NamedTuple):
    cause: str
    fix: str = "name a file to read it"
    level: int = logging.DEBUG  # of the note, where a summary gives the count anyway


_WORDING: dict[str, _Wording] = {
    SkipReason.OTHER_SPLIT: _Wording(
        "of a split other than train",
        "to read them, give their names or a quoted glob, once any archive is unpacked",
        logging.WARNING,
    ),
    SkipReason.REPEATED: _Wording(
        "reached a second time",
        "to use text twice, set repeat in a [[source]] table",
        logging.WARNING,
    ),
    SkipReason.PREPARED: _Wording("prepared from other input", level=logging.WARNING),
    SkipReason.BESIDE_STORE: _Wording("in a token store's folder", level=logging.WARNING),
    SkipReason.BESIDE_CLEANED: _Wording("in a folder of cleaned text", level=logging.WARNING),
    SkipReason.LINK: _Wording(
        "a link or a device in an archive", "unpack it to follow the links", logging.WARNING
    ),
    SkipReason.DOCUMENTATION: _Wording("a README or a licence", level=logging.INFO),
    SkipReason.TOKENIZER: _Wording("part of a tokenizer", level=logging.INFO),
    SkipReason.OPTION: _Wording("given to --vocab or --mask-weights", level=logging.INFO),
    SkipReason.METADATA: _Wording("metadata of datasets or Spark"),
    SkipReason.OUTPUT: _Wording("written by bert-data"),
    SkipReason.HIDDEN: _Wording("hidden"),
}


class SkippedFile(NamedTuple):
    path: str
    reason: SkipReason


def count_skipped(skipped: Iterable[SkippedFile]) -> dict[str, SkippedFiles]:
    paths = defaultdict(list)
    for file in skipped:
        paths[file.reason].append(file.path)
    return {
        reason.value: SkippedFiles(len(paths[reason]), paths[reason][:_EXAMPLES])
        for reason in SkipReason
        if reason in paths
    }


def describe_skipped(counts: Mapping[str, SkippedFiles]) -> Iterator[str]:
    """A line for each reason, such as `2 files, hidden: data/.a, data/.b`."""
    for reason, skipped in counts.items():
        cause = _WORDING[reason].cause if reason in _WORDING else reason  # of a later release
        examples = ", ".join(skipped.first) + (", ..." if skipped.count > _EXAMPLES else "")
        yield f"{counted(skipped.count, 'file')}, {cause}: {examples}"


def report_skipped(skipped: Iterable[SkippedFile], has_summary: bool = True) -> None:
    """Log the reasons that may come as a surprise or, if no summary will follow, all."""
    counts = count_skipped(skipped)
    for reason, line in zip(counts, describe_skipped(counts), strict=True):
        _, fix, level = _WORDING[reason]
        _log.log(level if has_summary else max(level, logging.INFO), f"Skipped {line}; {fix}")
