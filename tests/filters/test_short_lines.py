"""`--drop-junk` drops menus, and keeps the other texts that have short lines."""

import random
from itertools import product

import pytest
from planting import DOCUMENTS

from bert_data import encode

YES_NO_ROWS = list(product(["yes", "no"], repeat=6))[::3]
# A slash stands for a line end. The verse is classical, and so in the public domain.
SHORT_LINED_TEXTS = {
    "verse of four": "關關雎鳩/在河之洲/窈窕淑女/君子好逑/參差荇菜/左右流之/窈窕淑女/寤寐求之",
    "verse with a title": "短歌行/曹操/对酒当歌/人生几何/"
    "譬如朝露/去日苦多/慨当以慷/忧思难忘/何以解忧/唯有杜康",
    "verse of three": "人之初/性本善/性相近/習相遠/苟不教/性乃遷/教之道/貴以專",
    "verse of five": "靜夜思/李白/床前明月光/疑是地上霜/"
    "舉頭望明月/低頭思故鄉/春曉/孟浩然/春眠不覺曉/處處聞啼鳥/夜來風雨聲/花落知多少",
    "irregular verse": "如夢令/常記溪亭日暮/沉醉不知歸路/興盡晚回舟/"
    "誤入藕花深處/爭渡/爭渡/驚起一灘鷗鷺",
    "Korean chat": "안녕/뭐해/밥 먹었어/응/너는/아직/같이 먹자/좋아/어디서/학교 앞",
    "Korean slang chat": "ㅋㅋㅋ/진짜/대박/헐/ㅇㅇ/언제 와/곧 감/빨리/알겠음/ㄱㄱ",
    "polite Korean chat": "안녕하세요/네/어디세요/회사요/늦나요/조금요/몇 시/일곱 시/네/감사합니다",
    "chat with speakers": "Mia: hi/Tom: hey/Mia: lunch/Tom: sure/"
    "Mia: when/Tom: noon/Mia: ok/Tom: bye",
    "chat with marks": "hi/hey!/you there?/yes/lunch?/sure/when?/noon/ok/cool!/bye/later",
    "recipe": "Pancakes/2 eggs/200g flour/Milk/1 tsp salt/Butter/2 apples/Sugar/Oil/Mix and fry.",
    "recipe with bullets": "Soup/• 2 leeks/• 1 onion/• ½ lemon/"
    "• Salt/• 3 carrots/• Pepper/• Water/• Oil",
    "recipe without amounts": "Salad/Lettuce/Tomato/Onion/Olives/Feta/Oil/Vinegar/Salt/"
    "Chop all the vegetables./Toss them with the oil.",
    "Korean recipe": "김치찌개/김치 300g/두부 1모/양파 1개/대파/마늘 2쪽/물 2컵/소금/후추",
    "Chinese recipe": "番茄炒蛋/鸡蛋3个/番茄2个/盐2克/糖5克/葱/油/姜/蒜",
    "Python": "def total(xs):/    n = 0/    for x in xs:/        if x/            n += x/"
    "        else/            continue/    x = n/    y = x/    n = y/    return n",
    "JavaScript": "const f = x => {/  let a = 1/  let b = 2/  a++/  b--/  a = b || x/  x = a/"
    "  b = x/  b++/  return a/}",
    "shell": "for f in *.txt/do/if test $f/then/echo $f/else/break/fi/done/cd/ls/exit",
    "Markdown table": "Prices rose in May./| Item | Price | Stock |/|---|---|---|/| Tea | 3 | 40 |/"
    "| Rice | 2 | 15 |/| Milk | 1 | 60 |",
    "table of few words": "Support varies./| Version | A | B | C | D | E | F |/|-|-|-|-|-|-|-|/"
    + "/".join(f"| {row} | {' | '.join(cells)} |" for row, cells in enumerate(YES_NO_ROWS)),
    "table without borders": "The results follow./Model | Score | Size/--- | :---: | ---/"
    "Small | 71 | 14/Base | 80 | 110/Large | 84 | 340",
}

MENU_LABELS = {
    "en": "Home,News,Sport,Weather,Culture,Travel,Jobs,Contact,Privacy,Terms,Login,Help,About us,"
    "Sign up,Site map,FAQ,Blog,Shop,Cart (0),Top 10,Careers,Press,Search,My account",
    "ko": "홈,뉴스,스포츠,날씨,문화,여행,채용,고객센터,로그인,회원가입,공지사항,이용약관,"
    "마이페이지,장바구니,게시판,이벤트,회사소개,광고,검색,자료실,사이트맵,경제,정치,연예",
    "zh": "首页,新闻,体育,财经,娱乐,科技,登录,注册,关于我们,联系我们,产品中心,"
    "新闻动态,成功案例,人才招聘,在线留言,网站地图,帮助,搜索,视频,汽车,教育,旅游,公司简介,下载",
    "ja": "ホーム,ニュース,天気,旅行,採用,検索,ログイン,ヘルプ,会社概要,地図,経済,政治,国際,写真",
    "de": "Start,Politik,Sport,Wetter,Kultur,Reise,Kontakt,Impressum,Hilfe,Suche,Über uns,AGB",
    "ru": "Главная,Новости,Спорт,Погода,Работа,Вход,Поиск,Помощь,О нас,Блог,Цены,Форум",
}


def make_menus(count):
    """Random menus in each language, on lines or between separators, some with a footer."""
    draw = random.Random(0)
    return [
        draw.choice(["\n", " | ", " • "]).join(draw.sample(labels.split(","), 12))
        + draw.choice(["", "\n© 2024 Acme. All rights reserved."])
        for labels in MENU_LABELS.values()
        for _ in range(count)
    ]


@pytest.mark.parametrize("verbatim", [False, True])
def test_junk_short_lined_texts_are_kept(clean, verbatim):
    documents = [text.replace("/", "\n") for text in SHORT_LINED_TEXTS.values()]
    dropped = clean([*documents, DOCUMENTS[0]], drop_junk=True, verbatim=verbatim)
    assert [name for index, name in enumerate(SHORT_LINED_TEXTS) if index in dropped] == []


def test_junk_short_lined_texts_in_a_store_are_kept(clean, tmp_path, tokenizer_files):
    documents = [text.replace("/", "\n") for text in SHORT_LINED_TEXTS.values()]
    clean(documents, tokenizer_files["roberta"], min_document_tokens=1)
    manifest = encode(tmp_path / "store", None, tmp_path / "cleaned", drop_junk=True)
    assert manifest["statistics"]["documents"] == len(documents)


def test_junk_menus_are_dropped(clean):
    menus = make_menus(30)
    menus += [
        "首页\n公司简介\n产品中心\n新闻动态\n成功案例\n人才招聘\n在线留言\n联系我们",
        "\n".join(f"{month} 2020" for month in ["Jan", "Feb", "Mar", "Apr", "May", "Jun"] * 2),
        "Prev\n1\n2\n3\n4\n5\n6\n7\nNext",
    ]
    dropped = clean([*menus, DOCUMENTS[0]], drop_junk=True)
    assert [menu for index, menu in enumerate(menus) if index not in dropped] == []
