"""`--exclude`: what counts as a copy of a test item, and what proves nothing."""

import json
import random
import unicodedata

import pytest
from planting import DOCUMENTS, FOOTER, made_up
from support import ENGLISH, write

from bert_data import BertDataError, UsageError, build_vocab, encode

INSTRUCTION = (
    "Read the following question with care and then answer it in one short sentence using only "
    "plain words."
)


def rows(folder, rows):
    return write(folder / "test.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def around(passage, number=0):
    return f"{DOCUMENTS[number]}\nThey asked this: {passage} Nobody knew."


@pytest.mark.parametrize("words", [13, 8])
def test_so_many_words_exclude_a_document_and_one_fewer_do_not(clean, tmp_path, words):
    number = 3
    text = DOCUMENTS[number].split()
    start = next(n for n in range(5, 99) if all(it.strip(".,").isalpha() for it in text[n:][:13]))
    for count, expected in (words, {number: "excluded"}), (words - 1, {}):
        question = f"Zebra: {' '.join(text[start : start + count]).replace(',', '')} zebra?"
        path = rows(tmp_path, [{"question": question}])
        found = clean(DOCUMENTS, exclude=path, exclude_key="question", exclude_words=words)
        assert found == expected


@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize(
    ("item", "copy"),
    [
        (
            "It isn't the keeper's log that they'd read",
            "It isn’t the keeper’s log that theyʼd read",
        ),
        ("a well-known war of 1914-1918 - long ago", "a well‑known war of 1914–1918—long ago"),
        ("ОН ПРИШЁЛ ДОМОЙ ПОЗДНО ВЕЧЕРОМ ВЧЕРА", "он пришёл домой поздно вечером вчера"),
        (
            "Kırmızı ışıkta hangi araçlar durmak zorunda",
            "KIRMIZI IŞIKTA HANGİ ARAÇLAR DURMAK ZORUNDA",
        ),
        ("ذهب الولد إلى المدرسة في الصباح", "ذَهَبَ الوَلَدُ إِلَى المَدْرَسَةِ فِي الصَّبَـــاحِ"),
        ("בראשית ברא אלהים את השמים ואת הארץ", "בְּרֵאשִׁית בָּרָא אֱלֹהִים אֵת הַשָּׁמַיִם וְאֵת הָאָרֶץ"),
        ("오늘 저녁에 우리는 함께 영화를 보았다", "NFD"),
        ("Le café était fermé à cette époque là", "NFD"),
        ("がっこうへ行くまえに、ごはんをたべます。", "NFD"),
        ("the ﬁrst oﬃce on Straße ＡＢＣ was shut", "the first office on STRASSE abc was shut"),
        ("the price was **$5** for each of them", "the price was $ 5 for each of th\xadem"),
        ("วันนี้อากาศดีมากและเราจะไปเที่ยวทะเลกันทั้งครอบครัว", "วันนี้อากาศดีมาก และเราจะไปเที่ยวทะเลกันทั้งครอบครัว"),
    ],
)
def test_typography_hides_no_copy(clean, tmp_path, item, copy, verbatim):
    copy = unicodedata.normalize("NFD", item) if copy == "NFD" else copy
    path = write(tmp_path / "test.txt", item)
    assert clean([around(copy), DOCUMENTS[1]], exclude=path, verbatim=verbatim) == {0: "excluded"}
    assert "Nobody knew" in clean.examples[0]["document"]["text"]


def test_each_line_and_each_field_is_an_item(clean, tmp_path, caplog):
    draw = random.Random(0)
    questions = [made_up(draw, 9) + "?" for _ in range(100)]
    documents = [around(each) for each in questions] + [around(questions[0].rpartition(" ")[0])]
    expected = dict.fromkeys(range(100), "excluded")
    assert clean(documents, exclude=write(tmp_path / "test.txt", "\n".join(questions))) == expected
    assert "items have under" not in caplog.text
    path = rows(tmp_path, [{"q": each, "a": made_up(draw, 2)} for each in questions])
    assert clean(documents, exclude=path, exclude_key=["q", "a"]) == expected
    assert "100 of its 200 items have under 6 words" in caplog.text


def test_an_item_of_two_sentences_is_not_cut(clean, tmp_path):
    first, second = "The keeper went up the stairs.", "Then he lit the old lamp."
    path = rows(tmp_path, [{"text": f"{first} {second}"}])
    assert clean([around(first), around(f"{first}\n{second}")], exclude=path) == {1: "excluded"}


def test_a_short_item_drops_only_a_document_with_nothing_else(clean, tmp_path, caplog):
    path = write(tmp_path / "test.txt", "Who lit the old lamp?")
    assert clean([around("Who lit the old lamp?")], exclude=path) == {}
    assert "--exclude drops nothing" in caplog.text
    assert clean([DOCUMENTS[0], "who lit the old lamp"], exclude=path) == {1: "excluded"}


@pytest.mark.parametrize(
    "labels",
    ["A. B. C. D.", "(a) (b) (c) (d)", "1) 2) 3) 4)", "① ② ③ ④", "ア. イ. ウ. エ.", "ก. ข. ค. ง."],
)
def test_labels_before_the_choices_hide_no_copy(clean, tmp_path, labels):
    row = {"question": "Which planet is largest?", "choices": ["Mars", "Venus", "Jupiter", "Earth"]}
    choices = "\n".join(map(" ".join, zip(labels.split(), row["choices"], strict=True)))
    documents = [around(f"{row['question']}\n{choices}"), around(row["question"])]
    found = clean(documents, exclude=rows(tmp_path, [row]), exclude_key=["question", "choices"])
    assert found == {0: "excluded"}


def test_removing_boilerplate_joins_up_no_passage(clean, tmp_path):
    first, second = (made_up(random.Random(seed), 8) for seed in (0, 1))
    documents = [around(f"{first}\n{FOOTER}\n{second}")]
    documents += [f"{each}\n{FOOTER}" for each in DOCUMENTS[1:4]]
    path = write(tmp_path / "test.txt", f"{first} {second}")
    assert clean(documents, exclude=path) == {}
    assert clean(documents, exclude=path, drop_boilerplate=3) == {0: "excluded"}


@pytest.mark.parametrize("between", [" ", "\n"])
def test_an_instruction_that_many_items_share_proves_nothing(clean, tmp_path, between):
    draw = random.Random(0)
    questions = [f"What {made_up(draw, 8)}" for _ in range(40)] + ["Why so blue"]
    path = rows(tmp_path, [{"text": INSTRUCTION + between + each} for each in questions])
    innocent = [INSTRUCTION, f"{INSTRUCTION} What is the time?", f"{INSTRUCTION} Why not?"]
    copies = [questions[0], f"{INSTRUCTION} {questions[1]}", f"{INSTRUCTION} {questions[-1]}"]
    found = clean([*map(around, innocent + copies)], exclude=path)
    assert found == dict.fromkeys([3, 4, 5], "excluded")


def test_a_passage_that_many_items_ask_about_is_excluded(clean, tmp_path):
    draw = random.Random(0)
    path = rows(tmp_path, [{"text": [DOCUMENTS[2], made_up(draw, 7)]} for _ in range(30)])
    assert clean(DOCUMENTS, exclude=path) == {2: "excluded"}


def test_an_item_that_is_repeated_is_no_instruction(clean, tmp_path):
    path = rows(tmp_path, [{"text": INSTRUCTION, "model": number} for number in range(30)])
    assert clean([around(INSTRUCTION), DOCUMENTS[1]], exclude=path) == {0: "excluded"}


def test_digits_alone_prove_nothing(clean, tmp_path):
    item = f"Add up {', '.join(map(str, range(1, 31)))} in your head"
    documents = [around("Pages " + " ".join(map(str, range(1, 40)))), around(item)]
    assert clean(documents, exclude=write(tmp_path / "test.txt", item)) == {1: "excluded"}


def test_items_are_redacted_as_the_text_is(clean, tmp_path):
    item = "Please write to desk@example.org before the end of May"
    path = write(tmp_path / "test.txt", item)
    assert clean([around(item), DOCUMENTS[1]], exclude=path, redact="email") == {0: "excluded"}
    assert "to <email> before" in clean.examples[0]["document"]["text"]


def test_a_faulty_excluded_file_is_blamed_on_its_option(clean, tmp_path):
    with pytest.raises(BertDataError, match=r"--exclude .*test.csv.*--exclude-key"):
        clean(DOCUMENTS, exclude=write(tmp_path / "test.csv", "question,answer\nWhy?,Because.\n"))
    with pytest.raises(BertDataError, match=r"test.jsonl, line 2: [^;]*; an excluded file is read"):
        clean(DOCUMENTS, exclude=write(tmp_path / "test.jsonl", '{"text": "a"}\n{"text"\n'))
    for text in "...\n", "\n":
        with pytest.raises(BertDataError, match=r"--exclude .*holds no words"):
            clean(DOCUMENTS, exclude=write(tmp_path / "test.txt", text))
    with pytest.raises(BertDataError, match=r"--exclude .*no such file"):
        clean(DOCUMENTS, exclude=tmp_path / "missing.txt")
    with pytest.raises(UsageError, match="--exclude-words"):
        clean(DOCUMENTS, exclude_words=8)


def test_another_excluded_text_outdates_the_output(clean, tmp_path):
    clean(DOCUMENTS, exclude=write(tmp_path / "test.txt", DOCUMENTS[0]))
    with pytest.raises(BertDataError, match=r"test\.txt changed"):
        clean(DOCUMENTS, exclude=write(tmp_path / "test.txt", DOCUMENTS[1]), overwrite=False)


@pytest.mark.parametrize(
    ("vocabulary", "loss"),
    [
        ({"algorithm": "byte-bpe"}, None),
        ({"strip_accents": False}, "[UNK]"),
        ({"strip_accents": True}, "stripped accents"),
    ],
)
def test_excluding_from_a_store_that_lost_some_text_warns(tmp_path, caplog, vocabulary, loss):
    item = write(tmp_path / "test.txt", "がっこうでべんきょうするのがだいすきです")
    build_vocab(ENGLISH, tmp_path / "vocab", vocab_size=1000, **vocabulary)
    encode([ENGLISH, item], tmp_path / "vocab", tmp_path / "old")
    encode(tmp_path / "old", None, tmp_path / "new", exclude=item)
    warnings = [each for each in caplog.messages if "can hide a passage" in each]
    assert [loss in each for each in warnings] == ([True] if loss else [])


def test_exclude_items_taken_for_instructions_logs_warning(clean, tmp_path, caplog):
    draw = random.Random(0)
    path = rows(tmp_path, [{"task": INSTRUCTION, "input": made_up(draw, 8)} for _ in range(40)])
    documents = [around(INSTRUCTION), DOCUMENTS[1]]
    assert clean(documents, exclude=path, exclude_key="task") == {0: "excluded"}
    assert "instructions" not in caplog.text
    assert clean(documents, exclude=path, exclude_key=["task", "input"]) == {}
    assert "40 of its 80 items are taken for instructions" in caplog.text


def test_exclude_question_repeated_for_each_answer_drops_document(clean, tmp_path):
    draw = random.Random(0)
    questions = [made_up(draw, 15) for _ in range(3)]
    path = rows(tmp_path, [{"q": question, "a": made_up(draw, 8)} for question in questions * 20])
    documents = [around(questions[0]), DOCUMENTS[1]]
    assert clean(documents, exclude=path, exclude_key=["q", "a"]) == {0: "excluded"}


# Each has a short passage, twelve questions about it, and an instruction.
QA_SETS = {
    "en": (
        "The lighthouse on Skerry Point was built in 1871 by Alma Reyes. Its lamp burned whale oil "
        "until 1904, when a storm broke the tower and the keeper moved to the harbour.",
        "Who built the lighthouse?|In which year was it built?|Where does the lighthouse stand?|"
        "What fuel did the lamp use?|Until when was whale oil burned?|What broke the tower?|"
        "When did the storm come?|Where did the keeper go?|What did Alma Reyes build?|"
        "Why did he have to move?|What is found on Skerry Point?|How long did the lamp last?",
        INSTRUCTION,
    ),
    "ko": (
        "솔섬 등대는 1871년에 김민재가 세웠다. 등불은 1904년까지 고래 기름을 태웠는데, 그해 "
        "폭풍으로 탑이 무너지자 등대지기는 항구 마을로 이사했다.",
        "솔섬 등대는 누가 세웠나?|등대는 언제 세워졌나?|등대는 어디에 있나?|등불은 무엇을 태웠나?|"
        "고래 기름을 언제까지 썼나?|탑이 무너진 이유는?|폭풍은 언제 왔나?|"
        "등대지기는 어디로 이사했나?|"
        "김민재가 세운 것은?|왜 이사했나?|항구 마을로 간 사람은?|1904년에 무슨 일이 있었나?",
        "다음 글을 주의 깊게 읽고 이어지는 질문에 대해 쉬운 말을 써서 짧은 한 문장으로 답하시오.",
    ),
    "zh": (
        "松岛灯塔由陈明远于1871年建造。灯火一直燃烧鲸油，直到1904年风暴摧毁了塔身，守塔人搬到了港口。",
        "谁建造了灯塔？|灯塔建于哪一年？|松岛上有什么？|灯火燃烧什么？|鲸油用到何时？|什么摧毁了塔身？|"
        "风暴何时发生？|守塔人搬到哪里？|陈明远建造了什么？|他为什么搬家？|谁搬到了港口？|灯火亮了多久？",
        "请仔细阅读下面的文章，然后用简单的词语和一个简短的句子回答后面提出的问题。",
    ),
}


@pytest.mark.parametrize("language", QA_SETS)
@pytest.mark.parametrize(
    "template", ["{0}\n{1}\n{2}", "{0} {1} {2}", "{0}\n{2} {1}"], ids=["lines", "line", "reversed"]
)
@pytest.mark.parametrize("answer_count", [1, 4])
def test_exclude_short_shared_passage_drops_it_and_not_the_instruction(
    clean, tmp_path, language, template, answer_count
):
    passage, questions, instruction = QA_SETS[language]
    draw = random.Random(0)
    pairs = [(passage, question) for question in questions.split("|")] * answer_count
    pairs += [(made_up(draw, 20), made_up(draw, 7)) for _ in range(40)]
    texts = [[template.format(instruction, *pair), made_up(draw, 1)] for pair in pairs]
    path = rows(tmp_path, [{"text": text} for text in texts])
    assert clean([around(passage), around(instruction)], exclude=path) == {0: "excluded"}


def test_exclude_short_passage_field_with_unrelated_questions_drops_it(clean, tmp_path):
    draw = random.Random(0)
    passage = made_up(draw, 25)
    path = rows(tmp_path, [{"context": passage, "question": made_up(draw, 7)} for _ in range(12)])
    documents = [around(passage), DOCUMENTS[1]]
    assert clean(documents, exclude=path, exclude_key=["context", "question"]) == {0: "excluded"}


@pytest.mark.parametrize("language", QA_SETS)
def test_exclude_instruction_before_real_questions_keeps_document(clean, tmp_path, language):
    _, questions, instruction = QA_SETS[language]
    texts = [f"{instruction} {question}" for question in questions.split("|")]
    path = rows(tmp_path, [{"text": text} for text in texts])
    assert clean([around(instruction), around(texts[3])], exclude=path) == {1: "excluded"}


@pytest.mark.parametrize(
    ("item", "copy"),
    [
        (
            "청년을 위한 주거 지원 정책은 언제 시작되었나",
            "청년을 위한 주거지원 정책은 언제 시작되었나",
        ),
        ("청년을위한주거지원정책은언제시작되었나", "청년을 위한 주거 지원 정책은 언제 시작 되었나"),
        ("2020년에 TV를 산 사람은 모두 몇 명이었나", "2020 년에 TV 를 산 사람은 모두 몇명이었나"),
        ("나 오늘 밥 안 먹고 잘래", "나 오늘 밥 안 먹고 잘래"),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_exclude_korean_with_other_spacing_drops_document(clean, tmp_path, item, copy, form):
    path = write(tmp_path / "test.txt", unicodedata.normalize(form, item))
    assert clean([around(copy), around(copy[:-3])], exclude=path) == {0: "excluded"}
