"""Choosing the format that each input file is read in."""

import os
from collections.abc import Sequence
from dataclasses import replace

from bert_data.config.settings import INPUT_FORMATS, CorpusSettings, is_table
from bert_data.errors import UsageError
from bert_data.readers.format_checks import is_wikiextractor_output
from bert_data.readers.input_files import InputFile

_BYTES_TO_RECOGNIZE = 512
_PAGE_SUFFIXES = (".html", ".htm", ".xhtml")


def with_formats(files: Sequence[InputFile], settings: CorpusSettings) -> list[InputFile]:
    """The files of one input, each with its format.

    An option for plain text does not apply to the tables that lie beside that text.
    """
    asked = settings.input_format
    if asked and _applies_to_all(asked, files, settings):
        return [replace(file, format=asked) for file in files]
    return [replace(file, format=_format_of(file, settings)) for file in files]


def with_default_format(files: Sequence[InputFile], settings: CorpusSettings) -> list[InputFile]:
    """The files of a source, if --input-format is the command's default and not the source's own.

    It may be there for other sources, so a source of nothing but tables keeps them.
    """
    if is_table(settings.input_format or "sentences") or settings.reads_source_code:
        return list(files)
    return [replace(it, format=_table_format(it, settings) or it.format) for it in files]


def refuse_tables_as_text(files: Sequence[InputFile], settings: CorpusSettings) -> None:
    """Raise if an --input-format for plain text would also apply to a table."""
    as_text = [file for file in files if not is_table(file.format)]
    tables = [file for file in as_text if _table_format(file, settings)]
    texts = [file for file in as_text if not _table_format(file, settings)]
    if tables and texts and not settings.reads_source_code:
        raise UsageError(
            f"{tables[0]}: is named as a table, and would be read as {tables[0].format} along "
            f"with {texts[0]}",
            "name a folder or a quoted glob that holds both, which reads it as a table, or give "
            "each its own [[source]], with --sources",
        )


def _applies_to_all(asked: str, files: Sequence[InputFile], settings: CorpusSettings) -> bool:
    if is_table(asked) or settings.reads_source_code or not settings.goes_by_suffix:
        return True
    # If all files are named as tables, the option can only mean that they are not.
    return all(_table_format(file, settings) for file in files)


def _format_of(file: InputFile, settings: CorpusSettings) -> str:
    if not settings.goes_by_suffix:
        return "sentences"
    if settings.strip_html and file.suffix in _PAGE_SUFFIXES:
        return "html"
    if named := _table_format(file, settings) or settings.input_format:
        return named
    may_look = settings.format_check and not settings.reads_source_code
    return "wikiextractor" if may_look and _starts_like_wikiextractor(file) else "sentences"


def _table_format(file: InputFile, settings: CorpusSettings) -> str | None:
    """The format that a file's suffix names, unless the settings give that suffix another use."""
    suffix = file.suffix
    name = next((name for name, it in INPUT_FORMATS.items() if suffix in it.suffixes), None)
    if settings.input_format == "wikiextractor" and name in ("json", "jsonl"):
        return None  # What its --json flag writes.
    has_keys = settings.is_set("text_key") or settings.is_set("rows_key")
    if settings.reads_source_code and name == "json" and not has_keys:
        return None  # Such as package.json.
    return name


def _starts_like_wikiextractor(file: InputFile) -> bool:
    """Look at the start of a file, if that is cheap: WikiExtractor's files have no suffix."""
    is_likely = "wiki" in os.path.basename(file.path).lower()
    if file.archive or not file.is_local_file or (file.compression and not is_likely):
        return False
    return is_wikiextractor_output(next(file.blocks(_BYTES_TO_RECOGNIZE), b""))
