"""Recognizing the finished output of the same command, as another release wrote it.

Releases differ in which files they read, how they load a tokenizer and what they refuse, so their
specs cannot be compared. What the user typed is compared with the manifest instead, before any
of this release's rules apply.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import accumulate, chain, cycle, islice
from os.path import basename
from typing import Any

from msgspec.structs import replace

from bert_data.commands.arguments import Arguments
from bert_data.config.options import Settings
from bert_data.config.settings import (
    CleaningSettings,
    CorpusSettings,
    MaskSettings,
    RunSettings,
    TokenizerSettings,
)
from bert_data.engine.manifest import (
    InputRecord,
    Manifest,
    ManifestFile,
    Results,
    RunSpec,
    SourceRecord,
)
from bert_data.engine.output_folder import OutputFolder, State, claim_name
from bert_data.errors import BertDataError
from bert_data.io import files
from bert_data.io.files import StrPath, is_url
from bert_data.readers.archives import is_archive
from bert_data.readers.finding.finder import FileFinder
from bert_data.readers.finding.listing import expand
from bert_data.readers.input_files import is_stamp
from bert_data.readers.text_files import TextFiles, name_inputs
from bert_data.sampling.masking.weights import WeightsRecord, read_weights
from bert_data.store.saved_inputs import find_stores
from bert_data.tokenizers.files.hub import may_be_a_model
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.files.manifest import TokenizingSpec, VocabularyRecord
from bert_data.tokenizers.tokenizer import is_marker

# Left out, these are taken from the files, by rules that a release may change.
_INFERRED_OPTIONS = {"input_format", *asdict(TokenizerSettings())}

_log = logging.getLogger(__name__)


def finished_by_another_release[SpecType: RunSpec, ResultsType: Results](
    arguments: Arguments,
    folder: str,
    manifest_name: str,
    spec_type: type[SpecType],
    results_type: type[ResultsType],
) -> Manifest[SpecType, ResultsType] | None:
    """The manifest of the output, if another release ran this command and all is intact."""
    files.refuse_impossible_path(folder)
    path = files.join(folder, manifest_name)
    if not folder or arguments.run.overwrite or not files.exists(path):
        return None
    spec = ManifestFile(path).part(spec_type)
    if spec.is_of_this_release or files.exists(files.join(folder, claim_name(manifest_name))):
        return None
    if not (_has_options_of(arguments, spec) and _has_files_of(arguments, spec, folder)):
        return None
    output = OutputFolder(folder, manifest_name, spec, results_type, overwrite=False)
    output.examine()
    if output.state is not State.FINISHED:
        return None
    _warn_of_unread_files(arguments, spec, output.name)
    return output.earlier_manifest()


def _has_options_of(arguments: Arguments, spec: RunSpec) -> bool:
    """Whether the spec stays the same with the typed options put in place of its own."""
    if arguments.has_tables and len(arguments.sources) != len(spec.sources):
        return False
    groups = (group.pick(arguments.options) for group in spec.option_groups)
    given = {name: value for group in groups for name, value in _stated(group)}
    for name in "exclude", "mask_weights":  # These are known by their content.
        given.pop(name, None)
    sources = list(_source_records(arguments, spec))
    typed = replace(spec, settings=_overlaid(spec.settings, given), source_settings=sources)
    if isinstance(typed, TokenizingSpec):
        typed.tokenizer = typed.tokenizer | dict(_stated(TokenizerSettings.pick(arguments.options)))
    return not any(typed.changes_since(spec))


def _source_records(arguments: Arguments, spec: RunSpec) -> Iterator[SourceRecord]:
    """The spec's sources, with what was typed in place of what it says."""
    inputs = iter(spec.inputs)
    # A store that is a plain input brings sources of its own.
    for stored, source in zip(spec.sources, cycle(arguments.sources)):
        common_format = stored.settings.get("input_format", "")
        formats = {each.format or common_format for each in islice(inputs, stored.inputs)}
        reading = dict(_stated(source.settings_for(formats))) if stored.settings else {}
        if source.name:
            stored = replace(stored, name=source.name, **source.weight._asdict())
        yield replace(stored, settings=_overlaid(stored.settings, reading))


