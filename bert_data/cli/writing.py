"""The commands that write text, a vocabulary, a store or shards, and `run`, which chains them."""

from importlib import import_module
from typing import Any

import click
import cloup

from bert_data.cli import summaries
from bert_data.cli.options import (
    given,
    inputs_argument,
    optional_inputs_argument,
    optional_vocab_option,
    output_dir_option,
    paths,
    settings_options,
    sources_option,
)
from bert_data.cli.terminal import progress_bars
from bert_data.config import settings
from bert_data.display import counted, printable


@click.command()
@click.argument("config", metavar="CONFIG.toml")
@click.option("--overwrite", is_flag=True, help="Run every stage afresh, replacing its output.")
def run(config: str, overwrite: bool) -> None:
    """Run a config file's stages, skipping unchanged ones.

    A [stream] in the file is checked and summarized. `bert-data train` trains on it.
    """
    from bert_data.commands.run import read_config

    steps, has_stream = read_config(config)
    for step in steps:
        _call_command(step.command, step.arguments | ({"overwrite": True} if overwrite else {}))
    if has_stream:
        summaries.stream(config)


@cloup.command()
@optional_inputs_argument
@paths(output_dir_option, sources_option)
@settings_options(settings.CLEAN)
def clean(**arguments: Any) -> None:
    """Write the documents that stay, with all their fields.

    INPUT is a file, folder, glob or URL, plain or compressed, or - for standard input. The folder
    that is written is an INPUT for the other commands, and opens in `datasets`.

    \b
    The well-rated reviews, without duplicates, spam or e-mail addresses:
      bert-data clean reviews.csv --where 'score > 3' --clean --redact email \\
        --output-dir cleaned
    """
    _call_command("clean", given(arguments))


@cloup.command()
@inputs_argument
@paths(cloup.option("--output", required=True, metavar="FILE", help="The file to write."))
@settings_options(settings.PREPARE)
def prepare(**arguments: Any) -> None:
    """Write raw text as one sentence per line.

    INPUT is a file, folder, glob or URL, plain or compressed, or - for standard input.
    """
    _call_command("prepare", arguments)


@cloup.command()
@optional_inputs_argument
@paths(output_dir_option, sources_option)
@settings_options(settings.BUILD_VOCAB)
def build_vocab(**arguments: Any) -> None:
    """Train a vocabulary: WordPiece, or byte-level BPE.

    INPUT is a file, folder, glob or URL, plain or compressed, or - for standard input.
    """
    _call_command("build_vocab", given(arguments))


@cloup.command()
@optional_inputs_argument
@paths(optional_vocab_option, output_dir_option, sources_option)
@settings_options(settings.ENCODE)
def encode(**arguments: Any) -> None:
    """Tokenize text once, into a store for any recipe.

    INPUT is a file, folder, glob or URL, plain or compressed, or - for standard input. It may also
    be an earlier store, to clean new text against. The new one is an INPUT for create-pretraining,
    and an indexed dataset for Megatron.
    """
    _call_command("encode", given(arguments))


@cloup.command()
@optional_inputs_argument
@paths(optional_vocab_option, output_dir_option, sources_option)
@settings_options(settings.CREATE_PRETRAINING)
def create_pretraining(**arguments: Any) -> None:
    """Write shuffled, masked pre-training shards.

    INPUT is a file, folder, glob or URL, plain or compressed, or - for standard input. By default
    it has one sentence per line, and a blank line between documents. It may also be a token store
    from `encode`.

    \b
    BERT's own recipe:
      bert-data create-pretraining corpus.txt --vocab vocab --output-dir shards

    \b
    Raw files, cleaned and packed for a model on the Hub:
      bert-data create-pretraining raw/ --vocab FacebookAI/xlm-roberta-base \\
        --clean --recipe packed --output-dir shards
    """
    _call_command("create_pretraining", given(arguments))


class _WithGooglesFlags(click.Command):
    """A command whose help lists absl's flags. Click passes the arguments on without parsing."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from bert_data.compat.flags import describe_flags

        with formatter.section("Flags, with their defaults"):
            formatter.write_dl(describe_flags(), col_max=32)


@click.command(
    cls=_WithGooglesFlags,
    context_settings={
        "ignore_unknown_options": True,
        "help_option_names": ["--help", "--helpfull"],
    },
    options_metavar="",
)
@click.argument("arguments", metavar="FLAGS...", nargs=-1, type=click.UNPROCESSED)
def compat(arguments: tuple[str, ...]) -> None:
    """Google's script: the same flags, the same records."""
    from bert_data.compat.flags import parse_flags

    flags = parse_flags(arguments)
    from bert_data.compat.script import create_pretraining_data

    with progress_bars() as progress:
        written = create_pretraining_data(flags, progress)
    click.echo(printable(f"Wrote {counted(written, 'instance')} to {flags.output_file}"))


def _call_command(name: str, arguments: dict[str, Any]) -> None:
    """Call the function of this name in `commands`, and print its summary."""
    function = getattr(import_module(f"bert_data.commands.{name}"), name)
    with progress_bars() as progress:
        manifest = function(**arguments, progress=progress)
    getattr(summaries, name)(manifest, arguments)
