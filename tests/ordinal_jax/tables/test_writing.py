import csv

import numpy as np
import pandas as pd

from ordinal_jax.data.tables.reading import read_table
from ordinal_jax.data.tables.writing import write_csv


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-1.5", "+3e2", "007"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=name": texts, "n": -1.5, 0: pd.Categorical(["=x"] * 9)}))
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "n", "0"]
    assert [row[0] for row in rows] == ["'" + text for text in texts[:6]] + texts[6:]
    assert {tuple(row[1:]) for row in rows} == {("-1.5", "'=x")}


def test_the_reader_undoes_the_escape(tmp_path):
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("'=+-@1.,;\"\r\n\t a"), random.integers(1, 5))) for _ in range(3000)]
    frame = pd.DataFrame({"-text": [text for text in texts if text == text.strip()], "row": "x"})
    write_csv(tmp_path / "t.csv", frame)
    assert read_table(tmp_path / "t.csv").frame.to_dict("list") == frame.to_dict("list")
