"""The commands that apply or change a vocabulary: `tokenize`, and those under `vocab`."""

import json
import sys
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
import cloup

from bert_data.cli.options import (
    inputs_argument,
    output_dir_option,
    paths,
    settings_options,
    vocab_option,
)
from bert_data.cli.summaries import reading_facts
from bert_data.cli.terminal import print_facts, progress_bars
from bert_data.config import settings
from bert_data.display import commonest, counted, printable, share
from bert_data.errors import UsageError

_SCRIPTS_SHOWN = 8
_PIECES_SHOWN = 10


@cloup.command()
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@cloup.option_group(
    "The vocabulary, and what to print",
    vocab_option,
    cloup.option("--ids", is_flag=True, help="Print ids instead of pieces."),
    cloup.option(
        "--style", type=click.Choice(["clip", "gpt2"]), help="For BPE. Default: recognized."
    ),
    cloup.option(
        "--json", "as_json", is_flag=True, help="Print all lines as one model-ready batch."
    ),
    cloup.option(
        "--pairs", is_flag=True, help="In a batch, each line is two texts with a tab between."
    ),
)
@settings_options(settings.TOKENIZE)
def tokenize(
    inputs: tuple[str, ...],
    vocab: str,
    ids: bool,
    style: str | None,
    as_json: bool,
    pairs: bool,
    **options: Any,
) -> None:
    """Print each line's pieces, a line out for each line in.

    With no INPUT, reads standard input. The output is UTF-8.
    """
    from bert_data.commands.tokenize import LineTokenizer

    batch = settings.BatchSettings.pick(options)
    if not as_json and (pairs or batch != settings.BatchSettings()):
        raise UsageError("pairs, padding and truncation apply to a batch", "add --json")
    tokenizer = LineTokenizer(inputs or "-", vocab, style, options)
    if as_json:
        click.echo(json.dumps(tokenizer.batch(batch, pairs)))
        return
    for block in tokenizer.lines(ids):
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()


@cloup.group()
def vocab() -> None:
    """Judge, extend or convert a vocabulary."""


@vocab.command()
@inputs_argument
@cloup.option_group(
    "The vocabularies, and what to print",
    cloup.option(
        "--vocab", "vocabs", required=True, multiple=True, metavar="VOCAB", help="Repeatable."
    ),
    cloup.option(
        "--json", "as_json", is_flag=True, help="Print a list, an object for each vocabulary."
    ),
)
@settings_options(settings.REPORT_VOCAB)
def report(as_json: bool, **arguments: Any) -> None:
    """Compare vocabularies on a corpus."""
    from bert_data.commands.report_vocab import report_vocab

    with progress_bars() as progress:
        results = report_vocab(**arguments, progress=progress)
    if as_json:
        click.echo(json.dumps(results))
        return
    scripts = list(islice(results[0]["scripts"], _SCRIPTS_SHOWN))
    columns = [dict(_figures(result, scripts)) for result in results]
    click.echo(" " * 24 + "".join(f"{f'({n})':>14}" for n in range(1, len(results) + 1)))
    for name in columns[0]:
        click.echo(printable(f"{name:<24}" + "".join(f"{column[name]:>14}" for column in columns)))
    for number, result in enumerate(results, 1):
        shattered = map(_first_pieces, islice(result["shattered_words"].values(), 4))
        examples = {
            "unknown": commonest(result["unknown_words"]),
            "shattered": " | ".join(shattered),
            "unused": " ".join(result["unused_as_text"][:12]),
        }
        click.echo()
        print_facts(
            f"({number}) {result['vocab']}",
            [
                (name, unicodedata.normalize("NFC", text) or "none")
                for name, text in examples.items()
            ],
        )


@vocab.command()
@inputs_argument
@paths(vocab_option, output_dir_option)
@settings_options(settings.EXTEND_VOCAB)
def extend(**arguments: Any) -> None:
    """Add a corpus's most useful pieces to a pretrained vocabulary. No other id changes."""
    from bert_data.commands.extend_vocab import extend_vocab

    with progress_bars() as progress:
        manifest = extend_vocab(**arguments, progress=progress)
    counts = manifest["statistics"]
    appended = counts["appended"]
    print_facts(
        f"Vocabulary in {arguments['output_dir']}",
        [
            ("tokens", f"{counts['size']:,}"),
            (
                "added",
                f"{len(counts['added']) - appended:,} in [unused] slots, {appended:,} appended",
            ),
            ("first added", " ".join(counts.get("examples") or counts["added"][:12]) or "none"),
            *_gain_facts(counts),
            *reading_facts(manifest),
            (
                "next",
                f"`bert-data encode` with --vocab {arguments['output_dir']}, then `bert-data "
                "train`, which gives the model the new tokens",
            ),
        ],
    )


@vocab.command()
@click.argument("model", metavar="FILE")
@paths(
    output_dir_option,
    cloup.option("--overwrite", is_flag=True, help="Replace the output of an earlier run."),
)
@settings_options((settings.TokenizerSettings,))
def convert(**arguments: Any) -> None:
    """Make a new model's vocabulary of a SentencePiece .model or .vocab.

    Its ids are new, and fit no existing model. To go on training one, pass its name as --vocab.
    """
    from bert_data.commands.convert_vocab import convert_vocab

    counts = convert_vocab(**arguments, progress=None)["statistics"]
    print_facts(
        f"Vocabulary in {arguments['output_dir']}",
        [
            ("tokens", f"{counts['size']:,}"),
            ("converted", counted(counts["converted"], "piece")),
            ("unreachable", f"{counts['unreachable']:,} of them, as BERT's tokenizer splits words"),
            (
                "ids",
                "are new, and fit no existing model; to train one on, give its name as --vocab",
            ),
        ],
    )


def _gain_facts(counts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not (documents := counts.get("held_out_documents")):
        yield "gain", "not measured, as no document was held out; run `vocab report` on other text"
        return
    before, after = counts["before"], counts["after"]
    gain = share(before["cost"] - after["cost"], before["cost"])
    held_out = counted(documents, "held-out document")
    yield "gain", f"{gain:.1%} on {held_out}: from {before['cost']:,} to {after['cost']:,} pieces"
    yield (
        "pieces per word",
        f"from {before['pieces_per_word']:.3f} to {after['pieces_per_word']:.3f}",
    )
    yield "[UNK] words", f"from {before['unk_rate']:.3%} to {after['unk_rate']:.3%}"


def _first_pieces(pieces: list[str]) -> str:
    """The start of a word, with a dot between its pieces, as in `cau·tion·ing`."""
    # A bare ## only ends a character that the piece before it shows.
    texts = [piece.removeprefix("##") for piece in pieces if piece != "##"]
    shown = "·".join(texts[:_PIECES_SHOWN])
    return f"{shown} ..." if len(texts) > _PIECES_SHOWN else shown


def _figures(result: dict[str, Any], scripts: list[str]) -> Iterator[tuple[str, str]]:
    yield "size", f"{result['size']:,}"
    yield "words", f"{result['words']:,}"
    yield "cost, in pieces", f"{result['cost']:,}"
    yield "pieces per word", f"{result['pieces_per_word']:.3f}"
    yield "whole words", f"{result['whole_word_share']:.1%}"
    yield "unused pieces", f"{result['unused_pieces']:,}"
    yield "[UNK] words", f"{result['unk_rate']:.3%}"
    for script in scripts:
        yield f"  in {script}", f"{result['scripts'].get(script, {}).get('unk_rate', 0):.3%}"
