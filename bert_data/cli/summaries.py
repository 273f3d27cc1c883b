"""The summary that each command prints when it is done, from its manifest."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from bert_data.cli.terminal import print_facts
from bert_data.display import commonest, counted, share, size
from bert_data.io import files
from bert_data.io.names import MODEL_FILE

if TYPE_CHECKING:
    from bert_data.readers.notes import SelectionCounts
    from bert_data.shards.manifest import ShardResults
    from bert_data.store.saved import StoreResults
    from bert_data.store.source_statistics import SourceStatistics
    from bert_data.store.statistics import CorpusStatistics

_ELECTRA_NEXT_STEP = "train with", "an ELECTRA trainer, which has a generator and a discriminator"


def prepare(manifest: dict[str, Any], arguments: dict[str, Any]) -> None:
    counts = manifest["statistics"]
    print_facts(
        f"Sentences in {arguments['output']}",
        [
            ("documents", f"{counts['documents']:,}"),
            ("sentences", f"{counts['sentences']:,}"),
            ("size", size(manifest["files"][0]["bytes"])),
            *reading_facts(manifest),
        ],
    )


def clean(manifest: dict[str, Any], arguments: dict[str, Any]) -> None:
    folder = arguments["output_dir"]
    command = f"bert-data encode {shlex.quote(_as_argument(folder))} --vocab NAME --output-dir DIR"
    print_facts(f"Cleaned text in {folder}", [*_cleaned_facts(manifest), ("next", command)])


def _cleaned_facts(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from bert_data.cleaned.results import CleanResults
    from bert_data.inspection.facts import eval_facts
    from bert_data.inspection.sources import cleaning_facts

    results = msgspec.convert(manifest, CleanResults)
    sources = results.sources
    kept = sum(source.documents for source in sources)
    dropped = sum(loss.documents for it in sources for loss in it.dropped.by_reason.values())
    yield "documents", f"{kept:,} kept, of {kept + dropped:,}" if dropped else f"{kept:,}"
    for source in sources:
        indent = "  " if len(sources) > 1 else ""
        if indent:
            sizes = f"{counted(source.documents, 'document')}, {size(source.bytes)} of text"
            yield f"source {source.name}", sizes
        taken = msgspec.to_builtins(
            {"selection": source.selection, "dropped": source.dropped.by_reason}
        )
        yield from ((indent + label, text) for label, text in cleaning_facts(taken))
    settings, duplicates = manifest["settings"], results.statistics.duplicate_documents
    if duplicates and not (settings["drop_duplicates"] or settings["drop_near_duplicates"]):
        yield "duplicates", f"{counted(duplicates, 'document')}, kept (see --drop-duplicates)"
    yield from skipped_facts(manifest)
    yield from eval_facts(sum(it.eval_documents for it in sources), results.eval_overlap or 0)
    names = {file.name for file in results.data_files}
    total = sum(file.bytes for file in results.files if file.name in names)
    yield "size", f"{size(total)} in {counted(len(names), 'file')}"


def build_vocab(manifest: dict[str, Any], arguments: dict[str, Any]) -> None:
    folder = arguments["output_dir"]
    vocab = shlex.quote(_as_argument(folder))
    command = f"bert-data create-pretraining FILES --vocab {vocab} --output-dir DIR"
    print_facts(f"Vocabulary in {folder}", [*_vocabulary_facts(manifest), ("next", command)])


def _vocabulary_facts(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from bert_data.commands.build_vocab import TrainingResults, TrainingSpec
    from bert_data.config.settings import DEFAULT_SOURCE, TokenizerSettings
    from bert_data.tokenizers.wordpiece.casing import describe_casing

    settings = msgspec.convert(manifest, TrainingSpec).options()
    results = msgspec.convert(manifest, TrainingResults)
    counts, sources = results.statistics, results.sources
    if [(it.name, it.passes) for it in sources] == [(DEFAULT_SOURCE, 1)]:
        sources = []  # Plain inputs are not a mix.
    yield "tokens", f"{counts.size:,} ({settings['algorithm']})"
    yield "trained on", counted(counts.words, "word")
    for source in sources:
        yield f"source {source.name}", f"{size(source.bytes)}, counted {source.passes:.4g} times"
        yield from ((f"  {label}", text) for label, text in _selected_facts(source.selection))
    yield "casing", describe_casing(TokenizerSettings.pick(settings))
    dropped = counts.dropped_characters
    yield "characters", f"{counts.characters:,} kept, {len(dropped):,} dropped"
    if dropped:
        yield "commonest dropped", commonest(dropped, 15)
    yield from skipped_facts(manifest) if sources else reading_facts(manifest)


def stream(path: str) -> None:
    """The plan of a run's file, and the command that trains on it."""
    from bert_data.inspection.plan import brief_plan_facts, describe_plan, warn_of_findings
    from bert_data.sampling.stream.opening import find_stream

    opened = find_stream(path, {})
    warn_of_findings(opened)
    train = f"bert-data train {shlex.quote(_as_argument(path))}"
    next_steps = [
        ("next", f"{train} --model NAME --output-dir DIR"),
        ("or, a new model", f"{train} --from-scratch --output-dir DIR"),
    ]
    if opened.phases[0].settings.instances.objective == "electra":
        next_steps = [_ELECTRA_NEXT_STEP]
    print_facts(f"Stream of {path}", [*brief_plan_facts(describe_plan(opened)), *next_steps])


