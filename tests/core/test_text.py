import csv
import io

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from seealike import SeealikeError
from seealike.analysis.recognition import read_matrix
from seealike.core.text import csv_bytes, read_table
from seealike.stimuli.model_vs_human import read_trials

DIALECTS = {
    "clean": 'file,label,x\n007,"é, ""猫""",1.5\n7,NA,2\n',
    "excel": '\ufeffsep=;\r\nFILE;Label;X;;\r\n007;"é, ""猫""";1,5;;\r\n;;;;\r\n7;NA;2;;\r\n',
    "title and tabs": 'My labels\n\nfile\tlabel\tx\n007\t"é, ""猫"""\t1.50\n\n7\tNA\t2.0',
    "spaces": 'file, label, x\n007 , "é, ""猫""", 1.5\nfile, label, x\n7, NA, 2\n',
}


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv", ["file"])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_loads_alike(tmp_path, dialect):
    rows = [
        (row["file"], row["label"], row.number("x")) for row in table(tmp_path, DIALECTS[dialect])
    ]
    assert rows == [("007", 'é, "猫"', 1.5), ("7", "NA", 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x\na,1\n", "header row with the columns file"),
        ("file,x\na,1,5\n", "line 2: more cells"),
        ("file,x,X\na,1,2\n", "column 'x' twice"),
        ("Title\nfile;x\na;1,234\n", "line 3: x is '1,234', which could be thousands"),
        ("file,x\na,nan\n", "not a number"),
        ('file,x,note\na,1,ok\nb,2,"5 inches\nc,3,ok\n', "line 3: a quotation mark is never"),
    ],
)
def test_an_ambiguous_table_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(SeealikeError, match=message):
        table(tmp_path, text)[0].number("x")


def test_a_misspelt_column_is_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("file,lable\na,b\n")
    with pytest.raises(SeealikeError, match="It has no 'label'. Is 'lable' that column"):
        read_table(tmp_path / "t.csv", ["file", "label"])


def test_values_that_look_like_something_else_stay_text(tmp_path):
    typed = ["007", "7", "NA", "true", "inf", "0.00"]
    rows = table(tmp_path, "\n".join(["file", *typed]))
    assert [row["file"] for row in rows] == typed


@pytest.mark.parametrize("slip", ["AlexNet", "alexnet.", "\uff41lexnet"])
def test_a_generator_does_not_become_its_own_observer_by_a_slip(tmp_path, slip):
    text = f"model,stage,observer,n_metamers,n_correct\nalexnet,fc,{slip},9,9\n"
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(SeealikeError, match="spells one model in two ways"):
        read_matrix(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("row", "message"),
    [("P02,cat,cat,a.png,1", "no row whose subj"), ("subject-02,,cat,a.png,1", "no answer")],
)
def test_a_participants_file_is_never_passed_over_or_scored_as_blank(tmp_path, row, message):
    header = "subj,object_response,category,imagename,rt\n"
    (good := tmp_path / "good.csv").write_text(header + "subject-01,cat,cat,a.png,n/a")
    (bad := tmp_path / "bad.csv").write_text(header + row)
    with pytest.raises(SeealikeError, match=f"bad.csv has {message}"):
        read_trials("edge", [good, bad])


@given(st.text('=+-@\t\r\n",;a ', min_size=1))
@example("a\r=1")
def test_any_text_is_one_cell_and_no_formula(text):
    written = csv_bytes(pd.DataFrame({"text": [text], "n": [1]})).decode()
    _, (cell, _) = csv.reader(io.StringIO(written, newline=""))
    assert not cell.startswith(tuple("=+-@"))
    assert cell.removeprefix("'").split() == text.split()


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(SeealikeError, match="not UTF-8"):
        table(tmp_path, "file\né\n", "utf-16")


def test_text_cannot_become_a_formula():
    written = csv_bytes(pd.DataFrame({"model": ["=1+1", "@x", "plain"], "value": [-1.5, 2, 3]}))
    assert written == b"model,value\n'=1+1,-1.5\n'@x,2\nplain,3\n"
