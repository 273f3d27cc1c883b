"""`Source`: a name, some inputs, reading options and a weight, as the user gave them."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bert_data.config.settings import READING_OPTIONS, CorpusSettings, is_taken_by
from bert_data.config.toml_files import Sources, read_sources
from bert_data.config.weights import Weight
from bert_data.errors import UsageError
from bert_data.io import files
from bert_data.readers.finding.finder import FileFinder, checked_source
from bert_data.readers.finding.format_choice import with_default_format
from bert_data.readers.finding.listing import Inputs, as_paths
from bert_data.readers.text_files import TextFiles

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A command's plain INPUTs, or one of its `[[source]]` tables."""

    name: str | None  # None for plain INPUTs
    inputs: list[str]
    reading: Mapping[str, Any]  # its own options
    defaults: Mapping[str, Any] = field(default_factory=dict)  # the command's
    weight: Weight = field(default_factory=Weight)
    settings_type: type[CorpusSettings] = CorpusSettings  # decides how errors spell the options

    def find_text(self, paths: Sequence[str], finder: FileFinder) -> TextFiles | None:
        """The text files of some of its inputs, or None if all were found before."""
        try:
            found = finder.text_files(paths, self.settings_for(()))
            if "input_format" in self.defaults.keys() - self.reading.keys():
                found = with_default_format(found, self.settings_for(()))
            formats = {file.format for file in found}
            return checked_source(found, self.settings_for(formats)) if found else None
        except UsageError as error:
            if self.name is None:
                raise
            raise error.within(f"source {self.name}") from error

    def settings_for(self, formats: Collection[str]) -> CorpusSettings:
        """Its own options, and those of the command that apply to these formats."""
        fitting = {
            name: value for name, value in self.defaults.items() if is_taken_by(formats, name)
        }
        return self.settings_type.pick(fitting | dict(self.reading))


class _TableSettings(CorpusSettings):
    @staticmethod
    def spell(name: str) -> str:
        return name


def list_sources(
    inputs: Inputs | None, sources: Sources | None, options: Mapping[str, Any]
) -> list[Source]:
    """The sources of a command that was given either `inputs` or `sources`."""
    if sources is None:
        reading = {name: options[name] for name in options if name in READING_OPTIONS}
        return [Source(None, as_paths(() if inputs is None else inputs), reading)]
    if inputs:
        raise UsageError("--sources stands in for INPUT", "give that input a [[source]] table too")
    command = CorpusSettings.pick(options)
    defaults = {name: getattr(command, name) for name in command.changed()}
    tables = read_sources(sources)
    for table in tables:
        _warn_of_replaced_conditions(table, command)
    return [
        Source(
            name=table["name"],
            inputs=table["inputs"],
            reading=_get_reading_options(table, command),
            defaults=defaults,
            weight=Weight.of(table),
            settings_type=_TableSettings,
        )
        for table in tables
    ]


def _get_reading_options(table: Mapping[str, Any], command: CorpusSettings) -> dict[str, Any]:
    """Return a table's reading options. Its `redact`, unless empty, adds to the command's."""
    options = {name: table[name] for name in table if name in READING_OPTIONS}
    if kinds := CorpusSettings.pick(table).redact:
        options["redact"] = list(dict.fromkeys([*kinds, *command.redact]))
    return options


def _warn_of_replaced_conditions(table: Mapping[str, Any], command: CorpusSettings) -> None:
    """Warn if a table's `where` replaces the command's, since one might expect both to hold."""
    conditions = CorpusSettings.pick(table).where
    replaced = [condition for condition in command.where if condition not in conditions]
    if replaced and conditions:  # An empty list can only mean to replace them.
        _log.warning(
            f"source {table['name']}: has a where of its own, so {command.spell('where')} "
            f"{replaced[0]!r} does not apply to it; add that to its table if it should"
        )


def check_together(texts: Sequence[tuple[str, TextFiles]], defaults: CorpusSettings) -> None:
    """Check the texts of named sources against the command's options, and against each other."""
    formats = {file.format for _, text in texts for file in text.files}
    defaults.check_fits(formats)
    readers: dict[object, str] = {}
    for name, text in texts:
        for file in text.files:
            place = files.canonical(file.location), text.settings.text_key, text.settings.rows_key
            if (other := readers.setdefault(place, name)) != name:
                _log.warning(f"{file}: is in both {other} and {name}, so it is read twice")
                break
