"""TFRecord files and `tf.train.Example` in plain Python: the twin of the writer and the reader.

The reader takes what any protobuf library writes, but leaves out the checks for damage.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence

from reference.native import masked_crc32c

Example = Mapping[str, Sequence[int] | Sequence[float]]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def serialize(example: Example) -> bytes:
    entries = b""
    for name, values in example.items():
        if isinstance(values[0], float):
            feature = field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
        else:
            feature = field(3, field(1, b"".join(varint(int(value)) for value in values)))
        entries += field(1, field(1, name.encode()) + field(2, feature))
    return field(1, entries)


def frame(record: bytes) -> bytes:
    parts = (struct.pack("<Q", len(record)), record)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


def unframe(data: bytes) -> Iterator[bytes]:
    while data:
        [size] = struct.unpack_from("<Q", data)
        yield data[12 : 12 + size]
        data = data[16 + size :]


def split_varint(data: bytes) -> tuple[int, bytes]:
    size = next(index for index, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data[:size])), data[size:]


def contents(message: bytes, number: int) -> Iterator[bytes]:
    """The content of each field with this number."""
    while message:
        tag, message = split_varint(message)
        if tag & 7 == 2:
            size, message = split_varint(message)
        elif tag & 7 == 0:
            size = len(message) - len(split_varint(message)[1])
        else:
            size = 4 if tag & 7 == 5 else 8
        if tag >> 3 == number:
            yield message[:size]
        message = message[size:]


def content(message: bytes, number: int) -> bytes:
    """A field's content, with its repeats joined, so that packed and unpacked lists read alike."""
    return b"".join(contents(message, number))


def parse(record: bytes) -> Example:
    example = {}
    for entry in contents(content(record, 1), 1):
        feature = content(entry, 2)
        floats = content(content(feature, 2), 1)
        packed = content(content(feature, 3), 1)
        integers = []
        while packed:
            value, packed = split_varint(packed)
            integers.append(value - (value >> 63 << 64))
        name = content(entry, 1).decode()
        example[name] = integers or list(struct.unpack(f"<{len(floats) // 4}f", floats))
    return example
