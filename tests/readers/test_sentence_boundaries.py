"""The general rules of sentence splitting, and boundary F1 on the PUD treebanks."""

import json
from itertools import accumulate

import pytest

from bert_data.readers.sentences import split_sentences


@pytest.mark.parametrize(
    ("language", "separator", "expected"),
    [
        ("ja", "", ["駅前に図書館ができた。", "2025年の春に開館する。", "NHKが報じた。"]),
        ("ja", "", ["彼は「雨だ。3時に帰る。」と言った。", "5分で着いた。"]),
        ("zh", "", ["他加入了NASA。", "1998年退休！", "3年后去世。", "网址是example。com。"]),
        ("de", " ", ["Die Firma wurde verkauft.", "1998 zog sie um.", "2001 schloss sie."]),
        ("de", " ", ["Er nannte es „Glück“.", "20 Jahre später stand es in Bd. 3 auf S. 12."]),
        ("cs", " ", ["Firma byla prodána.", "200 lidí odešlo dne 3. 10. 1990 z domu č. 5."]),
        ("fi", " ", ["Yritys myytiin.", "1998 se muutti pois."]),
    ],
)
def test_split_sentences_before_digit_cuts(language, separator, expected):
    assert split_sentences(separator.join(expected), language) == expected


@pytest.mark.parametrize(
    ("language", "sentence"),
    [
        ("pl", "Zamek zbudowano w 1410 r. na wzgórzu."),
        ("pl", "„To koniec.” — napisał wczoraj."),
        ("ru", "Фонд в размере 37 млрд. долларов создан давно."),
        ("tr", "Kilise 18. yüzyılın ortalarında yapıldı."),
        ("hr", "Rođen je 1950. godine u Splitu."),
        ("es", "El genoma de Y. pestis es pequeño."),
        ("en", '"Dear me!" he said gravely.'),
        ("en", "It appeared in a Got Milk? advertisement."),
    ],
)
def test_split_sentences_before_lower_case_word_does_not_cut(language, sentence):
    assert split_sentences(sentence, language) == [sentence]
    assert split_sentences(f"{sentence} {sentence}", language) == [sentence, sentence]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", ["Die Kirche wurde im 13. Jahrhundert gebaut.", "Sie steht noch."]),
        ("de", ["Am 28. Oktober, ihrem 100. Geburtstag, kam sie auf Platz 3.", "Danach ging sie."]),
        ("de", ["Das Spiel endete 2:1.", "Müller traf zweimal."]),
        ("en", ["He was 13.", "Police found him."]),
        ("pl", ["W 1839 r. Chiny przegrały.", "Kościół św. Piotra spłonął w 1955 r.", "To fakt."]),
    ],
)
def test_split_sentences_before_capitalized_noun_cuts_only_at_sentence_ends(language, expected):
    assert split_sentences(" ".join(expected), language) == expected


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ["it is wet.", "we go.", "do you?", "no."]),
        ("en", ["Hi.", "how are you?", "i am fine.", "see you in NYC."]),
        ("en", ["It was cut.", "mRNA was measured.", "von Willebrand factor fell."]),
        ("de", ["es regnete im 13. jahrhundert.", "wir gingen heim.", "kommst du?", "nein."]),
        ("pl", ["padał deszcz.", "poszliśmy do domu."]),
        ("ka", ["წვიმა მოვიდა.", "ჩვენ წავედით."]),
        ("ko", ["Apple에 갔다.", "iphone을 샀다."]),
    ],
)
def test_split_sentences_with_lower_case_starts_still_cuts(language, expected):
    assert split_sentences(" ".join(expected), language) == expected


def get_boundaries(sentences):
    """The offsets between `sentences`, counted in characters other than whitespace."""
    return set(accumulate(len("".join(sentence.split())) for sentence in sentences[:-1]))


@pytest.mark.parametrize(
    ("language", "min_f1"), [("ja", 99.3), ("de", 99.3), ("pl", 98), ("ko", 99.74), ("hi", 99.68)]
)
def test_split_sentences_on_treebank_reaches_boundary_f1(shared, language, min_f1):
    match_count = boundary_count = 0
    with shared("suites/sentences.jsonl").open() as file:
        for record in map(json.loads, file):
            if record["language"] == language:
                expected = get_boundaries(record["sentences"])
                actual = get_boundaries(split_sentences(record["text"], language))
                match_count += len(expected & actual)
                boundary_count += len(expected) + len(actual)
    assert 200 * match_count / boundary_count >= min_f1
