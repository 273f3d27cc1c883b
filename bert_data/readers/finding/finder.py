"""Choosing which of an input's files to read. This is the first step of every command.

Each file that an input holds is either read, or skipped with a reason. The command's own output is
neither, so that it may lie among the input and every run still finds the same.
"""

import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import filterfalse, groupby
from typing import Any

from bert_data.config.languages import check_identifiable
from bert_data.config.options import flag
from bert_data.config.settings import CorpusSettings, is_table
from bert_data.display import counted
from bert_data.engine.output_folder import is_working_file, manifest_beside
from bert_data.errors import BertDataError, UsageError
from bert_data.io import files
from bert_data.io.files import StrPath
from bert_data.io.names import (
    CONFIG_FILE,
    MODEL_CONFIG_FILE,
    STORE_FILES,
    STORE_MANIFEST_FILE,
    TOKENIZER_FILE,
    TOKENIZER_FILES,
)
from bert_data.readers.archives import is_archive, list_members
from bert_data.readers.finding import layout
from bert_data.readers.finding.cleaned_folder import (
    CleanedFolder,
    CleanedText,
    find_cleaned,
    refuse_options_for_raw_text,
)
from bert_data.readers.finding.format_choice import with_formats
from bert_data.readers.finding.listing import FoundFiles, Inputs, as_paths, expand, nothing_found
from bert_data.readers.finding.our_files import OurFiles, vocabulary_paths
from bert_data.readers.finding.skipped import (
    SkippedFile,
    SkipReason,
    count_skipped,
    describe_skipped,
    report_skipped,
)
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.text_files import TextFiles
from bert_data.readers.where_checks import check_has_fields

_log = logging.getLogger(__name__)


