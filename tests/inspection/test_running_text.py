"""Instances as people read them, in a terminal and in HTML."""

import html
import json
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_tokenizers import IN_KERNELS, IN_THE_LIBRARY, hard_texts
from support import SPECIALS, write_vocab

from bert_data import load_tokenizer
from bert_data.inspection.instance_html import instances_as_html
from bert_data.inspection.instance_view import ShownInstance
from bert_data.inspection.running_text import Piece, Token, running_text

SCRIPTS = [
    "그는 똠얌꿍을 먹었다.",
    "这本书很好，对吧？",
    "น้ำที่นี่เย็น",
    "مرحبا بالعالم",
    "हिन्दी में किताबें",
    "می\u200cخواهم 👩\u200d💻",
]


class Viewer:
    """Shows text through one tokenizer."""

    def __init__(self, path):
        self.public = load_tokenizer(path)
        self.tokenizer = self.public._tokenizer

    def ids(self, text):
        return self.public.convert_tokens_to_ids(self.public.tokenize(text))

    def show(self, ids, seen=None):
        """`seen` has the id that the model sees at each predicted position."""
        tokens = []
        for at, id_ in enumerate(ids):
            other = (seen or {}).get(at)
            kinds = {None: None, self.tokenizer.special_ids.mask: "masked", id_: "kept"}
            pieces = (Piece.of(it, self.tokenizer) for it in (id_, id_ if other is None else other))
            tokens.append(Token(*pieces, kinds.get(other, "random")))
        return ShownInstance(None, None, "", {"A": running_text(tokens, self.tokenizer)}, 0, [])

    def text(self, text, seen=None):
        return self.show(self.ids(text), seen).as_text().removeprefix("\nA  ")

    def html(self, text, seen=None):
        page = instances_as_html([("", self.show(self.ids(text), seen))])
        return re.search(r"<div dir=.*?</div>", page)[0]


@pytest.fixture(scope="module")
def viewers(tokenizer_files):
    return {name: Viewer(path) for name, path in tokenizer_files.items()}


def wordpiece(folder, text, **config):
    """An uncased WordPiece that has a piece for each character of the text."""
    letters = sorted(set(unicodedata.normalize("NFD", text.lower())) - {" ", "龘"})
    tokens = [*SPECIALS, *letters, *(f"##{letter}" for letter in letters)]
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True} | config))
    return Viewer(write_vocab(folder / "vocab.txt", tokens))


def without_tags(markup):
    return html.unescape(re.sub(r"<.*?>", "", markup))


@pytest.mark.parametrize("name", IN_KERNELS + IN_THE_LIBRARY)
def test_every_family_reads_as_the_text(viewers, name):
    text = "the old man said that it was in the water"
    assert viewers[name].text(text).strip() == text
    assert without_tags(viewers[name].html(text)).strip() == text


@pytest.mark.parametrize("name", ["roberta", "llama3", "mmbert", "llama2"])
@pytest.mark.parametrize("text", SCRIPTS)
def test_characters_that_are_split_into_bytes_are_whole(viewers, name, text):
    assert viewers[name].text(text).strip() == text
    spans = viewers[name].show(viewers[name].ids(text)).segments["A"]
    assert not any(unicodedata.category(span.text[0]).startswith("M") for span in spans)


@pytest.mark.parametrize(
    "text",
    [
        "it's a well-known “fact” (3.14%), worth 1,000 words.",
        "er sagte „ja“ am 6. mai, 1973",
        "他在2003年用python写了《书》，很好。",
        "東京に行きました。ラーメン、うまい!",
        "the word 中国 means china",
        "เวลา ค.ศ. 2003",
        "그는 한국어를 배웠다.",
    ],
)
def test_wordpiece_gets_the_usual_spaces_and_whole_syllables(tmp_path, text):
    assert wordpiece(tmp_path, text).text(text) == text


