"""The keyed random streams. The kernels that draw from them are compared with this twin."""

from reference.native import KeyedRandom


def test_streams_are_splitmix64():
    """The generator's well-known first outputs from state 0."""
    stream = KeyedRandom(0, 0)
    assert [stream.next_bits(), stream.next_bits()] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
