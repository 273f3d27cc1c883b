"""The `train` command."""

import atexit
import gc
import io
import logging
import os
import re
import shlex
import sys
from dataclasses import Field, dataclass
from itertools import takewhile
from typing import Any

import click
import cloup

from bert_data.cli.options import given, output_dir_option, paths, settings_options
from bert_data.cli.terminal import print_facts
from bert_data.config.options import option
from bert_data.config.settings import (
    InstanceSettings,
    MaskSettings,
    MixSettings,
    PhaseSettings,
)
from bert_data.display import counted, printable
from bert_data.errors import UsageError

_PYTHONS_GC_THRESHOLD = 700


# These three give the help the defaults of `train`, where they differ from `create-pretraining`'s.
@dataclass(frozen=True)
class _Rows(InstanceSettings):
    max_seq_length: int = option(None, "Tokens in a row. Default: the model's, up to 512.")
    objective: str = option(  # type: ignore[assignment]
        "mlm", "nsp and sop train a pair head too.", choices=("mlm", "nsp", "sop", "electra")
    )
    pack: bool = option(None, "Fill every row. Default: on for mlm, if the model can take it.")

    @classmethod
    def offered(cls) -> list[Field[Any]]:
        return [each for each in super().offered() if each.name != "dupe_factor"]


@dataclass(frozen=True)
class _Masks(MaskSettings):
    masking: str = option(  # type: ignore[assignment]
        "whole-word", "What is predicted together.", choices=("token", "whole-word", "span")
    )


@dataclass(frozen=True)
class _Mix(MixSettings):
    shares: str | None = option(None, "Each source's share, such as wiki=0.7,reviews=0.3.")


def _with_hyphens(flag: str) -> str:
    """Users of transformers write --output_dir, so the command takes both spellings."""
    return flag.replace("_", "-")


@cloup.command(
    context_settings={"ignore_unknown_options": True, "token_normalize_func": _with_hyphens}
)
@click.argument("arguments", metavar="DATA...", nargs=-1, required=True, type=click.UNPROCESSED)
@paths(output_dir_option)
@cloup.option_group(
    "The model",
    cloup.option("--model", metavar="NAME", help="Its name on the Hugging Face Hub, or a folder."),
    cloup.option(
        "--from-scratch",
        is_flag=True,
        help="Start with new weights. With no --model, take the data's config.",
    ),
    cloup.option("--attn-implementation", metavar="NAME", help="Such as flash_attention_2."),
)
@settings_options((PhaseSettings, _Rows, _Masks, _Mix))
def train(arguments: tuple[str, ...], **options: Any) -> None:
    """Train a model, or resume its training.

    DATA is a token store or several, a run's TOML file, or shards. Any option of transformers'
    TrainingArguments may follow it, such as --learning-rate 1e-4 or --bf16.

    \b
    Go on pre-training a model from the Hub:
      bert-data train store --model FacebookAI/xlm-roberta-base --tokens 2e9 \\
        --output-dir trained

    \b
    A new BERT, on eight GPUs:
      torchrun --nproc-per-node 8 -m bert_data train run.toml --from-scratch \\
        --learning-rate 5e-4 --warmup-steps 1000 --output-dir trained
    """
    data = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    if not data:
        raise UsageError(f"DATA must come before {arguments[0]}", "see `bert-data train -h`")
    options = given(options)
    if "shares" in options:
        options["shares"] = _parse_shares(options["shares"])
    _prepare_for_a_long_run()
    from bert_data.commands.train import train as train_model

    trained = train_model(data, flags=arguments[len(data) :], **options)
    if not trained.is_main_process:
        return
    folder, steps = options["output_dir"], counted(trained.step_count, "step")
    if trained.was_finished:
        again = "To start again, choose another --output-dir."
        click.echo(printable(f"{folder}: is trained already, for {steps}. {again}"))
        return
    losses = [(_loss_label(name), f"{loss:.4f}") for name, loss in trained.losses.items()]
    facts = [("trained for", steps), *losses]
    if trained.best_step:
        facts.insert(1, ("saved weights", f"those of step {trained.best_step:,}, the best"))
    if path := trained.stream_file:
        facts.append(("to see its rows", f"bert-data inspect {shlex.quote(path)} --start ROW"))
    print_facts(f"Model in {folder}", facts)


def _loss_label(metric: str) -> str:
    """`eval_wiki_en_loss` as "eval wiki_en loss"."""
    return re.sub("(?<=^eval)_|_(?=loss$)", " ", metric)


def _parse_shares(text: str) -> dict[str, float]:
    pairs = [each.rpartition("=") for each in text.split(",")]
    try:
        shares = {name.strip(): float(share) for name, _, share in pairs}
    except ValueError:
        shares = {}
    if len(shares) != len(pairs) or "" in shares:
        raise UsageError(
            f"--shares {text!r} does not give each source one number",
            "write it as in wiki=0.7,reviews=0.3",
        )
    return shares


def _prepare_for_a_long_run() -> None:
    gc.set_threshold(_PYTHONS_GC_THRESHOLD)  # `start` has raised it, and garbage may hold tensors.
    atexit.unregister(gc.freeze)  # Triton reports each object that is not collected as a leak.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # for the losses, as they come
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process gives the notes.
        logging.getLogger("bert_data").setLevel(logging.ERROR)
