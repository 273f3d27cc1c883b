"""Finding IPv4 and IPv6 addresses."""

import ipaddress
import re

from bert_data.readers.redaction.context import FieldCues, Spans, compile_cue, get_context

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_HEXTET = "[0-9A-Fa-f]{1,4}"
_ADDRESS = re.compile(
    rf"""
    (?=[0-9A-Fa-f:])
    (?: (?<![0-9]) (?<![0-9]\.) (?P<v4> {_OCTET} (?:\.{_OCTET}){{3}} )
        (?= (?P<dotted_port> \.[0-9]{{2,5}} )? (?!\.?[0-9]) )
      # An abbreviated address must be in a range that is in use: 2000::/3 or f000::/4.
      | (?<![A-Za-z0-9]) [23Ff][0-9A-Fa-f]{{3}} (?: ::?{_HEXTET} ){{1,7}}+
        (?: :: | (?:\.{_OCTET}){{3}} )? (?![A-Za-z0-9])
      | (?<![A-Za-z0-9]) (?: {_HEXTET}: ){{7}} {_HEXTET} (?![A-Za-z0-9])
      | ::[Ff]{{4}}: (?: {_OCTET} (?:\.{_OCTET}){{3}} | {_HEXTET}:{_HEXTET} ) (?![0-9])
    )
    """,
    re.VERBOSE,
)
# As in `rows[2000::2]`, `face::add` and the bytes of a fingerprint.
_NOT_IPV6 = re.compile(r"[0-9]+::[0-9]+|[A-Za-z:]+|(?:..?:){7}..?")
_CUE = compile_cue("ip", r"\b(?:from|ssh|src|dst) | // | @")
_PORT = re.compile(r":[0-9]{2,5}\b|/(?:8|16|24|32)\b| port\b")
_VERSION_CUE = re.compile(
    r"(?:\b(?:v|ver|versions?|release|build|firmware|update|sections?|clause|chapter|ec)"
    r"|버전|版本|バージョン|§)[은는이为是]?[ .:=\"']{0,3}$|==$"
)
_PRODUCT_NAME = re.compile("[a-z][/_-]?$")  # as in Chrome/120.0.0.0 and linux-5.10.102.1
_ZERO_PADDED = re.compile(r"\b0[0-9]")
# Versions, sections and enzymes are numbered like addresses, but with small numbers.
_MIN_LARGE_OCTET = 40


def find_ip_addresses(line: str, cues: FieldCues) -> Spans:
    for match in _ADDRESS.finditer(line):
        if _is_ipv4(match, cues) if match["v4"] else _is_ipv6(match[0]):
            yield match.span()


def _is_ipv4(match: re.Match[str], cues: FieldCues) -> bool:
    octets = list(map(int, match[0].split(".")))
    large_count = sum(octet >= _MIN_LARGE_OCTET for octet in octets)
    if match["dotted_port"] and large_count < 2:  # tcpdump's notation, or a fifth level
        return False
    context = get_context(match.string, match.start())
    if "ip" in cues.named_kinds or _CUE.search(context):
        return True
    if _ZERO_PADDED.search(match[0]):  # Thousands, as in 1.200.000.000
        return match[0].startswith("192.168.")
    if large_count >= 2 or _PORT.match(match.string, match.end()):
        return True
    if "ip" in cues.unlikely_kinds or _VERSION_CUE.search(context):
        return False
    if _PRODUCT_NAME.search(context) and (octets[0] < 10 or octets[-1] == 0):
        return False
    return large_count > 0 or octets[0] == 10 or sum(octet >= 10 for octet in octets) >= 2


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return not _NOT_IPV6.fullmatch(text)
