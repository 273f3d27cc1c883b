"""The `bert-data` command. Commands import what they need when they run, so `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from bert_data.cli import inspecting, training, vocab, writing
from bert_data.cli.terminal import logging_to_terminal, make_output_reliable, note
from bert_data.errors import BertDataError
from bert_data.version import VERSION

_INTERRUPTED = 130


class _Commands(click.Group):
    """Lists the commands in our order, and turns errors into messages and exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with logging_to_terminal():
                return super().invoke(ctx)
        except BertDataError as error:
            note(f"Error: {error}")
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            note("Interrupted. The same command finishes what is missing.")
            # A normal exit would wait for a thread that is inside the compiler or a library.
            os._exit(_INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        writing.run,
        writing.clean,
        writing.prepare,
        writing.build_vocab,
        writing.encode,
        writing.create_pretraining,
        training.train,
        vocab.tokenize,
        inspecting.inspect,
        inspecting.stats,
        inspecting.validate,
        vocab.vocab,
        writing.compat,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="bert-data")
def main() -> None:
    """Turn text into BERT pre-training data."""


def start() -> None:
    """The program's entry point. It tunes the interpreter to start and exit faster."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and we use no BLAS.
    gc.set_threshold(500_000)  # Importing Numba makes many objects and no garbage.
    atexit.register(gc.freeze)
    make_output_reliable()
    try:
        main(prog_name="bert-data")
    except BertDataError as error:  # From printing --help, before any command has begun.
        sys.exit(f"Error: {error}")
