import pytest

from spacy_ctxemb import CtxembError
from spacy_ctxemb.io.class_names import read_class_names
from spacy_ctxemb.io.patterns import read_patterns

NAMES = {"lost card": "", "refund": "", "name": ""}
DESCRIBED = {"lost card": "It is gone, or stolen", "refund": "Money back", "name": ""}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "lost card\nrefund\n\nname\n", NAMES),
        ("a.csv", "\ufeffLabel\r\nlost card\r\nrefund\r\nname\r\n", NAMES),
        ("a.txt", "```\nlost\xa0card\nrefund\nname\n```\n", NAMES),
        ("a.txt", "```\nlost card\nrefund\nname\n", NAMES),
        ("a.json", '["lost card", "refund", "name"]', NAMES),
        ("a.txt", "lost card\tIt is gone, or stolen\nrefund\tMoney back\nname\n", DESCRIBED),
        ("a.csv", 'lost card,"It is gone, or stolen"\nrefund,Money back\nname,\n', DESCRIBED),
        (
            "a.csv",
            "Our classes\n\nDescription;Intent\nIt is gone, or stolen;lost card\n"
            "Money back;refund\n;name\n",
            DESCRIBED,
        ),
    ],
)
def test_a_file_gives_the_classes_however_it_was_saved(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert read_class_names(tmp_path / name) == expected


def test_a_list_or_a_dict_gives_the_same():
    assert read_class_names(list(NAMES)) == NAMES
    assert read_class_names(DESCRIBED | {"name": None}) == DESCRIBED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,one\nb,two, or three\n", "line 2: 3 fields"),
        ("a,one\n,two\n", "line 2: the class has no name"),
        ("a,one\nb,two\na,three\n", "line 3: 'a' was described in another way"),
        ("name,description\n", "names no class"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(CtxembError, match=message):
        read_class_names(tmp_path / "a.csv")


def test_labels_have_their_accents_composed_as_those_of_the_data():
    spellings = ["Cafe\u0301", "Caf\u00e9"]
    assert list(read_class_names(spellings)) == ["Caf\u00e9"]
    assert {each.label for each in read_patterns([("Flore", x) for x in spellings])} == {
        "Caf\u00e9"
    }