def encode(manifest: dict[str, Any], arguments: dict[str, Any]) -> None:
    from bert_data.inspection.facts import eval_facts
    from bert_data.io.names import MEGATRON_PREFIX
    from bert_data.store.saved import StoreResults, StoreSpec

    folder = arguments["output_dir"]
    settings = msgspec.convert(manifest, StoreSpec).options()
    results = msgspec.convert(manifest, StoreResults)
    # Megatron's BERT trainer wants short sentences, and finds words by their ## pieces. It would
    # also train on what is held out.
    suits_megatron = _has_wordpiece_file(manifest) and not settings["verbatim"]
    suits_megatron &= not settings["eval_fraction"]
    data_path = shlex.quote(files.join(_as_argument(folder), MEGATRON_PREFIX))
    print_facts(
        f"Token store in {folder}",
        [
            *_corpus_facts(manifest, results, settings),
            *eval_facts(results.eval_documents, results.eval_overlap or 0),
            ("size", size(sum(file.bytes for file in results.files))),
            ("next", _command_for_shards(results, folder, settings["verbatim"])),
            ("or, to train", _command_to_train(folder, manifest)),
            *([("for Megatron", f"--data-path {data_path}")] if suits_megatron else []),
        ],
    )


def create_pretraining(manifest: dict[str, Any], arguments: dict[str, Any]) -> None:
    folder = arguments["output_dir"]
    print_facts(f"Shards in {folder}", _shard_facts(manifest, folder))


