import re
import threading

import numpy as np
import pytest

import normscope as ns
from normscope.files import contents
from normscope.files.tables import bulk
from normscope.running.cancelling import CancelledError, stoppable

TABLES = [
    "1.5,-2,3000\n4,0.5,6\n",
    "\ufeffa,b,c\r\n1.5,-2,3000\r\n\r\n4,0.5,6",
    "1.5,-2,3000\r4,0.5,6\r",
    'Run 7, 2024\n,,\n"x, mm",y,z\n1.5,-2,3e3\n,,\n4,.5,+6\n',
    "sep=;\nx;y;z\n1,5;-2;3000\n4;0,5;6\n",
    "1,5;-2;3.000,0\n4;0,5;6\n",
    "1,5\t\N{MINUS SIGN}2\t3000\t\n4\t0,5\t6\t\n",
    '"1,5","-2","3000"\n"4","0,5","6"\n',
    '1.5,-2,"3,000.0"\n4,0.5,6\n',
    "# made by savetxt\n  1.5   -2  3000\n  4    0.5     6\n",
    "1.5 | -2 | 3000\n4 | 0.5 | 6\n",
    ",a,b,c\n0,1.5,-2,3000\n1,4,0.5,6\n",
    ",0,1,2\n0,1.5,-2,3000\n1,4,0.5,6\n",
    ",1.5,-2,3000,\n,4,0.5,6,\n",
    "1.5 -2 3000 # first\n4 0.5 6\n",
    "1.5,-2,3000 #1, 2\n4,0.5,6 // last\n",
    "1,5;-2;3000 % erste Zeile\n4;0,5;6\n",
    "x,y,# of z\n1.5,-2,3000\n4,0.5,6\n",
    "1.5,-2,3000,elm\n4,0.5,6,ash\n",
    'kind,a,b,c,note\nelm,1.5,-2,3000,"one; two\nthree"\nNA,4,0.5,6,\n',
    "day;a;b;c\n2024-01-31;1,5;-2;3000\n2024-02-01;4;0,5;6\n",
    "1.5,#ff0000,-2,3000\n4,#00ff00,0.5,6\n",
    "001.png 1.5 -2 3000\n002.png 4 0.5 6\n",
    "1.5 -2 3000 outlier\n4 0.5 6\n",
    "0,1,2\n1.5,-2.0,3e3\n4.0,0.5,6.\n",
    "0,1,2,kind\n1.5,-2.0,3e3,elm\n4.0,0.5,6.,ash\n",
    "0,1,2,3\n1.5,-2.0,3e3,elm\n4.0,0.5,6.,ash\n",
    ",2022,2023,2024\nelm,1.5,-2.0,3e3\nash,4.0,0.5,6.0\n",
    "[[1.5, -2, 3000], [4, 0.5, 6]]",
    "x = [[ 1.5e+00 -2.0e+00\n   3.0e+03]\n [ 4.0e+00  5.0e-01\n   6.0e+00]]\n",
    "array([[1.5, -2., 3000.],\n       [4., 0.5, 6.]], dtype=float32)",
    "Parameter containing:\ntensor([[1.5, -2., 3000.],\n [4., 0.5, 6.]], requires_grad=True)\n",
    "tensor([[1.5, -2., 3000.], [4., .5, 6.]], device='cuda:0', grad_fn=<AddBackward0>)",
    "tf.Tensor(\n[[1.5 -2 3000]\n [4 0.5 6]], shape=(2, 3), dtype=float32)",
    "[np.float32(1.5), np.float32(-2.0), np.float32(3000.0)]\n[4, 0.5, 6]\n",
    "x [1],y [2],z [3]\n1.5,-2,3000\n4,0.5,6\n",
]


