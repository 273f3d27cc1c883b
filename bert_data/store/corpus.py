"""The corpus of a run: its sources, each made of text, saved token stores or both."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple

from bert_data.config.settings import (
    DEFAULT_SOURCE,
    CorpusSettings,
    InheritanceSettings,
    MaskSettings,
    RunSettings,
    TokenizerSettings,
)
from bert_data.config.weights import Weight
from bert_data.engine.job import Job
from bert_data.engine.manifest import InputRecord, SourceRecord
from bert_data.errors import Refusal, UsageError
from bert_data.io import files
from bert_data.io.files import StrPath
from bert_data.readers.finding.cleaned_folder import (
    CleanedFolder,
    CleanedText,
    find_cleaned,
    refuse_options_for_raw_text,
)
from bert_data.readers.finding.finder import FileFinder
from bert_data.readers.finding.our_files import vocabulary_paths
from bert_data.readers.finding.skipped import SkippedFile, report_skipped
from bert_data.readers.notes import Amount, SelectionCounts
from bert_data.readers.provenance import Exclusion, Provenance, TextOptions
from bert_data.readers.source import Source, check_together
from bert_data.readers.text_files import TextFiles, name_inputs, no_text_error
from bert_data.store import saved_inputs
from bert_data.store.decoding import decode_store
from bert_data.store.inheritance import Parent, ensure_provenance, inherit_text_options
from bert_data.store.saved import SavedStore
from bert_data.store.source_statistics import Dropped
from bert_data.store.statistics import TextNotes
from bert_data.store.tokenizing import OpenInput, OtherLanguages, store_text
from bert_data.store.view import Segment, StoreView
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.tokenizer import Tokenizer

_log = logging.getLogger(__name__)


class SourcePart(NamedTuple):
    """Some text, or one source of a saved store."""

    input: TextFiles | SavedStore
    source: int = 0  # its number there

    def get_text_options(self) -> tuple[TextOptions, ...]:
        if isinstance(self.input, TextFiles):
            return (TextOptions.from_settings(self.input.options()),)
        source_name = self.input.results.sources[self.source].name
        return Parent.from_input(self.input, source_name).text_options


@dataclass(frozen=True)
class FoundSource:
    """A source whose inputs have been found."""

    name: str
    weight: Weight
    parts: list[SourcePart]

    def input_records(self) -> list[InputRecord]:
        return [record for part in self.parts for record in part.input.records()]

    def reading_options(self) -> dict[str, Any]:
        """How its text is read. A store's own manifest says how its text was."""
        texts = [text.options() for text, _ in self.parts if isinstance(text, TextFiles)]
        if not texts:
            return {}
        # A later run skips the kinds that are recorded here, so every text must have had them.
        kinds = [
            kind
            for kind in texts[0]["redact"]
            if all(kind in options["redact"] for options in texts)
        ]
        return texts[0] | {"redact": tuple(kinds)}

    @cached_property
    def text_options(self) -> tuple[TextOptions, ...]:
        """Each distinct way in which part of its text is processed."""
        return tuple(
            dict.fromkeys(chain.from_iterable(map(SourcePart.get_text_options, self.parts)))
        )

    def dropped_earlier(self) -> list[Dropped]:
        """What cleaning took from its stores when they were made."""
        stored = ((it, number) for it, number in self.parts if isinstance(it, SavedStore))
        return [store.results.sources[number].dropped for store, number in stored]


