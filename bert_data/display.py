"""Formatting numbers, and escaping users' text for a terminal or a command."""

import glob
import re
import unicodedata
from collections.abc import Mapping
from itertools import islice

# Matches a comma without holding one: it is the one printable ASCII character that is left out.
_ANY_BUT_OTHER_ASCII = "[!--~ -+]"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )


def spell_out_stray_bytes(text: str) -> str:
    """Write each byte that `surrogateescape` could not decode as in `<0xEC>`."""
    return _STRAY_BYTE.sub(lambda byte: f"<0x{ord(byte[0]) & 0xFF:02X}>", text)


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'bytes' else 1}f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def commonest(counts: Mapping[str, int], limit: int = 8) -> str:
    """The first few words of `counts`, which is sorted, each with its count."""
    return ", ".join(f"{word[:30]} ({count:,})" for word, count in islice(counts.items(), limit))


def as_flags(flags: Mapping[str, object]) -> str:
    return " ".join(f"--{name}={value}" for name, value in flags.items())


def escape_glob(path: str) -> str:
    """A pattern for this path alone, in Python and in trainers that split patterns at commas."""
    return glob.escape(path).replace(",", _ANY_BUT_OTHER_ASCII)
