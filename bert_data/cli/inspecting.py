"""The commands that read finished output, or a run's stream: `inspect`, `stats` and `validate`."""

import json
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from bert_data.cli import summaries
from bert_data.cli.terminal import note, print_facts, progress_bars
from bert_data.display import counted, printable, share
from bert_data.errors import BertDataError, UsageError
from bert_data.io.names import TRAIN_STREAM_FILE

if TYPE_CHECKING:
    from bert_data.inspection.dataset import Dataset
    from bert_data.readers.finding.cleaned_folder import CleanedFolder
    from bert_data.sampling.stream.rows import Stream

_HOW_TO_MEND = "move stray files away, and run the command that wrote the folder again"

_paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
_split_option = click.option(
    "--split", metavar="train|eval", help="Default: train; for validate, all."
)
_vocab_option = click.option(
    "--vocab",
    metavar="VOCAB",
    help="Decode with this vocabulary. Default: the one beside the data.",
)


def _row_number(text: str) -> int:
    """A row's number, as it is printed or as `tokens` is written: 1,000,000 or 1e6."""
    with suppress(ValueError):
        if (number := float(text.replace(",", ""))) >= 0 and number.is_integer():
            return int(number)
    raise ValueError(f"{text!r} is not a whole number from 0 up")


@click.command()
@_paths_argument
@click.option(
    "--start", type=_row_number, default="0", metavar="ROW", help="Begin at this row, from 0."
)
@click.option("--limit", type=click.IntRange(0), default=5, show_default=True, help="How many.")
@click.option("--source", metavar="NAME", help="Only instances of this source.")
@click.option("--grep", metavar="TEXT", help="Only instances that hold this text.")
@click.option("--tokens", "as_tokens", is_flag=True, help="List tokens instead of running text.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object per line.")
@_split_option
@_vocab_option
def inspect(
    paths: tuple[str, ...],
    start: int,
    limit: int,
    source: str | None,
    grep: str | None,
    as_tokens: bool,
    as_json: bool,
    split: str | None,
    vocab: str | None,
) -> None:
    """Show instances as text, with their masks and origins.

    PATH is an output folder, a run's TOML file, or any TFRecord files or glob.

    \b
    The rows of a step whose loss spiked:
      bert-data inspect trained/train_stream.toml --start 1,280,000 --limit 256
    """
    from bert_data.inspection.instance_view import LEGEND

    _refuse_what_has_no_instances(paths)
    data = _open(paths, split, vocab, source)
    if start:  # Without a manifest, counting the instances reads them all.
        if start >= len(data):
            raise UsageError(
                f"{paths[0]}: --start {start:,} is past the end of its {counted(len(data), 'row')}",
                f"give a row from 0 to {len(data) - 1:,}",
            )
        data = data[start:]
    is_search = source is not None or grep is not None
    shown = 0
    for instance in data._matches(grep, source, limit) if is_search else islice(data, limit):
        if as_json:
            click.echo(json.dumps(instance.to_dict()))
        else:
            click.echo(f"#{instance._index}  {instance._as_tokens() if as_tokens else instance}\n")
        shown += 1
    if is_search and limit and not shown:
        note("No instance matches.")
    elif not as_json:
        note(LEGEND)


@click.command()
@_paths_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--html", metavar="FILE", help="Also write a self-contained report.")
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    default=256,
    show_default=True,
    help="For steps per epoch.",
)
@click.option("--source", metavar="NAME", help="With a run's --split eval: whose eval set.")
@_split_option
@_vocab_option
def stats(
    paths: tuple[str, ...],
    as_json: bool,
    html: str | None,
    batch_size: int,
    source: str | None,
    split: str | None,
    vocab: str | None,
) -> None:
    """Measure a dataset, and flag what looks unhealthy.

    PATH is an output folder, a token store, cleaned text, or any TFRecord files or glob. It may
    also be a run's TOML file, whose plan is shown too.
    """
    from bert_data.sampling.stream.opening import is_run_file

    if source is not None and not (split == "eval" and is_run_file(paths)):
        raise UsageError(
            "--source chooses an eval set of a run's file", "leave it out, or add --split eval"
        )
    if cleaned := _cleaned_folder(paths, split=split, vocab=vocab, html=html):
        _describe_cleaned(cleaned, as_json)
        return
    from bert_data.inspection.dataset import report_with_examples
    from bert_data.inspection.report import store_report, write_report
    from bert_data.inspection.statistics import describe_store
    from bert_data.shards.shard_set import find_manifest
    from bert_data.store.saved import find_store

    store = find_store(paths[0]) if len(paths) == 1 and not find_manifest(paths) else None
    if store:
        statistics = describe_store(store)
        body = partial(store_report, statistics)
    else:
        data = _open(paths, split, vocab, source)
        statistics = data.stats(batch_size)
        body = partial(report_with_examples, statistics, data)
    if as_json:
        click.echo(json.dumps(statistics))
    else:
        _print_statistics(statistics)
    for warning in statistics["warnings"]:
        note(f"Warning: {warning}")
    if html:
        write_report(html, statistics["name"], body())
        note(f"Wrote {html}")


