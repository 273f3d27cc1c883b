"""The context that decides an ambiguous match: the words before it, and the name of its field."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

type Spans = Iterator[tuple[int, int]]

_CONTEXT_LENGTH = 40


class Confidence(IntEnum):
    """How well the form of a candidate identifies its kind."""

    NONE = 0  # never redacted
    LOW = 1  # redacted only with a cue
    MEDIUM = 2  # redacted unless the context suggests an identifier, a time or a quantity
    HIGH = 3
    VALIDATED = 4  # preferred to a longer candidate at the same offset


class FieldCues(NamedTuple):
    """What the name of a field implies about its value."""

    named_kinds: frozenset[str] = frozenset()
    unlikely_kinds: frozenset[str] = frozenset()


NO_CUES = FieldCues()

# The words that name each kind, in lower case, in a text or in the name of a field.
_CUE_WORDS = {
    "phone": r"""
        (?<![a-z]) (?: t[eé]l | (?:t[eé]l[eé]|cell|smart)?phone | tel[eé]f[oó]n[eo]?(?:nummer)?
          | fax | mobile? | mobil | cell | celular | m[oó]vil | handy | whatsapp | sms | msisdn
          | hotline | landline | tlf | telp | hp | ph | contact ) s? (?:number|no)? (?![a-z])
      | 전화 | 연락처 | 휴대폰 | 핸드폰 | 팩스 | 电话 | 電話 | 手机 | 手機 | 携帯
      | 传真 | 傳真 | 热线 | 联系方式 | 連絡先 | \bтел(?:ефон[ау]?)?\b | \bмоб\b
      | โทร(?:ศัพท์)? | เบอร์ | هاتف | تلفن | फ़?ोन
      | điện[ ]thoại | \bsđt | [☎☏📞📱℡]
    """,
    "card": r"""
        (?<![a-z]) (?: (?:credit|debit|master)?cards?(?:number|no)? | cc(?:n|num|number)? | pan
          | visa | amex | maestro | (?:kredit)?karte | carte | tarjeta | cartão ) (?![a-z])
      | 카드 | 卡号 | 卡號 | 信用卡 | 银行卡 | 銀行卡 | カード | \bкарт[аыу]
    """,
    "rrn": r"""
        (?<![a-z]) (?: rrn | jumin | ssn | resident ) (?![a-z]) | 주민(?:[ ]?등록)? | 외국인[ ]?등록
    """,
    "ip": r"""
        (?<![a-z]) (?: ip(?:v4|addr|address)?s? | dns | addr(?:ess(?:es)?)? | host | ping | gateway
          | (?:name)?server | inet | client | proxy | router ) (?![a-z])
      | 아이피 | 주소 | 地址 | アドレス
    """,
}
_CUES = {kind: re.compile(words, re.VERBOSE) for kind, words in _CUE_WORDS.items()}

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s_.-]+")
_MEASUREMENT_FIELD = re.compile(
    r"\b(?:at|ts|ms|us|ns|time|timestamp|date|created|updated|modified|epoch|duration|count|size"
    r"|bytes|length|offset|views|amount|price|total|version|isbn|ean|gtin|upc|barcode)\d*$"
)
_IDENTIFIER_FIELD = re.compile(r"\b(?:ids?|uid|index|hash|seed|sku)\d*$")
_NON_IDENTIFIER_KINDS = frozenset({"phone", "card"})
_ALL_UNLIKELY = FieldCues(unlikely_kinds=frozenset(_CUES))


@lru_cache(maxsize=4096)
def get_field_cues(name: str, parent_cues: FieldCues = NO_CUES) -> FieldCues:
    """Return the cues of the field `name`. A name that implies nothing inherits `parent_cues`.

    >>> get_field_cues("homePhone").named_kinds
    frozenset({'phone'})
    """
    words = _WORD_BOUNDARY.sub(" ", name).strip().lower()
    if _MEASUREMENT_FIELD.search(words):
        return _ALL_UNLIKELY
    named_kinds = frozenset(kind for kind, cue in _CUES.items() if cue.search(words))
    if _IDENTIFIER_FIELD.search(words):  # `contact_id` is no phone number, but may hold one.
        return FieldCues(named_kinds - _NON_IDENTIFIER_KINDS, _NON_IDENTIFIER_KINDS - named_kinds)
    return FieldCues(named_kinds | parent_cues.named_kinds)


def compile_cue(kind: str, *other_cues: str) -> re.Pattern[str]:
    """Compile a pattern for a context that ends in a word for `kind`, or in one of `other_cues`."""
    return re.compile(
        rf"""
        (?: {"|".join([_CUE_WORDS[kind], *other_cues])} )
        (?: [ _.-]{{0,2}} (?: number | num | no | nr | 번호 | 号码? | 號碼? | 番号 ) )?
        (?: [ ](?:is|was|ist|est|es) | [은는이가是为為はが] )?
        [^\w<>]{{0,6}} (?:%2b)? $
        """,
        re.VERBOSE,
    )


def get_context(line: str, start: int) -> str:
    """Return the text just before `start`, in lower case. A lone CR ends a line too."""
    return line[max(0, start - _CONTEXT_LENGTH) : start].rpartition("\r")[2].lower()
