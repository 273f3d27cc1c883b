"""Plain-Python twins of the random streams and the checksum."""

_BITS = 2**64 - 1
_GAMMA = 0x9E3779B97F4A7C15


def mix(value: int) -> int:
    value &= _BITS
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    value = (value ^ value >> 27) * 0x94D049BB133111EB & _BITS
    return value ^ value >> 31


def key_of(purpose: int, index: int) -> int:
    return mix(mix(purpose + index * _GAMMA) ^ purpose)


class KeyedRandom:
    """One named stream, with the methods of `random.Random` that the recipe uses."""

    def __init__(self, purpose: int, index: int) -> None:
        self._state = key_of(purpose, index)

    def next_bits(self) -> int:
        self._state += _GAMMA
        return mix(self._state)

    def random(self) -> float:
        return (self.next_bits() >> 11) / 2**53

    def randrange(self, limit: int) -> int:
        return int(self.random() * limit)

    def two_below(self, first_limit: int, second_limit: int) -> tuple[int, int]:
        upper, lower = divmod(self.next_bits(), 2**32)
        return upper * first_limit // 2**32, lower * second_limit // 2**32


def masked_crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
