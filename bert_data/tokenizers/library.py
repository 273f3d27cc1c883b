"""Calls to Hugging Face's `tokenizers` library, which interprets normalizers and templates."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bert_data.errors import BertDataError
from bert_data.tokenizers.files.tokenizer_file import Component, TokenizerFile
from bert_data.tokenizers.template import Template

# The ids of the two words that `template_of` probes with.
_A, _B = 1 << 30, (1 << 30) + 1


def normalizer(name: str, steps: Sequence[Component]) -> Callable[[str], str]:
    """The library's function for these normalizer steps."""
    sequence = {"type": "Sequence", "normalizers": steps}
    return load(name, _two_words() | {"normalizer": sequence}).normalizer.normalize_str


def pre_tokenizer(name: str, step: Component | None) -> Callable[[str], list[str]]:
    """The library's function from a normalized text to its words."""
    if step is None:
        return lambda text: [text]
    split = load(name, _two_words() | {"pre_tokenizer": step}).pre_tokenizer.pre_tokenize_str
    return lambda text: [word for word, _ in split(text)]


def model_of(file: TokenizerFile) -> Any:
    """The library's model alone, whose `tokenize` splits one word, the same way each time."""
    model = file.part("model")
    model.pop("dropout", None)
    if file.kind == "BPE":
        model["merges"] = file.merges()  # A wrong one can make the library abort the process.
    return load(file.name, {"model": model}).model


def template_of(file: TokenizerFile, pad: int) -> Template:
    """The template of any kind of post-processor, from what it makes of two words."""
    tokenizer = load(file.name, _two_words() | {"post_processor": file.part("post_processor")})
    with library_errors(file.name, "apply its post_processor"):
        single, pair = tokenizer.encode("a").ids, tokenizer.encode("a", "b")
    if single.count(_A) != 1:
        raise BertDataError(
            f"{file.name}: its post_processor does not hold the text once", "repair it"
        )
    start, end = single[: single.index(_A)], single[single.index(_A) + 1 :]
    between = pair.ids[len(start) + 1 : len(pair.ids) - len(end) - 1]
    first_segment = len(start) + 1 + len(between)
    has_types = pair.type_ids == [0] * first_segment + [1] * (1 + len(end)) and bool(between)
    takes_pairs = pair.ids == [*start, _A, *between, _B, *end]
    return Template(start, between if takes_pairs else [], end, pad, None, has_types, takes_pairs)


def _two_words() -> dict[str, Any]:
    """A minimal tokenizer.json, whose only words are `a` and `b`."""
    return {"model": {"type": "WordLevel", "vocab": {"a": _A, "b": _B}, "unk_token": "a"}}


def load(name: str, parts: dict[str, Any]) -> Any:
    from tokenizers import Tokenizer

    with library_errors(name, "read it"):
        return Tokenizer.from_str(json.dumps(parts))


@contextmanager
def library_errors(
    name: str, task: str, fix: str = "save it again with `save_pretrained`"
) -> Iterator[None]:
    """Report a failure of the library as a fault of the file. Its errors have no class."""
    try:
        yield
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # as a panic in Rust is
        raise BertDataError(
            f"{name}: the tokenizers library cannot {task} ({error})", fix
        ) from error