@dataclass(frozen=True)
class Corpus:
    sources: Sequence[FoundSource]
    defaults: CorpusSettings
    skipped: Sequence[SkippedFile]
    parents: Sequence[Parent]  # its stores and cleaned directories
    inherits: bool  # whether its new text inherits from those

    def __str__(self) -> str:
        return name_inputs(self.inputs)

    @property
    def inputs(self) -> list[TextFiles | SavedStore]:
        """Each text and each store, once."""
        return [*{id(it): it for source in self.sources for it, _ in source.parts}.values()]

    @property
    def texts(self) -> list[TextFiles]:
        return [each for each in self.inputs if isinstance(each, TextFiles)]

    @property
    def stores(self) -> list[SavedStore]:
        return [each for each in self.inputs if isinstance(each, SavedStore)]

    @property
    def file_names(self) -> list[str]:
        """The files that an origin's `file` is an index into."""
        return [name for each in self.inputs for name in each.file_names]

    def first_file(self, input: TextFiles | SavedStore) -> int:
        """The place of an input's first file in `file_names`."""
        earlier = takewhile(lambda each: each is not input, self.inputs)
        return sum(len(each.file_names) for each in earlier)

    @property
    def libraries(self) -> list[str]:
        """The libraries whose versions affect how the text is split into sentences."""
        return [name for text in self.texts for name in text.libraries]

    @property
    def is_verbatim(self) -> bool:
        return any(each.is_verbatim for each in self.inputs)

    @property
    def split_inputs(self) -> list[SavedStore | CleanedText]:
        """The inputs that may have been made with an --eval-fraction."""
        return [each for each in self.inputs if isinstance(each, SavedStore | CleanedText)]

    @property
    def only_folder(self) -> SavedStore | CleanedFolder | None:
        """The store or the cleaned folder that is all of it, if there is one."""
        first, *others = (it.folder if isinstance(it, CleanedText) else it for it in self.inputs)
        is_alone = all(other == first for other in others)
        return first if is_alone and not isinstance(first, TextFiles) else None

    def with_texts(self, convert: Callable[[TextFiles], TextFiles]) -> Corpus:
        """The same corpus, with each text replaced."""

        def converted(part: SourcePart) -> SourcePart:
            return SourcePart(convert(part.input)) if isinstance(part.input, TextFiles) else part

        sources = [replace(it, parts=list(map(converted, it.parts))) for it in self.sources]
        return replace(self, sources=sources)

    def input_records(self) -> list[InputRecord]:
        return [record for source in self.sources for record in source.input_records()]

    def source_records(self) -> list[SourceRecord]:
        return [
            SourceRecord(
                it.name,
                it.weight.repeat,
                len(it.input_records()),
                it.reading_options(),
                it.weight.share,
            )
            for it in self.sources
        ]

    def reading_options(self) -> dict[str, Any]:
        """For a manifest's settings: how the only source is read, or else the command's options."""
        if len(self.sources) == 1:
            return self.sources[0].reading_options()
        return asdict(self.defaults) if self.texts else {}

    @property
    def redactions(self) -> list[tuple[str, ...]]:
        """Each set of kinds that some of it is redacted of."""
        return sorted(
            {options.redact for source in self.sources for options in source.text_options}
        )

    def lacks_exclusion(self, exclusion: Exclusion) -> bool:
        """Whether it has raw text, or cleaned text that lacks this exclusion of a store."""
        if not all(isinstance(text, CleanedText) for text in self.texts):
            return True
        owners = [parent for parent in self.parents if parent.has_exclusion(exclusion)]
        heirs = [parent for parent in self.parents if not parent.is_store and parent not in owners]
        return bool(heirs) and any(owner.is_store for owner in owners)

    def make_provenance(self, exclusions: Sequence[Exclusion]) -> Provenance:
        """The provenance of an output that is made from it with these exclusions."""
        parents = self.parents if self.inherits else ()
        return Provenance(
            {source.name: source.text_options for source in self.sources},
            tuple(exclusions),
            tuple(path for parent in parents for path in parent.provenance.missing_stores),
        )

    def open(self, job: Job, tokenizer: Tokenizer | None, keeps_text: bool) -> OpenCorpus:
        """Read the text and check the saved stores. With no tokenizer, the ids are its bytes."""
        opened = {}
        notes = TextNotes()
        first_file = 0
        for each in self.inputs:
            if isinstance(each, TextFiles):
                input = store_text(job, each, tokenizer, keeps_text)
            else:
                assert tokenizer
                store = saved_inputs.open_checked(job, each, tokenizer)
                text = decode_store(job, store, tokenizer, first_file) if keeps_text else None
                input = OpenInput(store, text, each.notes)
            notes.add(input.notes)
            opened[id(each)] = input, first_file
            first_file += len(each.file_names)

        segments, not_read = [], []
        selections = [SelectionCounts() for _ in self.sources]
        for number, source in enumerate(self.sources):
            for each, number_there in source.parts:
                input, first_file = opened[id(each)]
                selection = input.notes.reading.selection
                if isinstance(each, SavedStore):
                    selection = each.results.sources[number_there].selection
                selections[number].add(selection)
                if others := input.other_languages:
                    not_read.append(NotRead(others, selection.other_languages, number, first_file))
                stored_text = input.store.open()
                documents = stored_text.documents_by_source().get(number_there)
                if documents and stored_text.tokens_of(documents):
                    segments.append(Segment(input.store, documents, number, first_file, input.text))
                elif isinstance(each, TextFiles) and len(source.parts) == 1 < len(self.sources):
                    raise Refusal(f"{each}: source {source.name} holds no text", "check its inputs")
            selections[number].partly_redacted = [
                kind
                for kind in selections[number].redactions
                if not all(kind in options.redact for options in source.text_options)
            ]
            stored = (it.results.sources[n] for it, n in source.parts if isinstance(it, SavedStore))
            if any(it.documents and not it.selection.bytes_left for it in stored):
                selections[number].bytes_left = 0  # Format 2 counted none, so the sum is unknown.
        if not segments:
            raise no_text_error(self)
        names = [source.name for source in self.sources]
        unknown_id = tokenizer.special_ids.unk if tokenizer else None
        view = StoreView.of_segments(segments)
        parts = (part for source in self.sources for part in source.parts)
        has_store = any(isinstance(part.input, SavedStore) for part in parts)
        store_tokenizer = tokenizer if has_store else None
        return OpenCorpus(
            view, names, self.file_names, unknown_id, notes, selections, not_read, store_tokenizer
        )


