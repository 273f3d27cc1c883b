"""Click options, generated from the settings classes."""

from collections.abc import Callable
from dataclasses import Field
from typing import Any, get_origin

import click
import cloup

from bert_data.config import settings
from bert_data.config.options import Groups, Settings, choices_of, flag, required_type

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_HEADINGS: dict[type[Settings], str] = {
    settings.FormatSettings: "Reading the input",
    settings.InheritanceSettings: "Adding text to a store or a cleaned directory",
    settings.TokenizerSettings: "Tokenizing",
    settings.BatchSettings: "Batches",
    settings.VocabSettings: "The vocabulary",
    settings.ExtensionSettings: "The new tokens",
    settings.RecipeSettings: "The recipe",
    settings.InstanceSettings: "Instances",
    settings.MaskSettings: "Masking",
    settings.SplitSettings: "Holding out",
    settings.MixSettings: "Mixing",
    settings.PhaseSettings: "How much to train on",
    settings.CleaningSettings: "Cleaning",
    settings.OutputSettings: "Shards",
    settings.CleanOutputSettings: "The cleaned files",
    settings.TokenGuardSettings: "Checks",
    settings.ThreadSettings: "Running",
}
_CHOICES_THAT_FIT = 4  # beside their option, in 80 columns
_METAVARS = {int: "N", float: "X"}
_METAVARS_BY_NAME = {
    "mask_weights": "FILE",
    "exclude": "FILE",
    "where": "CONDITION",
    "language": "CODE",
    "keep_language": "CODE",
    "redact": "KIND",
    "work_dir": "DIR",
    "scheduler": "ADDRESS",
    "document_pattern": "REGEX",
}

inputs_argument = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
optional_inputs_argument = click.argument("inputs", metavar="[INPUT]...", nargs=-1)
sources_option = cloup.option(
    "--sources", metavar="FILE", help="A TOML file of [[source]] tables to mix, in place of INPUT."
)
VOCAB_HELP = "A model's name on the Hugging Face Hub, or a vocabulary's file or folder."
vocab_option = cloup.option("--vocab", required=True, metavar="VOCAB", help=VOCAB_HELP)
optional_vocab_option = cloup.option(
    "--vocab", metavar="VOCAB", help=f"{VOCAB_HELP} A token store needs none."
)
output_dir_option = cloup.option(
    "--output-dir", required=True, metavar="DIR", help="The folder to write to."
)


def paths(*options: Decorator) -> Decorator:
    """The options for what a command reads and writes, which come first in its help."""
    return cloup.option_group("Paths", *options)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the user typed, without those left at their defaults."""
    source_of = click.get_current_context().get_parameter_source
    default = click.core.ParameterSource.DEFAULT
    return {name: value for name, value in arguments.items() if source_of(name) is not default}


def settings_options(groups: Groups) -> Decorator:
    """The options of some settings, under their headings. The command must be one of cloup's."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for group in reversed(groups):
            command = cloup.option_group(_heading(group), *map(_option, group.offered()))(command)
        return command

    return decorate


def _heading(group: type[Settings]) -> str:
    return next(heading for kind, heading in _HEADINGS.items() if issubclass(group, kind))


def _option(setting: Field[Any]) -> Decorator:
    kind = required_type(setting.type)
    name = flag(setting.name)
    default = setting.default
    common = {"help": setting.metadata["help"], "default": default}
    if kind is bool:
        in_recipes = any(setting.name in recipe for recipe in settings.RECIPES.values())
        name += f"/--no-{name[2:]}" if default is not False or in_recipes else ""
        return cloup.option(name, is_flag=True, show_default=default is True, **common)
    metavar = _METAVARS_BY_NAME.get(setting.name) or _METAVARS.get(kind, "TEXT")
    if get_origin(kind) is tuple:
        return cloup.option(
            name, multiple=True, metavar=metavar, show_default=bool(default), **common
        )
    if choices := choices_of(setting):
        kind = click.Choice(list(choices))
        metavar = f"[{'|'.join(choices)}]"
    if len(choices) > _CHOICES_THAT_FIT:
        metavar = "NAME"
        common["help"] += f" One of {', '.join(choices)}."
    return cloup.option(
        name, type=kind, metavar=metavar, show_default=default is not None, **common
    )