class FileFinder:
    """Finds the files of one source, each once, and keeps those that it skips in `skipped`.

    `option_files` are read by the command as something other than text. With `all_splits`, a
    folder's test and validation files are read too.
    """

    def __init__(
        self, output: str | None, option_files: Iterable[str] = (), all_splits: bool = False
    ) -> None:
        self.skipped: list[SkippedFile] = []
        self._output = output
        self._option_files = list(option_files)
        self._all_splits = all_splits
        self._ours = OurFiles()
        self._taken: set[tuple[str, str]] = set()

    def text_files(self, paths: Sequence[str], settings: CorpusSettings) -> list[InputFile]:
        """The files to read, each with its format. A file is returned only once."""
        for path in paths:
            self._refuse_store(path)
        text_files = []
        for path, found in zip(paths, self.find(paths, settings.encoding), strict=True):
            found = with_formats(found, settings)
            _warn_of_text_among_tables(path, found)
            text_files += found
        return text_files

    def find(self, paths: Sequence[str], encoding: str) -> list[list[InputFile]]:
        """Find the files to read for each path. `encoding` applies to the names in archives."""
        start = len(self.skipped)
        found = [self._find_files(path, encoding) for path in paths]
        present = {(file.name, file.size) for some in found for file in some}
        for number, path in enumerate(paths):
            copies = [it for it in found[number] if it.path != path and self._is_copy(it, present)]
            others = self._skip(found[number], copies, SkipReason.PREPARED)
            found[number] = [file for file in others if self._take(file.path, *_place_of(file))]
        if len(paths) > 1:  # One input may name the very file that another skips.
            self.skipped[start:] = filterfalse(self._is_read_after_all, self.skipped[start:])
        return found

    def take_store(self, store: str) -> bool:
        """Note that the store in a folder is read. False if it was before."""
        return self._take_output(store, store, SkipReason.BESIDE_STORE)

    def cleaned_texts(
        self, cleaned: CleanedFolder, asked: Mapping[str, Any], with_eval: bool
    ) -> list[CleanedText]:
        """The text of each source of a cleaned folder, with these reading options."""
        if not self._take_output(cleaned.path, cleaned.root, SkipReason.BESIDE_CLEANED):
            return []
        texts = []
        for text in cleaned.texts(asked, with_eval):
            repeated = [it for it in text.files if not self._take(it.path, *_place_of(it))]
            if not repeated:
                texts.append(
                    replace(text, files=checked_source([*text.files], text.settings).files)
                )
            elif len(repeated) < len(text.files):
                raise UsageError(
                    f"{repeated[0]}: is named beside its folder {text}", "name only one"
                )
        return texts

    def _take_output(self, path: str, root: str, reason: SkipReason) -> bool:
        """Note that `path`, in the output folder `root`, is read, and skip its other files."""
        if not self._take(path, files.canonical(path), ""):
            return False
        listing = self._without_own_output(expand(path))
        self._count(listing.hidden, SkipReason.HIDDEN)
        for file in listing.files:
            if not (folder := self._ours.output_folder_of(file.path)):
                self._count([file.path], reason)
            elif not _is_same(folder, root):
                self._count([file.path], SkipReason.OUTPUT)
        return True

    def _find_files(self, pattern: str, encoding: str) -> list[InputFile]:
        start = len(self.skipped)
        listing = expand(pattern)
        found = listing.files
        if [file.path for file in found] != [pattern]:
            found, hidden, _ = self._without_own_output(listing)
            self._count(hidden, SkipReason.HIDDEN)
            ours = [file for file in found if self._ours.output_folder_of(file.path)]
            found = self._skip(found, ours, SkipReason.OUTPUT)
        found = [member for file in found for member in self._expand_archive(file, encoding)]
        other_splits = [] if self._all_splits else layout.other_splits(found)
        found = self._skip(found, layout.metadata(pattern, found), SkipReason.METADATA)
        found = self._skip(found, layout.documentation(pattern, found), SkipReason.DOCUMENTATION)
        found = self._skip(found, _tokenizer_files(pattern, found), SkipReason.TOKENIZER)
        found = self._skip(found, self._given_to_options(pattern, found), SkipReason.OPTION)
        found = self._skip(found, other_splits, SkipReason.OTHER_SPLIT)
        if not found:
            raise _no_input_error(pattern, self.skipped[start:])
        return found

    def _without_own_output(self, listing: FoundFiles) -> FoundFiles:
        def is_own(path: str) -> bool:
            if is_working_file(path):
                return True
            if self._output is None:
                return False
            if folder := self._ours.output_folder_of(path):
                return _is_same(folder, self._output)
            folder, name = os.path.split(path)
            own_name = os.path.basename(self._output)
            prepared = os.path.join(folder, own_name)
            return (
                name in (own_name, manifest_beside(own_name))
                and _is_same(prepared, self._output)
                and self._ours.prepared_by(prepared) is not None
            )

        found = [file for file in listing.files if not is_own(file.path)]
        return FoundFiles(found, [path for path in listing.hidden if not is_own(path)])

    def _expand_archive(self, file: InputFile, encoding: str) -> list[InputFile]:
        if not is_archive(file):
            return [file]
        members = list_members(file, encoding)
        self._count(members.hidden, SkipReason.HIDDEN)
        self._count(members.links, SkipReason.LINK)
        return members.files

    def _given_to_options(self, pattern: str, found: Sequence[InputFile]) -> list[InputFile]:
        names = set(map(os.path.basename, self._option_files))
        alike = (file for file in found if file.name in names and file.path != pattern)
        return [file for file in alike if any(_is_same(file.path, it) for it in self._option_files)]

    def _is_copy(self, file: InputFile, present: set[tuple[str, int | None]]) -> bool:
        """Whether `prepare` made a file of others that are present, by their names and sizes."""
        spec = None if file.archive else self._ours.prepared_by(file.path)
        made_from = spec.inputs if spec else []
        return any((os.path.basename(each.path), each.bytes) in present for each in made_from)

    def _refuse_store(self, path: str) -> None:
        """Raise if a path that should be text is a token store, or a file of one."""
        is_ours = self._ours.output_folder_of
        if os.path.basename(path) in STORE_FILES and is_ours(path):
            raise UsageError(
                f"{path}: is part of a token store", "name the store's folder, or the text"
            )
        if not files.is_folder(path) or not is_ours(files.join(path, STORE_MANIFEST_FILE)):
            return
        if all(is_ours(file.path) for file in expand(path).files):
            if _is_same(path, self._output):
                raise BertDataError(
                    f"{path}: is an input of this command, and its output too",
                    "choose another --output-dir",
                )
            raise UsageError(
                f"{path}: is a token store, and this command reads text", "name the text"
            )
        if not _is_same(path, self._output):
            _log.warning(
                f"{path}: holds a token store, which is passed over; only its text is read"
            )

    def _take(self, path: str, place: str, member: str) -> bool:
        """Note that a file or a store is read. False if it was before."""
        if (place, member) in self._taken:
            self._count([path], SkipReason.REPEATED)
            return False
        self._taken.add((place, member))
        return True

    def _is_read_after_all(self, file: SkippedFile) -> bool:
        is_taken = (files.canonical(file.path), "") in self._taken
        return is_taken and file.reason is not SkipReason.REPEATED

    def _skip(
        self, found: list[InputFile], some: Sequence[InputFile], reason: SkipReason
    ) -> list[InputFile]:
        """Skip some of the files that were found, and return the others."""
        paths = {file.path for file in some}
        self._count((file.path for file in found if file.path in paths), reason)
        return [file for file in found if file.path not in paths]

    def _count(self, paths: Iterable[str], reason: SkipReason) -> None:
        self.skipped += (SkippedFile(path, reason) for path in paths)