@pytest.mark.parametrize("text", TABLES)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert ns.load(tmp_path / "a.csv").tolist() == [[1.5, -2, 3000], [4, 0.5, 6]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n1,2\n3\n", "line 3 has 1 cells"),
        (b"1,,3\n4,5,6\n", "line 1 has an empty cell"),
        (b"1,2,x\n4,5,6\n", "line 1: 'x' is not a number"),
        (b"1,2\n3,4\nTotal,6\n", "line 3: 'Total'"),
        (b"a,b\n#DIV/0!,2\n3,4\n", "line 2: '#DIV/0!' is not a number"),
        (b"#VALUE!\n3\n", "line 1: '#VALUE!' is not a number"),
        (b"1;2\n#####;4\n", "line 2: '#####' is not a number"),
        (b"1,234;5\n6;7\n", "decimals or thousands"),
        (b'value\n1\n""\n3\n', "line 3 has an empty cell"),
        (b'value\n""\n3\n', "line 2 has an empty cell"),
        (b'1\n3\n""\n', "line 3 has an empty cell"),
        (b"value\n1,234\n2,345\n", "decimals or thousands"),
        (b"1 2 3 4 oops\n4 5 6\n7 8 9\n", "cells, but others have"),
        (b"1,12%\n2,15%\n", "'12%' is not a number"),
        (b"1;12 %\n2;15 %\n", "'12 %' is not a number"),
        (b"1,tensor(0.5)\n2,tensor(0.7)\n", "is not a number"),
        (b"Hits by day\n1,4\n2,9\n", "a decimal comma, or two whole numbers"),
        (b"Hits\n1,4\n2,19\n", "a decimal comma, or two whole numbers"),
        (b"1,elm\n2,ash\n3,7\n", "'elm' is not a number"),
        (b"kind,2023,2024\nelm,1.5,2.5\nash,3.5,4.5\n", "may be headings or data"),
        (b"[[1 2 ... 8 9]]", "left out values"),
        (b"[[1, 2], [3]]", "differ in length"),
        (b"[[1, 2], 3]", "differ in length"),
        (b"[[1, 2],\n [3, 4]", "cut short"),
        (b"12%\n3\n", "line 1: '12%' is not a number"),
        (b"only,words\n", "no rows of numbers"),
        (b"12,3\n\0\0\7", "not text"),
    ],
)
def test_tables_that_are_faulty_or_ambiguous_name_the_cause(tmp_path, data, message):
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(ns.InputError, match=message):
        ns.load(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("value\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("value\n1,5\n2\n", [[1.5], [2]]),
        ("A title\n\n1,5\n2,5\n", [[1, 5], [2, 5]]),
        ("1,5\n2,5\n", [[1, 5], [2, 5]]),
        (",0\n0,1.5\n1,2.5\n", [[1.5], [2.5]]),
        (",0\n0,7\n1,8\n", [[7], [8]]),
        (",0\n,7\n,8\n", [[0], [7], [8]]),
        ("0,1\n2,3.5\n", [[0, 1], [2, 3.5]]),
        ("1,2\n2.5,3.5\n", [[1, 2], [2.5, 3.5]]),
        ("0,1\n2.5,inf\n", [[2.5, np.inf]]),
        ("elm,1,2\nash,3,4\n", [[1, 2], [3, 4]]),
        ("[ True False]", [1, 0]),
        ("Weight (in kg)\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("Weight in kg\n1,5\n2,05\n", [[1.5], [2.05]]),
        ("what;a;b\n% share;1,5;2\n# a remark\ncost;3;4\n#2;5;6\n", [[1.5, 2], [3, 4], [5, 6]]),
        ('"a","1","2"\n"% of all","3","4"\n"# 3","5","6"\n', [[1, 2], [3, 4], [5, 6]]),
        ("value\n\uff11\uff0e\uff15\n2\n", [[1.5], [2]]),
        ("colour,a,b\n#ff0000,1,2\n#00ff00,3,4\n", [[1, 2], [3, 4]]),
        ("#1\t1\t2\nsecond\t3\t4\n", [[1, 2], [3, 4]]),
        ("# version,1,2\nname,a,b\nelm,3,4\n", [[3, 4]]),
        ("1,2,3\n# old,5,6\n#4,5,6\n7,8,9\n", [[1, 2, 3], [7, 8, 9]]),
    ],
)
def test_what_is_around_a_row_decides_what_it_is(tmp_path, text, values):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert ns.load(tmp_path / "a.csv").tolist() == values


def test_headings_are_kept_and_what_is_left_out_is_said(tmp_path):
    (tmp_path / "a.csv").write_text("Trees\n,girth,kind,height\n0,1,elm,2\n,,,\n1,3,ash,4\n")
    (entry,) = contents(tmp_path / "a.csv").values()
    assert (entry.read().tolist(), entry.headings) == ([[1, 2], [3, 4]], ("girth", "height"))
    assert entry.left_out == (
        "line 1 (above the table); line 2 (the headings); line 4 (empty); "
        "columns 1 (row names), 3 (kind)"
    )


def test_reading_a_table_can_be_cancelled(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    (stop := threading.Event()).set()
    with stoppable(stop), pytest.raises(CancelledError):
        ns.load(tmp_path / "a.csv")


LAYOUTS = [
    ("", "{},{},{}"),
    ("Run 7\n\na,b,c\n", "{}, {}, {},"),
    ("0,1,2\n", "{},{},{}"),
    (",0,1,2\n", "7,{},{},{}"),
    ("kind,a,b,c\n", '"elm, old",{},{},{}'),
    ("# savetxt\n", "  {}   {} {}"),
    ("a\tb\tc\tday\n", "{}\t{}\t{}\t2024-01-31"),
    ("a;b;c\n", "{};{};{}"),
]
ODD_CELLS = "7", "NaN", "-inf", "NA", "", "1_0", "0x1p3", "1,234", "1.234", "5 kg", '"3"', "#N/A"


def long_table(head, line):
    values = np.random.default_rng(0).normal(0, 100, (60, 3)).round(2)
    lines = [line.format(*row) for row in values]
    return values, [head, *(each.replace(".", ",") if ";" in line else each for each in lines)]


def outcome(path):
    try:
        (entry,) = contents(path).values()
        return entry.read().tobytes(), entry.shape, entry.headings, entry.left_out
    except ns.InputError as error:
        return str(error)


@pytest.mark.parametrize(("head", "line"), LAYOUTS)
def test_the_middle_of_a_long_table_is_read_in_bulk(monkeypatch, head, line):
    monkeypatch.setattr(bulk, "_END", 60)
    monkeypatch.setattr(bulk, "_PIECE", 200)
    values, (head, *lines) = long_table(head, line)
    np.testing.assert_array_equal(bulk.read_in_bulk(head + "\n".join(lines))[1], values)


@pytest.mark.parametrize(("head", "line"), LAYOUTS)
def test_an_odd_line_in_the_middle_means_what_it_does_in_a_short_table(
    tmp_path, monkeypatch, head, line
):
    _, (head, *lines) = long_table(head, line)
    usual = lines[30]
    delimiter = ";" if ";" in line else ","
    number = re.compile(r"-?\d+[.,]\d+" if delimiter == ";" else r"-?\d+\.\d+")
    odd = [number.sub(cell, usual, count=1) for cell in ODD_CELLS]
    odd += ["", ",,,", "# a,1.5,2.5,3.5", "5,1.5,2.5,3.5", "1.5", usual * 2, usual + " # note"]
    for middle in odd:
        (path := tmp_path / "t.csv").write_text(
            head + "\n".join([*lines[:30], middle, *lines[30:]])
        )
        short = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(bulk, "_END", 60)
            assert outcome(path) == short, middle