def reading_facts(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Lines on what was selected, scrubbed and skipped, for a command that has no filters."""
    from bert_data.readers.notes import ReadingStatistics

    yield from _selected_facts(msgspec.convert(manifest["statistics"], ReadingStatistics).selection)
    yield from skipped_facts(manifest)


def _selected_facts(selection: SelectionCounts) -> Iterator[tuple[str, str]]:
    from bert_data.inspection.sources import selection_facts

    yield from selection_facts(msgspec.to_builtins(selection))
    if documents := selection.other_languages.documents:
        yield "dropped", f"{documents:,} language"


def skipped_facts(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Lines on the input files and rows that were not read, by reason."""
    from bert_data.engine.manifest import SkippedFiles
    from bert_data.readers.finding.skipped import describe_skipped
    from bert_data.readers.notes import ReadingStatistics, describe_passed_over

    counts = msgspec.convert(manifest["skipped_files"], dict[str, SkippedFiles])
    yield from (("skipped", line) for line in describe_skipped(counts))
    statistics = msgspec.convert(manifest["statistics"], ReadingStatistics)
    if bad_rows := statistics.skipped_rows:
        yield "bad rows", f"{bad_rows:,}, passed over"
    if passed_over := statistics.passed_over:
        yield "passed over", describe_passed_over(passed_over)


def _corpus_facts(
    manifest: dict[str, Any], results: StoreResults | ShardResults, settings: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    from bert_data.inspection.sources import brief_facts, describe_sources

    corpus, sources = results.statistics, describe_sources(results.sources)
    # The sources are counted after cleaning. A manifest without them had no cleaning.
    parts: Sequence[SourceStatistics | CorpusStatistics] = results.sources or [corpus]
    documents, tokens = sum(it.documents for it in parts), sum(it.tokens for it in parts)
    if dropped := sum(loss["documents"] for it in sources for loss in it["dropped"].values()):
        yield "documents", f"{documents:,} kept, of {documents + dropped:,}"
    else:
        yield "documents", f"{corpus.documents:,} ({counted(corpus.sentences, 'sentence')})"
    duplicates = counted(corpus.duplicate_documents, "document")
    if settings["drop_duplicates"] or settings["drop_near_duplicates"]:
        duplicates += ", dropped"
    elif corpus.duplicate_documents:
        duplicates += ", kept (see --drop-duplicates)"
    # A store that was made without its duplicates has none left, and a line below counts them.
    if corpus.duplicate_documents or not any("duplicate" in it["dropped"] for it in sources):
        yield "duplicates", duplicates
    yield from brief_facts(sources)
    yield from skipped_facts(manifest)
    yield "tokens", f"{tokens:,}"
    unknown = sum(it.unknown_tokens for it in parts)
    yield "[UNK] rate", f"{share(unknown, tokens):.2%}"


def _shard_facts(manifest: dict[str, Any], folder: str) -> Iterator[tuple[str, str]]:
    from bert_data.engine.manifest import Manifest
    from bert_data.inspection.facts import packing_facts
    from bert_data.sampling.recipe import OBJECTIVES
    from bert_data.shards.manifest import ShardResults, ShardSpec
    from bert_data.shards.shard_format import layout_of, shard_format

    spec, results = msgspec.convert(manifest, ShardSpec), msgspec.convert(manifest, ShardResults)
    settings = spec.options()
    shards, train = results.shards, results.splits["train"]
    layout = layout_of(settings, results.keeps_segmentation)
    yield from _corpus_facts(manifest, results, settings)
    mean_length = share(train.tokens, train.instances)
    yield "instances", f"{train.instances:,} (mean length {mean_length:.1f})"
    yield from packing_facts(train.sequences or 0, train.instances, train.tokens)
    if held_out := results.splits.get("eval"):
        documents = counted(held_out.documents, "document")
        yield "eval", f"{counted(held_out.instances, 'more instance')}, from {documents}"
    if results.eval_overlap is not msgspec.UNSET:
        yield "eval overlap", f"{results.eval_overlap:.1%} of its 13-grams are in train"
    if label_names := OBJECTIVES[settings["objective"]].label_names:
        yield "label balance", f"{share(train.label_1, train.instances):.1%} {label_names[1]}"
    if layout.may_have_pairs:
        offered = settings["dupe_factor"] * train.corpus_tokens
        yield (
            "truncated",
            f"{share(train.truncated_tokens, offered):.1%} of the text in each pass",
        )
    rate = f"{train.masking_rate:.2%}"
    yield "masking rate", rate if layout.max_predictions_per_seq else "none; the loaders can mask"
    total = sum(shard.bytes for shard in shards)
    yield "size", f"{size(total)} in {counted(len(shards), 'shard')}"
    output = shard_format(settings["format"])
    yield output.how_to_load(folder, layout)
    if layout.is_packed:
        yield "batch with", "bert_data.Collator(model.config), or attention crosses the sequences"
    if trainer := output.describe_trainer(folder, layout, Manifest(spec, results)):
        yield trainer
    if settings["objective"] != "electra":
        yield "next", _command_to_train(folder, manifest)
    elif not trainer:
        yield _ELECTRA_NEXT_STEP


def _command_to_train(data: str, manifest: dict[str, Any]) -> str:
    """It goes on from the model that the vocabulary is of. A vocabulary of no model starts one."""
    model = ["--from-scratch"]
    if hub := manifest["vocabulary"].get("hub"):
        model = ["--model", hub["model"]]
    elif any(file["name"] == MODEL_FILE for file in manifest["files"]):
        model = ["--model", "NAME"]
    return shlex.join(["bert-data", "train", _as_argument(data), *model, "--output-dir", "DIR"])


def _command_for_shards(store: StoreResults, folder: str, is_verbatim: bool) -> str:
    """A command that makes shards of a store, with any options that its text requires."""
    from bert_data.config.settings import GuardSettings
    from bert_data.inspection.checks import check_documents

    command = ["bert-data", "create-pretraining", _as_argument(folder), "--output-dir", "DIR"]
    limits = GuardSettings()
    counts = store.statistics
    if is_verbatim or any(it.stops for it in check_documents(counts, "nsp", limits, store.sources)):
        command += ["--objective", "mlm"]
    if share(counts.unknown_tokens, counts.tokens) > limits.max_unk_rate:
        command += ["--max-unk-rate", "1"]
    return shlex.join(command)


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _has_wordpiece_file(manifest: dict[str, Any]) -> bool:
    return any(file["name"] == "vocab.txt" for file in manifest["files"])
