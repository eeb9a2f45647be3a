"""A stored model is whole or refused, and its private half stays in the run."""

import errno
import itertools
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import ordinal_jax as oj
from ordinal_jax.runs import storage


@pytest.fixture(scope="module")
def models(run):
    return [run.model.recalibrate(coverage=coverage, intervals="overall") for coverage in (0.5, 0.99)]


def coverage_of(folder):
    return storage.load_model(folder).spec.uncertainty.coverage


@pytest.mark.parametrize("failing", range(3))
@pytest.mark.parametrize("killed", [False, True])
def test_a_save_that_fails_leaves_the_old_model_whole(models, tmp_path, monkeypatch, failing, killed):
    models[0].save(tmp_path)
    replace, calls = Path.replace, itertools.count()

    def unreliable(path, target):
        if (call := next(calls)) == failing or (killed and call > failing):  # a dead process tidies nothing
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", unreliable)
        models[1].save(tmp_path)
    assert coverage_of(tmp_path) == 0.5
    models[1].save(tmp_path)
    assert coverage_of(tmp_path) == 0.99
    assert {path.name for path in tmp_path.iterdir()} == {"model.json", "arrays.safetensors"}


def test_threads_that_save_at_once_leave_one_whole_model(models, tmp_path):
    def save_and_load(turn):
        models[turn % 2].save(tmp_path / "model")
        return coverage_of(tmp_path / "model")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(40))) <= {0.5, 0.99}


def test_a_save_that_meets_half_of_a_first_save_waits_for_it(models, tmp_path, monkeypatch):
    write_json, second = storage.write_json, []

    def interrupted(path, record):
        monkeypatch.setattr(storage, "write_json", write_json)
        second.append(pool.submit(models[1].save, tmp_path))  # the arrays lie there alone
        wait(second, timeout=0.5)
        write_json(path, record)

    monkeypatch.setattr(storage, "write_json", interrupted)
    with ThreadPoolExecutor(1) as pool:
        models[0].save(tmp_path)
        second[0].result()
    assert coverage_of(tmp_path) == 0.99


@pytest.mark.parametrize("name", ["model/arrays.safetensors", "private.safetensors"])
def test_one_changed_bit_is_refused(run, tmp_path, name):
    path = shutil.copytree(run.workdir, tmp_path / "run") / name
    content = bytearray(path.read_bytes())
    content[len(content) * 19 // 20] ^= 1
    path.write_bytes(content)
    with pytest.raises(oj.InputError, match="checksum"):
        oj.load(tmp_path / "run")


def test_the_arrays_of_another_model_are_refused(models, tmp_path):
    for name, model in zip("ab", models, strict=True):
        model.save(tmp_path / name)
    shutil.copy(tmp_path / "b/arrays.safetensors", tmp_path / "a")
    with pytest.raises(oj.InputError, match="another model"):
        oj.load(tmp_path / "a")


def test_only_the_run_knows_its_rows(run, clinic_file, tmp_path):
    of_run = oj.load(run.workdir)
    of_run.save(tmp_path)
    assert "seen_in_training" in of_run.evaluate(clinic_file).tables
    for model in (oj.load(run.workdir / "model"), oj.load(tmp_path), pickle.loads(pickle.dumps(of_run))):
        assert not {"seen", "held_out"} & set(model._stored.arrays)
        with pytest.raises(oj.InputError, match="`data`"):
            model.recalibrate(coverage=0.8)


def test_a_kernel_machine_leaves_its_run_only_when_asked(clinic, options, tmp_path):
    roles = {name: value for name, value in options.items() if name != "lam"}
    rows = clinic(80)
    model = oj.fit(rows, "svorec", tmp_path / "run", cv_folds=2, **roles).model
    shutil.copytree(tmp_path / "run/model", tmp_path / "copied")
    for share in (model.export, lambda: model.save(tmp_path / "sent"), lambda: oj.load(tmp_path / "copied")):
        with pytest.raises(oj.InputError, match="with_patient_rows"):
            share()
    assert "fit" not in str((tmp_path / "copied/arrays.safetensors").read_bytes())
    model.save(tmp_path / "sent", with_patient_rows=True)
    for folder in ("sent", "run", "run/model"):
        assert oj.load(tmp_path / folder).predict(rows).equals(model.predict(rows))
