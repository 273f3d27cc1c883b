"""A program written against a release keeps working, so no line of `public_names.txt` may go.

At each release, run this file as a script to add the names that are new.
"""

import inspect
from pathlib import Path

import click
import pytest

import bert_data
from bert_data.cli.main import main
from bert_data.compat import tokenization
from bert_data.compat.flags import describe_flags

RELEASED = Path(__file__).with_name("public_names.txt")
SAMPLE = Path(__file__).with_name("format-1") / "shards"
FORMAT_3 = Path(__file__).with_name("format-3")
# The lines that start with one of these can be checked only where transformers is installed.
TRAINING_PREFIXES = ("bert_data.Trainer", "torch_dataset", "collator")


def command_names(name, command):
    yield name
    for parameter in command.params:
        for spelling in [*parameter.opts, *parameter.secondary_opts]:
            if isinstance(parameter, click.Option):
                yield f"{name} {spelling}" + ("" if parameter.is_flag else " VALUE")
        if choices := getattr(parameter.type, "choices", None):
            yield from (f"{name} {parameter.opts[0]} {choice}" for choice in choices)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_names(f"{name} {word}", subcommand)


def function_names(name, function):
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters, 1):
        is_positional = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        kind = f"argument {place}" if is_positional else parameter.kind.description
        yield f"{name}: {kind} {parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{name}: default {parameter.name}={parameter.default!r}"


def member_names(name, kind):
    for member, value in inspect.getmembers(kind):
        if member.startswith("_") or hasattr(dict, member) or hasattr(tuple, member):
            continue
        if inspect.isfunction(value) or inspect.ismethod(value):
            yield from function_names(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


def module_names(module):
    for member in module.__all__:
        name, value = f"{module.__name__}.{member}", getattr(module, member)
        if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
            yield name
            continue
        yield from function_names(name, value)
        if inspect.isclass(value):
            yield from member_names(name, value)


def list_protocol_names(name, value, *methods):
    return [f"{name}.{method}" for method in methods if hasattr(value, method)]


def list_training_names():
    from transformers import BertConfig

    trainer = bert_data.Trainer
    unmasked, pairs, packed = (
        bert_data.open_dataset(FORMAT_3 / name).to_torch() for name in ("mds", "mixed", "packed")
    )
    batch = bert_data.Collator(BertConfig())([packed[0]])
    names = {
        *function_names("bert_data.Trainer", trainer),
        *function_names("bert_data.Trainer.train", trainer.train),
        *function_names("bert_data.Trainer.evaluate", trainer.evaluate),
        *list_protocol_names("bert_data.Trainer", trainer, "save_model"),
        *function_names("torch_dataset.set_epoch", unmasked.set_epoch),
        *list_protocol_names("torch_dataset", pairs, "__len__", "__getitem__"),
        *(f"torch_dataset[0][{key!r}]" for key in [*pairs[0], *packed[0]]),
        *(f"collator(items)[{key!r}]" for key in batch),
    }
    return {name for name in names if "variadic" not in name}  # A caller cannot name those.


def public_names():
    data = bert_data.open_dataset(SAMPLE)
    [origin, *_] = bert_data.open_dataset(FORMAT_3 / "mixed")[0].origins
    return {
        *command_names("bert-data", main),
        *(f"bert-data compat {flag.partition('=')[0]}" for flag, _ in describe_flags()),
        *module_names(bert_data),
        *module_names(tokenization),
        *member_names("dataset", type(data)),
        *member_names("instance", type(data[0])),
        *member_names("prediction", type(data[0].predictions[0])),
        *member_names("origin", type(origin)),
        *list_protocol_names("dataset", data, "__len__", "__getitem__", "__iter__", "_repr_html_"),
        *list_protocol_names("instance", data[0], "_repr_html_"),
        *(f"dataset.batches()[{key!r}]" for key in next(iter(data.batches(1)))),
        *(f"instance.to_dict()[{key!r}]" for key in data[0].to_dict()),
        *(f"dataset.stats()[{key!r}]" for key in data.stats()),
    }


def released_names():
    return set(RELEASED.read_text("utf-8").splitlines())


def test_every_released_name_is_still_there():
    expected = {name for name in released_names() if not name.startswith(TRAINING_PREFIXES)}
    assert sorted(expected - public_names()) == []


@pytest.mark.peers
def test_released_training_names_still_exist():
    expected = {name for name in released_names() if name.startswith(TRAINING_PREFIXES)}
    assert "bert_data.Trainer" in expected
    assert sorted(expected - list_training_names()) == []


def test_a_new_argument_of_a_released_function_has_a_default():
    released, current = released_names(), public_names()
    for line in current - released:
        function, _, description = line.partition(": ")
        if function in released and description.startswith(("argument", "keyword-only")):
            default = f"{function}: default {description.split()[-1]}="
            assert any(each.startswith(default) for each in current), line


def test_every_option_of_a_stage_is_a_keyword_of_its_function(tmp_path):
    """The functions take `**options`, so their signatures do not show these."""
    for command in "clean", "prepare", "build-vocab", "encode", "create-pretraining":
        start, function = f"bert-data {command} --", getattr(bert_data, command.replace("-", "_"))
        paths = list(inspect.signature(function).parameters)
        flags = {line[len(start) :].split()[0] for line in released_names() if start in line}
        for keyword in {flag.removeprefix("no-").replace("-", "_") for flag in flags} - {*paths}:
            arguments = dict.fromkeys(paths[: paths.index("progress")], tmp_path)
            with pytest.raises(bert_data.UsageError, match="must be"):
                function(**arguments, **{keyword: object()})


if __name__ == "__main__":
    known = released_names() if RELEASED.exists() else set()
    names = sorted(known | public_names() | list_training_names())
    RELEASED.write_text("".join(f"{name}\n" for name in names), "utf-8")
