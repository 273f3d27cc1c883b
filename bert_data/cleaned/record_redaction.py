"""Redacting every key and value of a record, and the metadata of an Arrow schema."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from bert_data.cleaned.scrubbing import normalize_text
from bert_data.config.settings import CorpusSettings
from bert_data.errors import import_extra
from bert_data.readers.redaction import redact
from bert_data.readers.redaction.context import NO_CUES, FieldCues, get_field_cues

# Bare digits can match only in this range: from 5 digits with a cue, and from 11 without one.
_MIN_NAMED_NUMBER, _MIN_UNNAMED_NUMBER, _MAX_NUMBER = 10**4, 10**10, 10**19
_NUMBER_TYPES = (int, float, Decimal)


class RecordRedactor:
    """Applies `settings.redact` to values of any type, with the names of their fields as cues."""

    def __init__(self, settings: CorpusSettings, has_typed_columns: bool) -> None:
        """With `has_typed_columns`, a redacted number becomes null instead of a placeholder."""
        self._settings = settings
        self._has_typed_columns = has_typed_columns
        self._redact_key = lru_cache(maxsize=4096)(self.redact_text)  # Records repeat their keys.

    def redact_value(self, value: Any, cues: FieldCues = NO_CUES) -> Any:
        """Return a redacted copy of `value`. It takes one stack frame for each level of nesting."""
        if isinstance(value, str):
            return self.redact_text(value, cues)
        if isinstance(value, _NUMBER_TYPES):
            return self._redact_number(value, cues)
        if isinstance(value, list):
            return [self.redact_value(item, cues) for item in value]
        if isinstance(value, dict):
            return {
                key: self.redact_value(item, get_field_cues(name, cues))
                for key, (name, item) in zip(self._redact_keys(value), value.items(), strict=True)
            }
        if isinstance(value, tuple):  # an entry of an Arrow map
            key, item = value
            item_cues = get_field_cues(key, cues) if isinstance(key, str) else cues
            return self.redact_value(key, cues), self.redact_value(item, item_cues)
        if isinstance(value, bytes):
            with suppress(UnicodeDecodeError):
                return self.redact_text(value.decode(), cues).encode()
        return value

    def redact_text(self, text: str, cues: FieldCues = NO_CUES) -> str:
        kinds = self._settings.redact
        redacted = redact(text, kinds, cues=cues)
        if (normalized := normalize_text(text, self._settings)) == text:
            return redacted
        # The first pass redacts normalized text, in which the patterns may match differently.
        normalized = redact(normalized, kinds, cues=cues)
        return redacted if normalize_text(redacted, self._settings) == normalized else normalized

    def redact_schema(self, schema: Any) -> Any:
        """Return `schema` with redacted metadata, and with its numeric fields nullable."""
        arrow = import_extra("pyarrow", "parquet")
        return arrow.schema(map(self._redact_field, schema), self._redact_metadata(schema.metadata))

    def _redact_number(self, number: int | float | Decimal, cues: FieldCues) -> Any:
        min_number = _MIN_NAMED_NUMBER if cues.named_kinds else _MIN_UNNAMED_NUMBER
        if not min_number <= number < _MAX_NUMBER or int(number) != number:
            return number
        digits = str(int(number))
        if (redacted := redact(digits, self._settings.redact, cues=cues)) == digits:
            return number
        return None if self._has_typed_columns else redacted

    def _redact_keys(self, keys: Iterable[str]) -> dict[str, None]:
        """Redact `keys`, and append `_2`, `_3` and so on to those that become duplicates."""
        unique_keys: dict[str, None] = {}
        duplicate_counts: dict[str, int] = {}
        for key in map(self._redact_key, keys):
            unique_key = key
            while unique_key in unique_keys:
                duplicate_counts[key] = duplicate_counts.get(key, 1) + 1
                unique_key = f"{key}_{duplicate_counts[key]}"
            unique_keys[unique_key] = None
        return unique_keys

    def _redact_field(self, field: Any) -> Any:
        arrow = import_extra("pyarrow", "parquet")
        types, data_type = arrow.types, field.type
        children = [self._redact_field(data_type.field(n)) for n in range(data_type.num_fields)]
        if types.is_struct(data_type):
            data_type = arrow.struct(children)
        elif types.is_map(data_type):
            key, item = children[0].type
            data_type = arrow.map_(key.with_nullable(False), item, data_type.keys_sorted)
        elif types.is_fixed_size_list(data_type):
            data_type = arrow.list_(children[0], data_type.list_size)
        elif types.is_large_list(data_type):
            data_type = arrow.large_list(children[0])
        elif isinstance(data_type, arrow.ListType | arrow.ListViewType | arrow.LargeListViewType):
            data_type = arrow.list_(children[0])
        is_numeric = (types.is_integer, types.is_floating, types.is_decimal)
        is_nullable = field.nullable or any(is_type(data_type) for is_type in is_numeric)
        return arrow.field(
            field.name, data_type, is_nullable, self._redact_metadata(field.metadata)
        )

    def _redact_metadata(self, metadata: Mapping[bytes, bytes] | None) -> dict[str, str] | None:
        """Redact the keys and values of `metadata`. Omit binary entries, which are unsearchable."""
        entries = {}
        for key, value in (metadata or {}).items():
            with suppress(UnicodeDecodeError):
                entries[key.decode()] = value.decode()
        values = (self._redact_json(text, get_field_cues(key)) for key, text in entries.items())
        return dict(zip(self._redact_keys(entries), values, strict=True)) or None

    def _redact_json(self, text: str, cues: FieldCues) -> str:
        """Redact `text` by value if it is JSON, as the metadata of pandas and `datasets` is."""
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            if isinstance(value, dict | list):
                redacted = self.redact_value(value, cues)
                return text if redacted == value else json.dumps(redacted)
        return self.redact_text(text, cues)
