"""Faults to plant in a corpus, for the rules to find."""

import base64
import hashlib
import json
import random

from support import ENGLISH, KOREAN, write

FOOTER = "All rights are reserved by the publisher."


def documents_in(path):
    return [each.strip() for each in path.read_text("utf-8").split("\n\n") if each.strip()]


DOCUMENTS = documents_in(ENGLISH) + documents_in(KOREAN)


def made_up(draw, count):
    """That many words, which no other text has."""
    return " ".join("".join(draw.choices("aeioubdklmnrst", k=7)) for _ in range(count))


def write_documents(path, documents):
    """Returns the line where each starts."""
    write(path, "".join(f"{document}\n\n" for document in documents))
    lines = [1]
    for document in documents[:-1]:
        lines.append(lines[-1] + document.count("\n") + 2)
    return lines


def dropped_in(folder):
    return [json.loads(line) for line in (folder / "dropped.jsonl").read_text("utf-8").splitlines()]


def near_copy(document, draw):
    """The document under another header, and with a fiftieth cut out."""
    cut = len(document) // 50
    start = draw.randrange(len(document) - cut)
    lines = (document[:start] + document[start + cut :]).split("\n")
    header = f"Mirror {draw.randrange(10**6)}, fetched from the archive in {draw.randrange(2030)}"
    return "\n".join([header, *filter(str.strip, lines)])


def remove_spaces(document, fraction, draw):
    return "".join(
        character for character in document if character != " " or draw.random() >= fraction
    )


def words(text):
    return text.split()


def junk():
    draw = random.Random(0)
    keywords = words("cheap best buy online casino bonus free watches sale top")
    korean_keywords = words("최저가 할인 대출 카지노 추천 무료 특가 보험")
    labels = words("Home News Sport Weather Culture Travel Jobs Contact Privacy Terms Login Help")
    korean_labels = words("홈 뉴스 스포츠 날씨 문화 여행 채용 고객센터 로그인 회원가입")
    encoded = base64.encodebytes(draw.randbytes(900)).decode().strip()
    return {
        "keyword spam": " ".join(draw.choices(keywords, k=150)),
        "Korean keyword spam": " ".join(draw.choices(korean_keywords, k=150)),
        "one line over and over": "Click here to claim your prize before it is gone.\n" * 19
        + "Go.",
        "menu on lines": "\n".join([*labels, "About us", "Sign up"]),
        "menu on a line": " | ".join(labels),
        "Korean menu": "\n".join(korean_labels),
        "base64": encoded,
        "base64 on a line": encoded.replace("\n", ""),
        "hashes": "\n".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(20)),
    }
