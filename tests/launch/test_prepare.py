import numpy as np
import pandas as pd
import pytest

from launch import prepare


@pytest.fixture
def crops(tmp_path):
    ids = np.array(["a", "b", "c"])
    np.savez(
        tmp_path / "in.npz", volume=np.zeros((3, 32, 32, 32), np.int16), nodule_id=ids, n_readers=[1, 4, 3]
    )
    return tmp_path / "in.npz"


def test_it_writes_the_crops_and_lists_what_it_left_out(crops, tmp_path, capsys):
    arguments = ["--dataset=lidc", f"--data={crops}", f"--output={tmp_path / 'out.npz'}"]
    assert prepare.main([*arguments, "--min_readers=3"]) == 0
    assert "Wrote 2 nodules, as whole CT cubes" in capsys.readouterr().out
    with np.load(tmp_path / "out.npz") as written:
        assert written["nodule_id"].tolist() == ["b", "c"]
    assert pd.read_csv(tmp_path / "out.left_out.csv")["id"].tolist() == ["a"]
    assert prepare.main(arguments) == 0
    assert not (tmp_path / "out.left_out.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output=in.npz"], "one of the command's inputs"),
        (["--output=out.csv"], "must end in .npz"),
        ([], "--output is missing"),
        (["--output=out.npz", "--dataset=busi"], "--dataset must be one of lidc"),
        (["--output=out.npz", "--data=none"], "none does not exist"),
    ],
)
def test_mistakes_end_with_status_2(crops, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(crops.parent)
    assert prepare.main(["--data=in.npz", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in crops.parent.iterdir()] == ["in.npz"]
