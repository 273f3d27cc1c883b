"""The exclusions of a run: that of its `--exclude`, and those that its new text inherits."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from bert_data.config.settings import CleaningSettings, CorpusSettings, RunSettings, is_table
from bert_data.engine.manifest import InputRecord
from bert_data.errors import BertDataError, UsageError
from bert_data.filters.excluded_items import ExcludedItems, find_excluded_files
from bert_data.io import files
from bert_data.readers.provenance import Exclusion
from bert_data.readers.text_files import TextFiles
from bert_data.store.corpus import Corpus
from bert_data.store.inheritance import (
    NO_INHERIT_HINT,
    Parent,
    list_base_directories,
    resolve_path,
)

_log = logging.getLogger(__name__)


class Exclusions(NamedTuple):
    applied: list[ExcludedItems]
    recorded: list[Exclusion]  # for the output's provenance: also those that no new text needs


def find_exclusions(corpus: Corpus, options: Mapping[str, Any], output: str) -> Exclusions:
    """Find and fingerprint the excluded files. Raises if an inherited one is not as it was."""
    settings, run = CleaningSettings.pick(options), RunSettings.pick(options)
    applied = []
    requested: Sequence[InputRecord] = ()
    if settings.exclude:
        default_key = CorpusSettings.pick(options).text_key
        text = find_excluded_files(settings.exclude, settings.exclude_key, default_key, output, run)
        applied.append(ExcludedItems(text, settings.exclude_words, corpus.redactions))
        requested = text.records()

    recorded = [items.exclusion for items in applied]
    is_disabled = not corpus.inherits or ("exclude" in options and not settings.exclude)
    for parent, exclusion in () if is_disabled else _list_inherited(corpus, requested):
        if any(previous.covers(exclusion) for previous in recorded):
            continue
        if corpus.lacks_exclusion(exclusion):
            text = _find_inherited_files(parent, exclusion, output, run)
            _log.info(f"The new text inherits --exclude {text} from {parent}.")
            items = ExcludedItems(text, exclusion.ngram_words, corpus.redactions)
            applied.append(items)
            exclusion = items.exclusion
        recorded.append(exclusion)
    return Exclusions(applied, recorded)


def _list_inherited(
    corpus: Corpus, requested: Sequence[InputRecord]
) -> Iterator[tuple[Parent, Exclusion]]:
    """The parents' exclusions, less the files that `--exclude` names by content or by path."""
    fingerprints = {record.fingerprint for record in requested} - {None}
    paths = {files.canonical(record.path) for record in requested}
    for parent in corpus.parents:
        bases = list_base_directories(parent.directory)
        for exclusion in parent.provenance.exclusions:
            remaining = tuple(
                file
                for file in exclusion.files
                if file.fingerprint not in fingerprints
                and paths.isdisjoint(
                    files.canonical(resolve_path(base, file.path)) for base in bases
                )
            )
            if remaining:
                yield parent, msgspec.structs.replace(exclusion, files=remaining)


def _find_inherited_files(
    parent: Parent, exclusion: Exclusion, output: str, run: RunSettings
) -> TextFiles:
    """Find the files with the recorded content, from each directory that their paths may be in."""
    expected = {file.fingerprint for file in exclusion.files}
    if None in expected:
        pipe = next(file for file in exclusion.files if not file.fingerprint)
        raise _make_error(parent, exclusion, pipe, "had no fingerprint to verify it by")
    errors = []
    for base_directory in list_base_directories(parent.directory):
        paths = [
            _find_container(resolve_path(base_directory, file.path)) for file in exclusion.files
        ]
        if not all(paths):
            missing_file = exclusion.files[paths.index(None)]
            errors.append(_make_error(parent, exclusion, missing_file, "is missing"))
            continue
        try:
            unique_paths = list(dict.fromkeys(filter(None, paths)))
            text = find_excluded_files(unique_paths, (), exclusion.text_key, output, run)
        except BertDataError as error:
            problem = f"cannot be read ({error.cause})"
            errors.insert(0, _make_error(parent, exclusion, exclusion.files[0], problem))
            continue
        actual = {file.fingerprint for file in text.files}
        if expected <= actual:
            matching = [file for file in text.files if file.fingerprint in expected]
            renumbered = [replace(file, number=index) for index, file in enumerate(matching)]
            return replace(text, files=renumbered)
        changed_file = next(file for file in exclusion.files if file.fingerprint not in actual)
        errors.insert(0, _make_error(parent, exclusion, changed_file, "has changed"))
    raise errors[0]


def _find_container(path: str) -> str | None:
    """The file at `path`, or the archive that `path` names a member of."""
    while not files.exists(path):
        if os.path.dirname(path) in ("", path) or path.endswith(":"):
            return None
        path = os.path.dirname(path)
    return None if files.is_folder(path) else path


def _make_error(
    parent: Parent, exclusion: Exclusion, file: InputRecord, problem: str
) -> UsageError:
    flags = ["--exclude", "FILE"]
    if file.format and is_table(file.format):
        flags += [argument for key in exclusion.text_key for argument in ("--exclude-key", key)]
    if exclusion.ngram_words != CleaningSettings.exclude_words:
        flags += ["--exclude-words", str(exclusion.ngram_words)]
    return UsageError(
        f"{parent}: was made with --exclude {file.path}, which the new text inherits, but that "
        f"file {problem}",
        f"name it with {shlex.join(flags)}, or {NO_INHERIT_HINT}",
    )
