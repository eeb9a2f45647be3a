import openpyxl
import pandas as pd
import pytest

from ordinal_jax import InputError
from ordinal_jax.data.tables.writing import write_table
from ordinal_jax.files import write_json
from ordinal_jax.runs.outputs import check_output, check_table_output

ROWS = pd.DataFrame(
    {"id": ["007", "=1+1"], "group": "g", "task": "t", "label": "a", "prediction": "b", "p": 0.5}
)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_json(tmp_path / "run/config.json", {"format": "morf-jax run", "format_version": 1})
    write_json(tmp_path / "run/model/model.json", {})
    for name in ("run/predictions.csv", "run/earlier.csv", "scans/earlier.csv", "scans/earlier.xlsx"):
        write_table(tmp_path / name, ROWS)
    for name in (
        "scans/a.png",
        "scans/labels.csv",
        "scans/IM0001",
        "elsewhere.png",
        "IM0002",
        "run/history.csv",
    ):
        (tmp_path / name).write_bytes(b"\0data")
    (tmp_path / "link.csv").symlink_to("run/config.json")
    (tmp_path / "old.csv").write_text("anything")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((name, "input's folder") for name in ("scans/a.png", "scans/labels.csv", "scans/IM0001")),
        *((f"run/{name}", "stored run") for name in ("config.json", "predictions.csv", "history.csv")),
        *((name, "stored run") for name in ("run/model/model.json", "run/report.html", "link.csv")),
        *((f"new{ending}", "cannot be written") for ending in (".png", ".json", ".xls", ".csv.gz")),
        ("elsewhere.png", "would replace an image"),
        ("IM0002", "no table"),
        ("run", "is a folder"),
    ],
)
def test_an_output_that_would_destroy_or_mislead_is_refused(files, name, words):
    with pytest.raises(InputError, match=words):
        check_table_output(files / name, files / "scans")


def test_ordinary_outputs_and_repeated_commands_pass(files):
    for name in (
        "old.csv",
        "grades",
        "g.txt",
        "run/earlier.csv",
        "run/new.csv",
        "scans/earlier.csv",
        "scans/earlier.xlsx",
    ):
        check_table_output(files / name, files / "scans")
    check_output(files / "run/model.jax")


def test_a_table_is_written_as_its_ending_says_and_text_stays_text(tmp_path):
    for name in ("t.xlsx", "t.parquet", "t.tsv"):
        write_table(tmp_path / name, ROWS)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), ROWS)
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [("id", "s"), ("007", "s"), ("=1+1", "s")]
    assert (tmp_path / "t.tsv").read_text().splitlines()[2] == "'=1+1\tg\tt\ta\tb\t0.5"