def test_an_unknown_ideograph_gets_no_spaces(tmp_path):
    assert wordpiece(tmp_path, "中文").text("中龘龘文") == "中[UNK][UNK]文"


def test_ideographs_keep_their_spaces_where_the_tokens_do(tmp_path):
    viewer = wordpiece(tmp_path, "中文", tokenize_chinese_chars=False)
    assert viewer.text("中文 文") == "中文 文"


def test_a_prediction_of_part_of_a_character_marks_all_of_it(tmp_path):
    viewer = wordpiece(tmp_path, "한국 x")
    mask, [x] = viewer.tokenizer.special_ids.mask, viewer.ids("x")
    assert viewer.text("한국", {1: mask}) == "{…[MASK]…→한}국"
    assert viewer.text("한국", {3: x, 4: mask, 5: mask}) == "한{x[MASK][MASK]→국}"
    assert viewer.text("한국", {5: viewer.ids("한국")[5]}) == "한{=국}"
    assert viewer.html("한국").count("--parts: 3") == 2


def test_hovering_gives_tokens_and_ids(viewers):
    viewer = viewers["roberta"]
    [the], [of] = viewer.ids(" the"), viewer.ids(" of")
    assert f'title="Ġthe (id {the})">the<' in viewer.html(" the")
    assert f"Ġthe (id {the}), replaced by Ġof (id {of})" in viewer.html(" the", {0: of})


def test_arabic_runs_from_the_right_and_nothing_parts_its_letters(tmp_path):
    viewer = wordpiece(tmp_path, "x مرحبا بك")
    markup = viewer.html("x مرحبا بك", {2: viewer.ids("x")[0]})
    assert markup.startswith('<div dir="rtl">') and without_tags(markup) == "x مرحباx بك"
    assert viewer.html("xxxx بك").startswith('<div dir="ltr">')


@pytest.mark.parametrize("name", ["roberta", "modern", "gemma"])
def test_line_breaks_and_indentation_show(viewers, name):
    viewer, text = viewers[name], "if a:\n    b\n\tc"
    assert viewer.text(text) == "if a:↵\n       b↵\n   \tc"
    assert viewer.html(text).count("<br>") == 2


def test_predicted_spaces_and_stray_bytes_show(viewers):
    viewer = viewers["llama2"]
    ids = viewer.public.convert_tokens_to_ids(["<s>", "<0xEC>", "▁", "<0x0A>", "a", "</s>"])
    shown = viewer.show(ids, dict.fromkeys([2, 3], viewer.tokenizer.special_ids.mask))
    assert shown.as_text() == "\nA  <s> <0xEC>{<mask>→␣}{<mask>→↵}\n   a </s>"


def test_text_stays_text_when_it_is_spread_over_tokens(viewers):
    text = '<img src="x">\x1b[2J\u202e\u2066\x9b\r'
    spelled_out = '<img src="x">\\x1b[2J\\u202e\\u2066\\x9b␍'
    assert viewers["roberta"].text(text) == spelled_out
    assert without_tags(viewers["roberta"].html(text)) == spelled_out


@settings(max_examples=100)
@given(name=st.sampled_from(["bert", "roberta", "xlmr", "mmbert"]), text=hard_texts, data=st.data())
def test_every_token_shows_and_each_prediction_once(viewers, name, text, data):
    viewer = viewers[name]
    ids = viewer.ids(text)
    any_id = st.integers(0, len(viewer.tokenizer) + 1)
    seen = data.draw(st.dictionaries(st.integers(0, len(ids)), any_id))
    shown = viewer.show(ids, seen)
    # A token is the same object in each span that has it.
    tokens = [token for span in shown.segments["A"] for token in span.tokens]
    assert [token.true.id for token in {id(it): it for it in tokens}.values()] == ids
    assert sum(token.kind is not None for token in tokens) == len(seen.keys() - {len(ids)})
    printed = shown.as_text() + instances_as_html([("", shown)])
    controls = {char for char in printed if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl")}
    assert controls <= set("\n\t\u200c\u200d")
