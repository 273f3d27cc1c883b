"""As much of Thrift's compact protocol as a Parquet file's headers and footer need."""

from collections.abc import Mapping
from typing import Any

_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12
_LONG_LIST = 15


class Long(int):
    """A field of 64 bits. A plain `int` has 32."""


class Struct(bytes):
    """A structure that is encoded already."""


_TYPES = {int: _I32, Long: _I64, bytes: _BINARY, list: _LIST, Struct: _STRUCT}


def struct(fields: Mapping[int, Any]) -> Struct:
    """Encode fields by their ids, which must rise by steps of 15 at most."""
    encoded = bytearray()
    last = 0
    for number, value in fields.items():
        encoded.append((number - last) << 4 | _TYPES[type(value)])
        encoded += _encode(value)
        last = number
    return Struct(encoded + b"\0")


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _encode(value: Any) -> bytes:
    if isinstance(value, int):
        return varint(value << 1 ^ value >> 63)
    if isinstance(value, Struct):
        return value
    if isinstance(value, bytes):
        return varint(len(value)) + value
    head = bytes([min(len(value), _LONG_LIST) << 4 | _TYPES[type(value[0])]])
    return head + varint(len(value)) * (len(value) >= _LONG_LIST) + b"".join(map(_encode, value))
