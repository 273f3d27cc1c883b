"""The flags of Google's script. absl parses them, so every form that it accepts works."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields

from absl import flags

from bert_data.config.options import Settings, option
from bert_data.errors import UsageError

_PROGRAM = "bert-data compat"
# Google's script inherits these from absl's logging. They change no record.
_IGNORED_SWITCHES = ("logtostderr", "alsologtostderr", "showprefixforinfo")
_IGNORED_VALUES = ("verbosity", "v", "stderrthreshold", "log_dir", "logger_levels")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Flags(Settings):
    input_file: str = option("", "Text files or globs, joined by commas.")
    output_file: str = option("", "TFRecord files, joined by commas. They take turns for records.")
    vocab_file: str = option("", "The vocab.txt.")
    do_lower_case: bool = option(True, "Lower-case the text and strip its accents.")
    do_whole_word_mask: bool = option(False, "Mask all pieces of a word together.")
    max_seq_length: int = option(128, "Tokens per instance.", 5, 32768)
    max_predictions_per_seq: int = option(20, "Most predictions in an instance.", 0, 32768)
    random_seed: int = option(12345, "The seed of Python's random.Random.")
    dupe_factor: int = option(10, "Passes over the corpus.", 1)
    masked_lm_prob: float = option(0.15, "Share of tokens to predict.", 0, 1)
    short_seq_prob: float = option(0.1, "Share of documents cut into shorter pairs.", 0, 1)

    @staticmethod
    def spell(name: str) -> str:
        return f"--{name}"

    def check(self) -> None:
        for name in ("input_file", "output_file", "vocab_file"):
            if not getattr(self, name):
                raise UsageError(f"--{name} is required", f"see `{_PROGRAM} --help`")


def parse_flags(arguments: Sequence[str]) -> Flags:
    values = _define()
    for name in _IGNORED_SWITCHES:
        flags.DEFINE_bool(name, False, "Ignored.", flag_values=values)
    for name in _IGNORED_VALUES:
        flags.DEFINE_string(name, "", "Ignored.", flag_values=values)
    try:
        _, *left_over = values([_PROGRAM, *arguments])
    except (flags.Error, UnicodeError) as error:
        raise UsageError(f"{error}", f"see `{_PROGRAM} --help`") from error
    if left_over:
        _log.warning(
            f"{' '.join(left_over)}: ignored, as by Google's script; join files with commas, quote "
            "globs, and write a switch's value after an equals sign, as in --do_lower_case=False"
        )
    return Flags(**{each.name: values[each.name].value for each in fields(Flags)})


def describe_flags() -> list[tuple[str, str]]:
    return [(f"--{each.name}={each.default}", each.metadata["help"]) for each in fields(Flags)] + [
        ("--flagfile=", "A file of more flags, one on each line.")
    ]


def _define() -> flags.FlagValues:
    """Define the flags privately: the global ones may be those of Google's own module."""
    values = flags.FlagValues()
    definers = {
        str: flags.DEFINE_string,
        bool: flags.DEFINE_bool,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
    }
    for each in fields(Flags):
        definers[type(each.default)](
            each.name, each.default, each.metadata["help"], flag_values=values
        )
    return values