def find_source(
    inputs: Inputs,
    settings: CorpusSettings,
    output: str | None = None,
    vocabs: Iterable[StrPath] = (),
    fixed: Collection[str] = (),
) -> TextFiles:
    """The text of a command that takes no stores and no `[[source]]` tables.

    Of a cleaned folder, that is train. The `fixed` options hold whatever its manifest says.
    """
    finder = FileFinder(output, [path for vocab in vocabs for path in vocabulary_paths(vocab)])
    asked = {name: getattr(settings, name) for name in [*settings.changed(), *fixed]}
    texts: list[TextFiles] = []
    for cleaned, paths in groupby(as_paths(inputs), find_cleaned):
        if cleaned:
            texts += [it for _ in paths for it in finder.cleaned_texts(cleaned, asked, False)]
        elif found := finder.text_files([*paths], settings):
            texts.append(TextFiles(found, settings))
    report_skipped(finder.skipped, has_summary=output is not None)
    refuse_options_for_raw_text(texts, asked)
    found = [file for text in texts for file in text.files]
    return replace(checked_source(found, _common_settings(texts)), skipped=finder.skipped)


def _common_settings(texts: Sequence[TextFiles]) -> CorpusSettings:
    """The settings of texts that are to be read as one. Raises if they differ.

    Raw text inherits the redaction of the cleaned text beside it.
    """
    first = next((text for text in texts if not isinstance(text, CleanedText)), texts[0])
    expected = asdict(first.settings) | {"nfc": first.settings.composes}
    del expected["text_key"], expected["redact"]  # A cleaned file has text keys of its own.
    for text in texts:
        actual = asdict(text.settings) | {"nfc": text.settings.composes}
        if name := next((name for name in expected if actual[name] != expected[name]), None):
            raise UsageError(
                f"{text}: is read with another {flag(name)} than {first}, and this command reads "
                "all its input in one way",
                "run it on each by itself; each source of a cleaned folder has a folder there",
            )
    if isinstance(first, CleanedText):
        kinds = [kind for text in texts for kind in text.settings.redact]
    else:
        kinds = [kind for text in texts for kind in text.options()["redact"]]
    return replace(first.settings, redact=tuple(kinds))


def checked_source(found: list[InputFile], settings: CorpusSettings) -> TextFiles:
    """A source of these files. Raises if the start of one does not fit the settings."""
    settings.check_fits({input_file.format for input_file in found})
    # Not in `settings.check`: a manifest of an earlier release may have a code that it identified.
    check_identifiable(settings.keep_language)
    check_has_fields(found, settings)
    for input_file in found:
        if not input_file.archive:
            input_format(input_file).check_start(input_file, settings)
    return TextFiles([replace(file, number=number) for number, file in enumerate(found)], settings)


def _place_of(file: InputFile) -> tuple[str, str]:
    """What identifies a file however it is named: a real path, and its key if in an archive."""
    return files.canonical((file.archive or file).path), file.member


def _tokenizer_files(pattern: str, found: Sequence[InputFile]) -> list[InputFile]:
    """The files of a Hugging Face tokenizer. A `vocab.txt` by itself may be anything."""
    folders = {file.folder for file in found if file.name in (CONFIG_FILE, TOKENIZER_FILE)}
    names = {*TOKENIZER_FILES, MODEL_CONFIG_FILE}
    return [
        it for it in layout.unnamed(pattern, found) if it.folder in folders and it.name in names
    ]


def _no_input_error(pattern: str, skipped: Sequence[SkippedFile]) -> BertDataError:
    if not skipped:
        return nothing_found(pattern)
    reasons = "; ".join(describe_skipped(count_skipped(skipped)))
    return BertDataError(
        f"{pattern}: holds no input files, only some that are skipped ({reasons})",
        "check the path, or name the files to read; name a store or cleaned text by its own folder",
    )


def _warn_of_text_among_tables(pattern: str, found: Sequence[InputFile]) -> None:
    plain = [file for file in found if file.format == "sentences"]
    if plain and any(is_table(file.format) for file in found):
        _log.warning(
            f"{pattern}: holds tables, and {counted(len(plain), 'other file')} to be read as a "
            f"sentence per line, such as {plain[0]}; name only the tables to leave that out"
        )


def _is_same(path: str, other: str | None) -> bool:
    return other is not None and files.canonical(path) == files.canonical(other)
