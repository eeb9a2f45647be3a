import errno
import json
import re
import shutil

import filelock
import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from launch import train
from ordinal_jax.training import checkpoints


def test_the_run_folder(morf_run):
    config, metrics = (json.loads((morf_run / name).read_text()) for name in ("config.json", "metrics.json"))
    assert (config["settings"]["epochs"], config["device_count"]) == (4, 2)
    assert config["versions"]["jax"] == jax.__version__

    split = pd.read_csv(morf_run / "split.csv", dtype=str)
    assert (split.groupby("group").part.nunique() == 1).all()
    history = pd.read_csv(morf_run / "history.csv")
    assert history.epoch.tolist() == [1, 2, 3, 4]
    assert (history.steps == (split.part == "train").sum() // 16).all()
    assert history.loss.iloc[-1] < history.loss.iloc[0]
    assert history.filter(regex="^weight_").shape == (4, 4)

    predictions = pd.read_csv(morf_run / "predictions.csv", dtype={"id": str})
    assert predictions.id.tolist() == split.id[split.part == "test"].tolist()
    np.testing.assert_allclose(predictions[["p_benign", "p_unsure", "p_malignant"]].sum(axis=1), 1, 1e-5)
    assert metrics["test"]["accuracy"] == pytest.approx(
        accuracy_score(predictions.label, predictions.prediction)
    )
    assert metrics["test"]["accuracy"] > 0.6
    assert not (morf_run / checkpoints.CHECKPOINT).exists()


def test_a_finished_run_is_left_alone(morf_run, morf_flags, crops_file, tmp_path, capsys):
    written = (morf_run / "report.html").stat().st_mtime_ns
    moved = shutil.copy(crops_file, tmp_path)
    assert train.main([*morf_flags, f"--data={moved}", f"--workdir={morf_run}"]) == 0
    assert "already finished" in capsys.readouterr().out
    assert (morf_run / "report.html").stat().st_mtime_ns == written


@pytest.fixture
def refusal(morf_flags, tmp_path, capsys, caplog):
    """The one message with which `launch.train` refuses some flags, having compiled nothing."""

    def refuse(*flags):
        with jax.log_compiles():
            assert train.main([*morf_flags, f"--workdir={tmp_path / 'run'}", *flags]) == 2
        assert "ompil" not in caplog.text
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return refuse


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--method=morph", "no method 'morph'.*morf"),
        ("--method=rmtor", "holds images"),
        ("--data=absent.npz", "absent.npz does not exist"),
        ("--batch_size=15", "2 devices cannot share --batch_size=15"),
        ("--batch_size=200", "do not fill one batch"),
        ("--epoch=3", "Did you mean --epochs"),
        ("--epochs=many", "--epochs takes whole numbers"),
        ("--epochs=0", "--epochs must be at least 1"),
        ("--learning_rate=nan", "a finite number"),
        ("--loss=all", "--loss has no effect"),
        ("--fold=5", "--fold must be one of"),
        ("--flagfile=absent.flags", "absent.flags"),
        ("--pretrained=absent.safetensors", "absent.safetensors is not a file"),
        ("--num_hosts=2", "--host_id and --coordinator"),
        ("stray", "'stray' is not a flag"),
    ],
)
def test_bad_flags(refusal, flag, words):
    assert re.search(words, refusal(flag))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("volume", lambda a: a[:, :16], r"volume has the shape \(240, 16, 32, 32\)"),
        ("volume", lambda a: np.where(a == a.max(), np.float32("nan"), a), "NaN pixels"),
        ("malignancy_mean", np.ones_like, "a single class, 'benign'"),
    ],
)
def test_bad_arrays(refusal, crops_file, tmp_path, name, change, words):
    with np.load(crops_file) as arrays:
        np.savez(tmp_path / "bad.npz", **{**arrays, name: change(arrays[name])})
    assert re.search(words, refusal(f"--data={tmp_path / 'bad.npz'}"))


def test_a_cut_file(refusal, crops_file, tmp_path):
    (tmp_path / "cut.npz").write_bytes(crops_file.read_bytes()[:-1000])
    assert "cut short" in refusal(f"--data={tmp_path / 'cut.npz'}")


def test_a_workdir_that_is_not_this_commands(refusal, morf_run, crops_file, tmp_path):
    assert "--num_trees was 4 and is now 5" in refusal(f"--workdir={morf_run}", "--num_trees=5")
    with np.load(crops_file) as arrays:
        np.savez(tmp_path / "other.npz", **{**arrays, "volume": arrays["volume"] + 1})
    assert "other data" in refusal(f"--workdir={morf_run}", f"--data={tmp_path / 'other.npz'}")
    assert "neither empty nor a run" in refusal(f"--workdir={tmp_path}")
    with filelock.FileLock(tmp_path / "run" / ".lock"):
        assert "in use" in refusal()


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(morf_run, morf_flags, tmp_path, monkeypatch, capsys):
    write, flags = type(tmp_path).write_bytes, [*morf_flags, f"--workdir={tmp_path}"]

    def write_until_full(path, content):
        if (tmp_path / checkpoints.CHECKPOINT).exists():
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "write_bytes", write_until_full)
        assert train.main(flags) == 1
    assert "The disk is full" in capsys.readouterr().err
    assert not list(tmp_path.glob(".partial*"))
    assert train.main(flags) == 0
    assert (tmp_path / "predictions.csv").read_text() == (morf_run / "predictions.csv").read_text()
