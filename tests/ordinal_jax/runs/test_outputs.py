"""No command replaces or deletes a file that it did not write."""

import json
import shutil
from pathlib import Path

import jax
import onnx
import openpyxl
import pandas as pd
import pytest

import ordinal_jax as oj
from launch import export, predict, recalibrate, train
from ordinal_jax.data.tables.writing import write_table
from ordinal_jax.runs import outputs

ROWS = pd.DataFrame(
    {"id": ["007", "=1+1"], "group": "g", "task": "t", "label": "a", "prediction": "b", "warning": "w"}
)


@pytest.fixture(autouse=True)
def _beside_a_run(run, clinic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run.workdir, "run")
    clinic(20, seed=1).to_csv("new.csv", index=False)


def predicts(output, source="new.csv"):
    return predict.main(["--model=run", f"--input={source}", f"--output={output}"]) == 0


def exports(output):
    return export.main(["--model=run", f"--output={output}"]) == 0


def recalibrates(output):
    return recalibrate.main(["--model=run", "--coverage=0.8", f"--output={output}"]) == 0


@pytest.mark.parametrize(
    ("writes", "name"),
    [
        *((predicts, name) for name in ("mine.csv", "mine.xlsx", "mine.parquet", "mine.txt", "mine")),
        *((exports, name) for name in ("mine.jax", "mine.onnx", "mine.html", "mine")),
        *((recalibrates, f"mine/{name}") for name in ("left_out.csv", "model.json", "arrays.safetensors")),
    ],
)
def test_a_users_own_file_is_kept(writes, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("id,label\n1,a year of work\n")
    assert not writes(name.partition("/")[0])
    assert Path(name).read_text() == "id,label\n1,a year of work\n"


@pytest.mark.parametrize("name", ["grades.csv", "grades.tsv", "grades.xlsx", "grades.parquet", "run/grades"])
def test_our_own_output_is_replaced_until_someone_edits_it(name):
    for _ in range(2):
        with outputs.writing(Path(name), outputs.PREDICTIONS) as partial:
            write_table(partial, ROWS)
    write_table(Path(name), ROWS.assign(label="corrected"))
    with pytest.raises(oj.InputError, match="changed since"):
        outputs.check(Path(name), outputs.PREDICTIONS)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((f"run/{name}", "stored run") for name in ("config.json", "predictions.csv", "flow.csv")),
        *((name, "stored run") for name in ("run/model/new.csv", "run/report.html", "link.csv")),
        *((f"new{ending}", "cannot be written") for ending in (".png", ".json", ".xls", ".csv.gz")),
        ("run", "is a folder"),
    ],
)
def test_an_output_that_would_destroy_or_mislead_is_refused(name, words):
    Path("link.csv").symlink_to("run/predictions.csv")
    with pytest.raises(oj.InputError, match=words):
        outputs.check(Path(name), outputs.PREDICTIONS)


def test_predict_deletes_its_own_list_and_no_input_of_that_name():
    shutil.copy("new.csv", "grades.left_out.csv")
    assert predicts("grades.csv", "grades.left_out.csv") and predicts("grades.csv")
    assert Path("grades.left_out.csv").read_bytes() == Path("new.csv").read_bytes()
    outputs.list_left_out(Path("other.left_out.csv"), pd.DataFrame({"id": ["a"], "reason": "mask"}))
    assert predicts("other.csv") and not Path("other.left_out.csv").exists()
    Path("third.left_out.csv").write_text("id,reason\n7,withdrew\n")
    Path("model.json").write_text("{}")  # another tool's
    assert predicts("third.csv") and Path("third.left_out.csv").exists()


def test_a_report_replaces_only_a_report(run):
    for _ in range(2):
        run.write_report("report.html")
    Path("index.html").write_text("<p>my page")
    with pytest.raises(oj.InputError, match="did not write"):
        run.write_report("index.html")


def test_an_export_is_what_its_name_says_and_holds_no_path(capsys):
    assert not exports("model.pt") and "cannot be written as .pt" in capsys.readouterr().err
    assert exports("model.ONNX") and exports("model.ONNX")
    assert onnx.load("model.ONNX", format="protobuf").graph.output[0].name == "probabilities"
    assert exports("model.jax") and exports("model.jax")
    content = Path("model.jax").read_bytes()
    assert b".py" not in content and ".py" not in jax.export.deserialize(bytearray(content)).mlir_module()


def test_no_way_of_naming_a_runs_model_replaces_it(monkeypatch):
    other, before = oj.load("run").recalibrate(coverage=0.5), Path("run/model/model.json").read_bytes()
    Path("link").symlink_to("run/model")
    monkeypatch.chdir("run/model")
    for name in (".", "../../link", "../model/", "inner", "../folds/0/model"):
        with pytest.raises(oj.InputError, match="stored run"):
            other.save(name)
    assert Path("model.json").read_bytes() == before


@pytest.mark.parametrize("name", ["../new", "/etc/new", "linked"])
def test_a_runs_index_cannot_lead_out_of_it(name, capsys):
    Path("run/linked.csv").symlink_to(Path("new.csv").absolute())
    index, before = json.loads(Path("run/index.json").read_bytes()), Path("new.csv").read_bytes()
    Path("run/index.json").write_text(json.dumps(index | {"tables": {name: []}}))
    assert train.main(["--workdir=run", "--by=dose"]) == 2
    assert "outside that folder" in capsys.readouterr().err and Path("new.csv").read_bytes() == before


def test_a_table_is_written_as_its_ending_says_and_text_stays_text(tmp_path):
    for name in ("t.xlsx", "t.parquet", "t.tsv"):
        write_table(tmp_path / name, ROWS)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), ROWS)
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [("id", "s"), ("007", "s"), ("=1+1", "s")]
    assert (tmp_path / "t.tsv").read_text().splitlines()[2] == "'=1+1\tg\tt\ta\tb\tw"