class NotRead(NamedTuple):
    """The documents of one input that are in other languages, and how to number their origins."""

    documents: OtherLanguages
    amount: Amount
    source: int
    first_file: int


class OpenCorpus(NamedTuple):
    """A view of all documents that were read, and what was noted on the way."""

    view: StoreView
    source_names: list[str]
    file_names: list[str]
    unknown_id: int | None
    notes: TextNotes
    selections: list[SelectionCounts]  # for each source
    other_languages: list[NotRead]
    store_tokenizer: Tokenizer | None  # the run's tokenizer, if any input is a saved store


def open_corpus(
    wanted: Sequence[Source],
    options: Mapping[str, Any],
    output: str,
    vocab: StrPath | None = None,
    takes_stores: bool = True,
    with_eval: bool = True,
    replaces_cleaned: bool = False,
    replaces_store: bool = False,
) -> Corpus:
    """Find the inputs. Raises on any fault that shows before reading them.

    `with_eval` is whether a cleaned folder's eval split is read too. With `replaces_cleaned`, the
    cleaned text at `output` is the command's own, and no input; `replaces_store` is the same for a
    store.
    """

    @cache
    def find_stores(path: str) -> list[SavedStore]:
        is_own = replaces_store and files.canonical(path) == files.canonical(output)
        stores = saved_inputs.find_stores(path) if takes_stores and not is_own else []
        return list(map(ensure_provenance, stores))

    @cache
    def cleaned_at(path: str) -> CleanedFolder | None:
        if find_stores(path):
            return None
        cleaned = find_cleaned(path, own=output if replaces_cleaned else None)
        return ensure_provenance(cleaned) if cleaned else None

    def list_parents(source: Source) -> list[Parent]:
        inputs = (it for path in source.inputs for it in (*find_stores(path), cleaned_at(path)))
        return [Parent.from_input(input, source.name) for input in inputs if input]

    def inherit_options(source: Source, is_cleaned: bool) -> Source:
        """Raw text inherits from any parent, and cleaned text only from stores.

        The parents in its own source take precedence over those in the other sources.
        """
        for candidates in (list_parents(source), parents) if inherits else ():
            if eligible := [parent for parent in candidates if parent.is_store or not is_cleaned]:
                return inherit_text_options(source, eligible, options)
        return source

    def texts_of(source: Source, paths: Iterable[str], finder: FileFinder) -> Iterator[TextFiles]:
        for cleaned, same in groupby(paths, cleaned_at):
            if cleaned:
                folder = cleaned.for_table(source.name)
                asked = {**source.defaults, **inherit_options(source, is_cleaned=True).reading}
                yield from (
                    it for _ in same for it in finder.cleaned_texts(folder, asked, with_eval)
                )
            elif text := inherit_options(source, is_cleaned=False).find_text([*same], finder):
                yield text

    run = RunSettings.pick(options)
    inherits = InheritanceSettings.pick(options).inherit
    parents = [parent for source in wanted for parent in list_parents(source)]
    sources: dict[str, FoundSource] = {}
    skipped: list[SkippedFile] = []
    given_to_options = option_files(vocab, options)
    for source in wanted:
        finder = FileFinder(output, given_to_options)
        inputs: list[TextFiles | SavedStore] = []
        for is_store, paths in groupby(source.inputs, lambda path: bool(find_stores(path))):
            if is_store:
                stores = [store for path in paths for store in find_stores(path)]
                inputs += [store for store in stores if finder.take_store(store.folder)]
            else:
                inputs += [text.fingerprinted(run) for text in texts_of(source, paths, finder)]
        skipped += finder.skipped
        stores = [each for each in inputs if isinstance(each, SavedStore)]
        if len(stores) == len(inputs):
            saved_inputs.refuse_other_options(
                stores, CorpusSettings.pick(source.reading), source.reading
            )
        store_parents = [Parent.from_input(store, source.name) for store in stores]
        saved_inputs.check_redaction(store_parents, source.settings_for(()))
        saved_inputs.check_selection(stores, source.settings_for(()))
        refuse_options_for_raw_text(
            [it for it in inputs if isinstance(it, TextFiles)], source.reading
        )
        for each in inputs:
            for name, weight, part in _by_source(each, source):
                found = sources.setdefault(name, FoundSource(name, weight, []))
                if found.weight != weight:
                    raise UsageError(
                        f"{each}: gives {name} {weight}, and another input {found.weight}",
                        "set it in a [[source]] table, with --sources",
                    )
                found.parts.append(part)
    report_skipped(skipped)
    corpus = Corpus([*sources.values()], CorpusSettings.pick(options), skipped, parents, inherits)
    _check_inputs(corpus, has_tables=wanted[0].name is not None)
    return corpus