def _overlaid(stored: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
    """Stored options, with the typed ones in their place as that release understood them."""
    # Until languages could be identified, no --language meant English.
    if "language" in stored and "keep_language" not in stored and not typed.get("language", "en"):
        typed = typed | {"language": "en"}
    return stored | typed


def _has_files_of(arguments: Arguments, spec: RunSpec, folder: str) -> bool:
    inputs = [path for source in arguments.sources for path in source.inputs]
    excluded = CleaningSettings.pick(arguments.options).exclude
    weights_file = MaskSettings.pick(arguments.options).mask_weights
    weights = WeightsRecord.of(read_weights(weights_file)) if weights_file else None
    vocab, vocabulary = arguments.vocab, getattr(spec, "vocabulary", None)
    return (
        _contain(inputs, [it for it in spec.inputs if not it.is_excluded], spec, arguments.run)
        and _contain(excluded, [it for it in spec.inputs if it.is_excluded], spec, arguments.run)
        and getattr(spec, "mask_weights", None) == weights
        and (not vocab or not vocabulary or _is_same(vocab, vocabulary, folder))
    )


def _warn_of_unread_files(arguments: Arguments, spec: RunSpec, output: str) -> None:
    """Name the files that are new since then, or that the other release passed over."""
    read = {(basename(each.path), each.bytes) for each in spec.inputs}
    for source in arguments.sources:
        with suppress(BertDataError):
            encoding = source.settings_for(()).encoding
            found = chain.from_iterable(FileFinder(output).find(source.inputs, encoding))
            if unread := [it for it in found if (it.name, it.size) not in read]:
                _log.warning(f"{output}: lacks {name_inputs(unread)}; --overwrite reads it too")


def _stated(settings: Settings) -> Iterator[tuple[str, Any]]:
    """The options of a group, except those that are left to be inferred."""
    # Releases differ in what they record of NFC for verbatim text, which none composes unasked.
    is_verbatim = isinstance(settings, CorpusSettings) and settings.verbatim
    inferred = _INFERRED_OPTIONS | {"nfc"} if is_verbatim else _INFERRED_OPTIONS
    for name, value in asdict(settings).items():
        if settings.is_set(name) or name not in inferred:
            yield name, value


def _contain(
    paths: Sequence[str], records: Sequence[InputRecord], spec: RunSpec, run: RunSettings
) -> bool:
    """Whether the paths contain these inputs, unchanged and in order, each at least one."""
    held = [_held_by(path, records, spec, run) for path in paths]
    remaining = iter(records)
    record = next(remaining, None)
    for some in held:
        while record in some:
            record = next(remaining, None)
    return record is None and all(held)


def _held_by(
    path: str, records: Sequence[InputRecord], spec: RunSpec, run: RunSettings
) -> set[InputRecord]:
    found = [record for store in find_stores(path) for record in store.records()]
    if not found:
        sizes = {record.bytes for record in records}
        candidates = [file for file in expand(path).files if file.size in sizes or is_archive(file)]
        stamps = [it.fingerprint for it in records if is_stamp(it.fingerprint)]
        text = TextFiles(candidates, CorpusSettings())
        found = text.stamped(run).records() if stamps else []
        if len(stamps) < len(records):
            found += text.fingerprinted(run).records()
    fingerprints = {each.fingerprint for each in found}
    urls = {(basename(each.path), each.bytes) for each in found if is_url(each.path)}

    def is_held(record: InputRecord) -> bool:
        if not record.fingerprint:
            return None in fingerprints
        # The fingerprint of an archive's member is the archive's, a slash, and its name there.
        if fingerprints & {*accumulate(record.fingerprint.split("/"), "{}/{}".format)}:
            return True
        # Format 1 has no fingerprint of a URL that can be compared.
        return spec.format_version == 1 and (basename(record.path), record.bytes) in urls

    return set(filter(is_held, records))


def _is_same(vocab: StrPath, record: VocabularyRecord, folder: str) -> bool:
    """Whether a vocabulary is the one that a folder was made with, however it is loaded now."""
    try:
        named = open_tokenizer(vocab)
        if named.record == record:
            return True
        stored = open_tokenizer(folder).tokens[: record.size]
    except BertDataError:  # This release may refuse what that one took.
        return files.exists(str(vocab)) or may_be_a_model(str(vocab))
    # `vocab extend` fills the slots that markers such as [unused0] keep.
    pairs = zip(named.tokens, stored, strict=False)
    return len(named) >= len(stored) and all(new == old or is_marker(new) for new, old in pairs)