@click.command()
@_paths_argument
@_split_option
@_vocab_option
def validate(paths: tuple[str, ...], split: str | None, vocab: str | None) -> None:
    """Check every record, and a folder against its manifest.

    PATH is an output folder, a token store, cleaned text, or any TFRecord files or glob. Of a
    run's TOML file, the options and the stores are checked. Exits 1 on a fault.
    """
    if cleaned := _cleaned_folder(paths, split=split, vocab=vocab):
        _validate_cleaned(cleaned)
        return
    from bert_data.inspection import validation

    if stream := _run_stream(paths, split, vocab):
        found = validation.validate_stream(stream)
    else:
        with progress_bars() as progress:
            found = validation.validate(paths, split, vocab, progress)
    for fault in found.faults:
        click.echo(printable(fault))
    parts = [f"a store of {counted(store.tokens, 'token')}" for store in found.stores]
    if found.shards:
        parts.append(f"{counted(found.records, 'record')} in {counted(found.shards, 'shard')}")
    checked = " and ".join(parts)
    if found.fault_count:
        raise BertDataError(f"{counted(found.fault_count, 'fault')} in {checked}", _HOW_TO_MEND)
    options = f"the options of {counted(len(stream.phases), 'phase')}, and " if stream else ""
    click.echo(f"{options}{checked}: no faults")


def _open(
    paths: tuple[str, ...], split: str | None, vocab: str | None, source: str | None
) -> Dataset:
    """Shards, or a run's stream. `source` chooses among a run's eval sets."""
    from bert_data.inspection.dataset import Dataset, open_dataset
    from bert_data.inspection.stream_backend import StreamBackend

    if stream := _run_stream(paths, split, vocab):
        return Dataset(StreamBackend(stream.eval_stream(source) if split == "eval" else stream))
    return open_dataset(paths, split, vocab=vocab)


def _run_stream(paths: tuple[str, ...], split: str | None, vocab: str | None) -> Stream | None:
    """The stream of a run's file, if the paths name just that."""
    from bert_data.sampling.stream.opening import find_stream, is_run_file

    if not is_run_file(paths):
        return None
    if vocab is not None:
        raise UsageError(f"{paths[0]}: has the vocabulary of its stores", "leave out --vocab")
    if split not in (None, "train", "eval"):
        raise UsageError(f"{paths[0]}: has no {split!r} split", "choose train or eval")
    return find_stream(paths, {})


def _refuse_what_has_no_instances(paths: tuple[str, ...]) -> None:
    from bert_data.shards.shard_set import find_manifest
    from bert_data.store.saved import find_store

    if _cleaned_folder(paths):
        raise UsageError(
            f"{paths[0]}: is cleaned text, and has no instances yet",
            "make them with `bert-data create-pretraining`, or see `bert-data stats` of it",
        )
    if not find_manifest(paths) and (stores := [*filter(find_store, paths)]):
        inputs = json.dumps(stores, ensure_ascii=False)
        raise BertDataError(
            f"{stores[0]}: is a token store, which holds no instances until a run gives their "
            "length and masks",
            f"inspect the {TRAIN_STREAM_FILE} in a trained model's folder, or a TOML file with "
            f"[stream] and inputs = {inputs}, or see `bert-data stats` of the store",
        )


def _cleaned_folder(paths: tuple[str, ...], **options: str | None) -> CleanedFolder | None:
    """The folder that `clean` wrote, if the paths name just that. It takes none of the options."""
    from bert_data.readers.finding.cleaned_folder import find_cleaned
    from bert_data.shards.shard_set import find_manifest
    from bert_data.store.saved import find_store

    cleaned = find_cleaned(paths[0]) if len(paths) == 1 else None
    if not cleaned or find_manifest(paths) or find_store(paths[0]):
        return None
    for name in (name for name, value in options.items() if value is not None):
        raise UsageError(
            f"{paths[0]}: is cleaned text, and --{name} is for what is made of that",
            "leave it out, or name a store or shards",
        )
    return cleaned


def _describe_cleaned(folder: CleanedFolder, as_json: bool) -> None:
    from bert_data.cleaned.results import manifest_of

    manifest = manifest_of(folder)
    if as_json:
        figures = {key: manifest.get(key) for key in ("statistics", "sources", "eval_overlap")}
        click.echo(json.dumps({"name": folder.root} | figures))
    else:
        summaries.clean(manifest, {"output_dir": folder.root})


def _validate_cleaned(folder: CleanedFolder) -> None:
    from bert_data.cleaned.results import faults_in

    faults = list(faults_in(folder))
    for fault in faults:
        click.echo(printable(fault))
    listed = folder.results.data_files
    documents = counted(sum(file.documents for file in listed), "cleaned document")
    checked = f"{documents} in {counted(len(listed), 'file')}"
    if faults:
        raise BertDataError(f"{counted(len(faults), 'fault')} in {checked}", _HOW_TO_MEND)
    click.echo(f"{checked}: no faults")


def _print_statistics(statistics: dict[str, Any]) -> None:
    from bert_data.inspection.facts import length_bins, report_facts, store_facts
    from bert_data.inspection.plan import phase_facts, plan_facts
    from bert_data.inspection.sources import source_facts

    title = statistics["name"]
    if plan := statistics.get("plan"):
        print_facts(title, plan_facts(plan))
        for number, phase in enumerate(plan["phases"], 1):
            print_facts(f"Phase {number}", phase_facts(phase))
        title = "Measured"
    if "instances" in statistics:
        print_facts(title, report_facts(statistics))
        bins = length_bins(statistics, 8)
        rows = [(low, high, share(n, sum(it[2] for it in bins))) for low, high, n in bins]
        print_facts(
            "Lengths of packed sequences" if statistics["sequences"] else "Lengths",
            [(f"{a}-{b}", f"{x:6.1%} {'█' * round(40 * x)}") for a, b, x in rows],
        )
    else:
        print_facts(title, store_facts(statistics))
    for source in statistics["sources"] or ():
        print_facts(f"Source {source['name']}", source_facts(source))
