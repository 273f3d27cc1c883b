"""`TextFiles`: the files that were found for a source, and how to read them."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

from bert_data.config.settings import CorpusSettings, RunSettings
from bert_data.engine.cluster import connect
from bert_data.engine.manifest import InputRecord
from bert_data.engine.threads import map_in_threads
from bert_data.errors import Refusal, RunFailure
from bert_data.readers.archives import member_name
from bert_data.readers.finding.skipped import SkippedFile
from bert_data.readers.input_files import InputFile
from bert_data.readers.languages import LIBRARY
from bert_data.readers.line_converter import needs_languages, needs_splitting

_BYTES_WORTH_A_CLUSTER = 1 << 30
_SECONDS_TO_ANSWER = 2
# With --max-documents, larger sources are known by the times and sizes of their files.
_BYTES_WORTH_HASHING = 64 << 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TextFiles:
    files: Sequence[InputFile]
    settings: CorpusSettings
    skipped: Sequence[SkippedFile] = ()  # what its inputs hold besides

    def __str__(self) -> str:
        return name_inputs(self.files)

    def fingerprinted(self, run: RunSettings) -> Self:
        """A copy whose files have their fingerprints. An archive's covers its members."""
        wholes = self._wholes()
        size = sum(it.size or 0 for it in wholes)
        if self.settings.max_documents and size > _BYTES_WORTH_HASHING:
            return self.stamped(run)
        return self._with_fingerprints(_fingerprint_all(wholes, run))

    def stamped(self, run: RunSettings) -> Self:
        """A copy whose files have fingerprints that take no reading."""
        stamped = map_in_threads(InputFile.stamped, self._wholes(), run.workers)
        return self._with_fingerprints(stamped)

    def _wholes(self) -> list[InputFile]:
        """Its archives, and the files that are in none."""
        return [*{it.location: it for it in (file.archive or file for file in self.files)}.values()]

    def _with_fingerprints(self, wholes: Iterable[InputFile]) -> Self:
        found = {it.location: it for it in wholes}

        def with_fingerprint(file: InputFile) -> InputFile:
            if not file.archive:
                return replace(found[file.location], path=file.path, number=file.number)
            archive = found[file.archive.location]
            fingerprint = archive.fingerprint and f"{archive.fingerprint}/{member_name(file)}"
            return replace(file, archive=archive, fingerprint=fingerprint)

        return replace(self, files=list(map(with_fingerprint, self.files)))

    @property
    def is_verbatim(self) -> bool:
        return self.settings.verbatim

    @property
    def file_names(self) -> list[str]:
        return [file.path for file in self.files]

    @property
    def libraries(self) -> list[str]:
        """The libraries whose versions affect which text is read, and how it is split."""
        settings = self.settings
        is_split = any(needs_splitting(file, settings) for file in self.files)
        are_used = {
            "sentencex": is_split,
            LIBRARY: any(needs_languages(file, settings) for file in self.files),
            "selectolax": settings.strip_html,
            "phonenumberslite": "phone" in settings.redact,
            "tlds": "email" in settings.redact or "url" in settings.redact,
        }
        return [name for name, is_used in are_used.items() if is_used]

    @cached_property
    def only_format(self) -> str | None:
        formats = {file.format for file in self.files}
        return formats.pop() if len(formats) == 1 else None

    def options(self) -> dict[str, Any]:
        """How it is read, for a manifest."""
        return asdict(self.settings) | {"input_format": self.only_format}

    def records(self) -> list[InputRecord]:
        return [InputRecord(it.path, it.size, it.fingerprint, it.format) for it in self.files]


def _fingerprint_all(input_files: Sequence[InputFile], run: RunSettings) -> list[InputFile]:
    local = [it for it in input_files if it.is_local_file]
    if run.scheduler and sum(it.size or 0 for it in local) > _BYTES_WORTH_A_CLUSTER:
        # Output that is finished needs no cluster, and only the fingerprints can tell.
        with suppress(RunFailure), connect(run.scheduler, _SECONDS_TO_ANSWER) as cluster:
            if cluster.has_workers:
                others = (it.fingerprinted() for it in input_files if not it.is_local_file)
                return [*cluster.map("Hashing", InputFile.fingerprinted, local), *others]
        _log.info(f"{name_inputs(local)}: is hashed here, as no worker of {run.scheduler} did it.")
    return list(map_in_threads(InputFile.fingerprinted, input_files, run.workers))


def name_inputs(inputs: Sequence[object]) -> str:
    """How a message names some inputs."""
    others = len(inputs) - 1
    return f"{inputs[0]}" + (f" (and {others:,} more)" if others else "")


def no_text_error(inputs: object) -> Refusal:
    return Refusal(f"{inputs}: the corpus holds no text", "check the input")
