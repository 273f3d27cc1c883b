"""Checking that `--where` fits every file of a source, before and after it is read."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from bert_data.config.settings import CorpusSettings, WholeRowSettings
from bert_data.display import counted
from bert_data.errors import BertDataError, Refusal, UsageError, suggest
from bert_data.readers.formats.rows import field_names, redact_field_name
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.notes import ReadingNotes, WhereStats
from bert_data.readers.text_files import TextFiles

_log = logging.getLogger(__name__)


def check_has_fields(input_files: Sequence[InputFile], settings: CorpusSettings) -> None:
    """Raise if there are conditions, and a file has no rows to test them on."""
    plain = (file for file in input_files if not input_format(file).has_fields)
    if settings.where and (file := next(plain, None)):
        raise UsageError(
            f"{file}: is read as {file.format}, which has no fields for {settings.spell('where')}",
            "name only tables, or give this file a [[source]] table that has where = []",
        )


def check_matches(source: TextFiles, notes: ReadingNotes) -> None:
    """Raise if a file does not fit the conditions, or no record matches. Warn of missing values."""
    settings = source.settings
    if not settings.where:
        return
    option = settings.spell("where")
    file_stats = {int(index): stats for index, stats in notes.where.items() if stats.record_count}
    for index, stats in sorted(file_stats.items()):
        # --max-documents may have stopped before the first record that has a field.
        if not (notes.selection.is_cut_short and index == max(file_stats)):
            _check_fields_exist(source.files[index], stats, settings)
        _check_decimal_separator(source.files[index], stats, settings)
    for index, condition in enumerate(settings.conditions):
        if count := sum(stats.conditions[index].missing_count for stats in file_stats.values()):
            _log.warning(
                f"{source}: {option} {settings.where[index]!r} dropped {counted(count, 'row')} "
                f"with no value for {condition.field!r}"
            )
    if not any(stats.match_count for stats in file_stats.values()):
        raise Refusal(
            f"{source}: no row of {notes.selection.unmatched_rows + notes.bad_rows:,} matches "
            f"{option} " + " and ".join(map(repr, settings.where)),
            "check the values: case counts, and a date is written as 2020-01-31",
        )


def _check_fields_exist(file: InputFile, stats: WhereStats, settings: CorpusSettings) -> None:
    for condition, condition_stats in zip(settings.conditions, stats.conditions, strict=True):
        if not condition_stats.has_field:
            names = _read_field_names(file, settings)
            raise Refusal(
                f"{file}: no row has the field {condition.field!r} of {settings.spell('where')}",
                "check the name, or give this file a [[source]] table with its own where"
                + (f" ({suggest(condition.field, names)})" if names else ""),
            )


def _check_decimal_separator(file: InputFile, stats: WhereStats, settings: CorpusSettings) -> None:
    """Raise if a decimal point was assumed for a number, and its column does not support that."""
    for condition_stats in stats.conditions:
        separators = condition_stats.decimal_separators
        is_unconfirmed = stats.may_have_decimal_comma and "point" not in separators
        if (row := condition_stats.first_assumption) and ("comma" in separators or is_unconfirmed):
            raise Refusal(
                f"{file}, {input_format(file).unit} {row.line}: {row.cause}",
                f"set {settings.spell('decimal_separator')} to comma if the file writes 1.200,5, "
                "or to point if it writes 1,200.5",
            )


def _read_field_names(file: InputFile, settings: CorpusSettings) -> list[str]:
    """Read the field names of the first record of `file`, if that is cheap."""
    if file.is_local_file and not file.archive:
        settings = WholeRowSettings.pick(asdict(settings) | {"where": ()})
        with suppress(BertDataError):
            for document in input_format(file).documents(file, settings, ReadingNotes()):
                return [redact_field_name(name, settings) for name in field_names(document.fields)]
    return []
