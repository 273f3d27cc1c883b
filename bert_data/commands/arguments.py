"""A command as the user gave it, with nothing looked up yet."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from bert_data.config.options import Groups, check_options
from bert_data.config.settings import RunSettings
from bert_data.config.toml_files import Sources
from bert_data.errors import UsageError
from bert_data.io.files import StrPath
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.source import Source, list_sources


@dataclass(frozen=True)
class Arguments:
    sources: Sequence[Source]
    output: str
    options: Mapping[str, Any]
    vocab: StrPath | None = None

    @classmethod
    def of(
        cls,
        groups: Groups,
        options: Mapping[str, Any],
        inputs: Inputs | None,
        output: StrPath | None,
        sources: Sources | None = None,
        vocab: StrPath | None = None,
    ) -> Self:
        """The arguments of a function that takes these groups of options. Raises on a bad one."""
        check_options(options, groups)
        if output is None:  # It has a default only because the arguments before it do.
            raise UsageError(
                "output_dir is missing", "with no inputs or vocab before it, pass it by keyword"
            )
        return cls(list_sources(inputs, sources, options), os.fspath(output), options, vocab)

    @property
    def run(self) -> RunSettings:
        return RunSettings.pick(self.options)

    @property
    def has_tables(self) -> bool:
        """Whether the sources are `[[source]]` tables, rather than plain inputs."""
        return self.sources[0].name is not None
