"""What new text inherits from the stores and cleaned directories that it is added to.

Each of those is a `Parent`. New text gets the parents' redaction, `--verbatim`, `--nfc`, exclusions
and eval fraction. A value that is ambiguous or unknown is an error, and never a default.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import msgspec

from bert_data.config.options import flag
from bert_data.config.settings import CorpusSettings, SplitSettings, is_table
from bert_data.engine.manifest import InputRecord, SourceRecord, show
from bert_data.errors import BertDataError, UsageError
from bert_data.io import files
from bert_data.readers.finding.cleaned_folder import CleanedFolder, CleanedText, find_cleaned
from bert_data.readers.provenance import Exclusion, Provenance, TextOptions
from bert_data.readers.source import Source
from bert_data.store.saved import SavedStore, find_store

NO_INHERIT_HINT = "pass --no-inherit with all the options that the new text needs"

_CLEANED_FILE_NAME = re.compile(r"(train|eval)-\d+-of-\d+\.\w+")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parent:
    """A store or a cleaned directory, as far as new text inherits from it."""

    directory: str
    provenance: Provenance
    text_options: tuple[TextOptions, ...]  # of the sources that are read
    is_store: bool

    @classmethod
    def from_input(cls, input: SavedStore | CleanedFolder, source_name: str | None = None) -> Self:
        """`source_name` selects one of its sources, as the name of a `[[source]]` table does."""
        provenance = ensure_provenance(input).spec.provenance
        assert provenance
        if isinstance(input, CleanedFolder) and len(input.sources) == 1:
            source_name = input.sources[0].name
        text_options = provenance.get_text_options(source_name)
        return cls(_get_directory(input), provenance, text_options, isinstance(input, SavedStore))

    def __str__(self) -> str:
        return self.directory

    def has_exclusion(self, exclusion: Exclusion) -> bool:
        """Whether its text was searched for the items of every file of `exclusion`."""
        return any(own.covers(exclusion) for own in self.provenance.exclusions)


def inherit_text_options(
    source: Source, parents: Sequence[Parent], command_options: Mapping[str, Any]
) -> Source:
    """Add the parents' `TextOptions` to the reading options of a source of new text.

    An explicit `verbatim` or `nfc` takes precedence. `redact` adds to the inherited kinds, unless
    it is an empty list.
    """
    for parent in parents:
        if missing_stores := parent.provenance.missing_stores:
            raise UsageError(
                f"{parent}: was made from the store {missing_stores[0]}, which is missing or has "
                "changed, so the redaction and exclusions that new text inherits are unknown",
                NO_INHERIT_HINT,
            )
    explicit = {**command_options, **source.reading}
    requested = CorpusSettings.pick(explicit)
    inherited: dict[str, Any] = {}
    if requested.redact:
        kinds = [set(options.redact) for parent in parents for options in parent.text_options]
        if kinds and (extra_kinds := set.intersection(*kinds).difference(requested.redact)):
            inherited["redact"] = (*requested.redact, *sorted(extra_kinds))
    elif "redact" not in explicit and (common_kinds := _get_common_value(parents, "redact")):
        inherited["redact"] = common_kinds
    is_verbatim_decided = "verbatim" in explicit or requested.join_lines
    if not is_verbatim_decided and _get_common_value(parents, "verbatim"):
        inherited["verbatim"] = True
    if requested.nfc is None and (nfc := _get_common_value(parents, "nfc")) is not None:
        inherited["nfc"] = nfc
    if inherited:
        heir = f"Source {source.name}" if source.name else "The new text"
        _log.info(f"{heir} inherits {_format_flags(inherited)} from {parents[0]}.")
    return replace(source, reading={**source.reading, **inherited})


def inherit_eval_fraction(
    inputs: Sequence[SavedStore | CleanedText], command_options: Mapping[str, Any]
) -> float:
    """The fraction of the inputs that have an eval split, or else `--eval-fraction`."""
    fraction = SplitSettings.pick(command_options).eval_fraction
    previous = None
    for input in (input for input in inputs if input.eval_fraction):
        if fraction != input.eval_fraction and previous:
            raise UsageError(
                f"{input}: holds out {input.eval_fraction:g} of its documents, and {previous} "
                f"{fraction:g}",
                "make both with the same --eval-fraction",
            )
        if fraction != input.eval_fraction and "eval_fraction" in command_options:
            raise UsageError(
                f"{input}: holds out {input.eval_fraction:g} of its documents already, so "
                f"--eval-fraction {fraction:g} cannot apply",
                "leave that option out, or make that directory again with it",
            )
        fraction, previous = input.eval_fraction, input
    return fraction


def list_base_directories(output_directory: str) -> list[str]:
    """The candidates for the working directory of the run that wrote `output_directory`.

    A manifest records its inputs' paths as they were typed, so they may be relative to it.
    """
    if files.is_url(output_directory):
        return [""]
    absolute = Path(os.path.abspath(output_directory))
    return ["", *map(str, (absolute, *absolute.parents))]


def resolve_path(base_directory: str, path: str) -> str:
    return path if files.is_url(path) else os.path.join(base_directory, path)


def _get_common_value(parents: Sequence[Parent], name: str) -> Any:
    """The value of a field of `TextOptions` in all the parents. Raises if they disagree."""
    owners = {
        getattr(options, name): parent for parent in parents for options in parent.text_options
    }
    if len(owners) > 1:
        (value, parent), (other_value, other_parent) = islice(owners.items(), 2)
        other = "other text in it" if other_parent is parent else other_parent
        raise UsageError(
            f"{parent}: was made with {flag(name)} {show(value)} and {other} with "
            f"{show(other_value)}, so the new text cannot inherit that option",
            f"set {name} in a [[source]] table for the new text, or {NO_INHERIT_HINT}",
        )
    return next(iter(owners), None)


def _format_flags(options: Mapping[str, Any]) -> str:
    flags = [f"--redact {kind}" for kind in options.get("redact", ())]
    switches = (name for name in options if name != "redact")
    return " ".join([*flags, *(flag(name if options[name] else f"no_{name}") for name in switches)])


def _get_directory(input: SavedStore | CleanedFolder) -> str:
    return input.folder if isinstance(input, SavedStore) else input.root


# A manifest from before release 0.4.0 records only the options of its own command. The options of
# its inputs are in their manifests.


def ensure_provenance[Input: SavedStore | CleanedFolder](
    input: Input, descendants: frozenset[str] = frozenset()
) -> Input:
    """`input` with `spec.provenance` set. `descendants` are the directories already visited."""
    if input.spec.provenance:
        return input
    provenance = _reconstruct_provenance(input, descendants)
    spec: Any = msgspec.structs.replace(input.spec, provenance=provenance)
    return replace(input, spec=spec)


def _reconstruct_provenance(
    input: SavedStore | CleanedFolder, descendants: frozenset[str]
) -> Provenance:
    spec, directory = input.spec, _get_directory(input)
    descendants |= {files.canonical(directory)}
    records = (record for record in spec.inputs if not record.is_excluded)
    text_files = set(input.file_names if isinstance(input, SavedStore) else spec.input_paths)
    text_options: dict[str, tuple[TextOptions, ...]] = {}
    exclusions: list[Exclusion] = []
    missing_stores: list[str] = []
    if excluded_files := tuple(record for record in spec.inputs if record.is_excluded):
        settings = spec.options()
        has_tables = any(not file.format or is_table(file.format) for file in excluded_files)
        text_key = settings["exclude_key"] or settings["text_key"]
        text_key = text_key if has_tables else CorpusSettings.text_key
        exclusions.append(Exclusion(excluded_files, text_key, settings["exclude_words"]))

    for index, source in enumerate(spec.sources):
        options = [_read_text_options(source, spec.format_version)] if source.settings else []
        for record in islice(records, source.inputs):
            is_store = record.path not in text_files
            if ancestor := next(_find_ancestors(record, is_store, directory, descendants), None):
                parent = Parent.from_input(ensure_provenance(ancestor, descendants), source.name)
                options += parent.text_options if is_store else ()
                exclusions += parent.provenance.exclusions
                missing_stores += parent.provenance.missing_stores
            elif is_store:
                missing_stores.append(record.path)
        if not options and isinstance(input, SavedStore):
            counted_kinds = tuple(input.results.sources[index].selection.redactions)
            options = [TextOptions(CorpusSettings(redact=counted_kinds).redact, input.is_verbatim)]
        text_options[source.name] = tuple(dict.fromkeys(options))
    return Provenance(text_options, tuple(dict.fromkeys(exclusions)), tuple(missing_stores))


def _read_text_options(source: SourceRecord, format_version: int) -> TextOptions:
    options = TextOptions.from_settings(source.settings)
    # Format 2 records `nfc` as true for verbatim text, which it did not compose.
    return TextOptions(verbatim=True) if format_version == 2 and options.verbatim else options


def _find_ancestors(
    record: InputRecord, is_store: bool, directory: str, descendants: frozenset[str]
) -> Iterator[SavedStore | CleanedFolder]:
    """Yield the unchanged store that `record` names, or the cleaned directory that has its file."""
    is_cleaned_file = _CLEANED_FILE_NAME.fullmatch(os.path.basename(record.path))
    if not is_store and (files.is_url(record.path) or not is_cleaned_file):
        return
    for base_directory in list_base_directories(directory):
        path = resolve_path(base_directory, record.path)
        with suppress(BertDataError):  # An unrelated, corrupt directory may have the same path.
            ancestor = find_store(path) if is_store else find_cleaned(os.path.dirname(path) or ".")
            if not ancestor or files.canonical(_get_directory(ancestor)) in descendants:
                continue
            if isinstance(ancestor, SavedStore):
                fingerprints = [store_record.fingerprint for store_record in ancestor.records()]
            else:
                fingerprints = [file.xxh3 for file in ancestor.results.files]
            if record.fingerprint in fingerprints:
                yield ancestor