def option_files(vocab: StrPath | None, options: Mapping[str, Any]) -> list[str]:
    """The paths that `--vocab` and `--mask-weights` read."""
    weights = MaskSettings.pick(options).mask_weights
    return vocabulary_paths(vocab) + ([weights] if weights else [])


def tokenizer_for(corpus: Corpus, vocab: StrPath | None, options: Mapping[str, Any]) -> Tokenizer:
    if corpus.stores:
        tokenizer = saved_inputs.common_tokenizer(corpus.stores, vocab, options)
    elif vocab is not None:
        tokenizer = open_tokenizer(vocab).with_options(TokenizerSettings.pick(options))
    else:
        raise UsageError("--vocab is missing", "only a token store, from `encode`, needs none")
    tokenizer = tokenizer.for_pretraining()
    if corpus.texts:
        tokenizer.prepare_encoder()
    return tokenizer


def _by_source(
    input: TextFiles | SavedStore, source: Source
) -> Iterator[tuple[str, Weight, SourcePart]]:
    """What an input holds, each with the name and weight of the source that it goes to.

    As a plain INPUT, a store keeps its sources. A table takes the one of its own name, or else all.
    """
    if isinstance(input, CleanedText) and not source.name:
        yield input.source.name, input.source.weight, SourcePart(input)
        return
    if isinstance(input, TextFiles):
        yield source.name or DEFAULT_SOURCE, source.weight, SourcePart(input)
        return
    stored = input.results.sources
    same_name = [number for number, each in enumerate(stored) if each.name == source.name]
    if source.name and not same_name and len(stored) > 1:
        names = ", ".join(each.name for each in stored)
        _log.warning(f"{input}: has no source {source.name}, so that takes all it has ({names})")
    for number in same_name or range(len(stored)):
        weight = source.weight if source.name else stored[number].weight
        yield source.name or stored[number].name, weight, SourcePart(input, number)


def _check_inputs(corpus: Corpus, has_tables: bool) -> None:
    if has_tables and corpus.texts:
        defaults = {name: getattr(corpus.defaults, name) for name in corpus.defaults.changed()}
        refuse_options_for_raw_text(corpus.texts, defaults)
        parts = ((source.name, it) for source in corpus.sources for it, _ in source.parts)
        check_together(
            [(name, it) for name, it in parts if isinstance(it, TextFiles)], corpus.defaults
        )
    elif has_tables:
        saved_inputs.refuse_other_options(corpus.stores, corpus.defaults, corpus.defaults.changed())
    texts = {file.fingerprint for text in corpus.texts for file in text.files} - {None}
    for store in corpus.stores:
        made_from = (each for each in store.spec.inputs if not each.is_excluded)
        if both := [each.path for each in made_from if each.fingerprint in texts]:
            _log.warning(f"{store}: was made from {both[0]}, which is read too; name only one")
