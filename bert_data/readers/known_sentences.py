"""Where sentences end in the few paragraphs of a cleaned folder that would be cut otherwise.

The splitter goes by context, which redaction and removing boilerplate may change. With this list,
cleaned text has the sentences of its raw text, and its paragraphs can stay as they are.
"""

import json
from functools import lru_cache
from typing import NamedTuple

from bert_data.errors import changed_while_read, reading
from bert_data.io import files


class KnownSentences(NamedTuple):
    """A JSON file that has, by each such paragraph's key, the offsets where its sentences end."""

    location: str
    xxh3: str

    def identity(self) -> str:
        return self.xxh3

    def ends_in(self, paragraph: str, language: str) -> list[int] | None:
        return _load(self).get(key_of(paragraph, language))


def key_of(paragraph: str, language: str) -> str:
    return f"{language} {files.hash_of(paragraph.encode())}"


@lru_cache(4)
def _load(known: KnownSentences) -> dict[str, list[int]]:
    with reading(known.location):
        content = files.read_bytes(known.location)
    if files.hash_of(content) != known.xxh3:
        raise changed_while_read(known.location)
    return json.loads(content)
