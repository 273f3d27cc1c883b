"""`Provenance`: how the text of a store or a cleaned directory was processed, through all runs."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec

from bert_data.config.options import restore_options
from bert_data.config.settings import CorpusSettings
from bert_data.engine.manifest import InputRecord


class TextOptions(msgspec.Struct, frozen=True):
    """The reading options that change the text itself, and so are inherited by new text."""

    redact: tuple[str, ...] = ()
    verbatim: bool = False
    nfc: bool | None = None  # None if it has the default value for `verbatim`

    def __post_init__(self) -> None:
        CorpusSettings(redact=self.redact)  # Validates the kinds when a manifest is read.

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        options = restore_options(settings, (CorpusSettings,))
        verbatim, nfc = options["verbatim"], options["nfc"]
        return cls(options["redact"], verbatim, nfc if nfc == verbatim else None)


class Exclusion(msgspec.Struct, frozen=True):
    """The files of one command's `--exclude`, and the options that they were matched with."""

    files: Annotated[tuple[InputRecord, ...], msgspec.Meta(min_length=1)]
    text_key: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    ngram_words: Annotated[int, msgspec.Meta(ge=3, le=200)]

    def covers(self, other: Exclusion) -> bool:
        """Whether it has the options and the file contents of `other`, whatever their paths."""
        contents, other_contents = (
            {file.fingerprint or file.path for file in exclusion.files}
            for exclusion in (self, other)
        )
        has_same_options = (self.text_key, self.ngram_words) == (other.text_key, other.ngram_words)
        return has_same_options and contents >= other_contents


class Provenance(msgspec.Struct, frozen=True):
    # By source name. A source has several if its parts were processed differently.
    text_options: dict[str, tuple[TextOptions, ...]]
    exclusions: tuple[Exclusion, ...] = ()
    # Input stores that recorded no provenance and were not found, so that this one is incomplete.
    missing_stores: tuple[str, ...] = ()

    def get_text_options(self, source_name: str | None) -> tuple[TextOptions, ...]:
        """The options of the source with this name, or of all sources if there is none."""
        if source_name in self.text_options:
            return self.text_options[source_name]
        return tuple(options for source in self.text_options.values() for options in source)
