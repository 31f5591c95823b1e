import pandas as pd
import pytest

from seealike import SeealikeError
from seealike.core.text import csv_bytes, read_table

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
    ],
)
def test_an_ambiguous_table_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(SeealikeError, match=message):
        table(tmp_path, text)[0].number("x")


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(SeealikeError, match="not UTF-8"):
        table(tmp_path, "file\né\n", "utf-16")


def test_text_cannot_become_a_formula():
    written = csv_bytes(pd.DataFrame({"model": ["=1+1", "@x", "plain"], "value": [-1.5, 2, 3]}))
    assert written == b"model,value\n'=1+1,-1.5\n'@x,2\nplain,3\n"
