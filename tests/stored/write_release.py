"""Records what a release promises, from made-up data. Run it once for each release, with that release's code.

    python tests/stored/write_release.py 0.3.0

It writes `release-0.3.0.json`, the exported names and the flags, and `release-0.3.0.tar.xz`, the examples.
"""

import contextlib
import importlib
import inspect
import json
import pickle
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import probes
import safetensors.numpy
from PIL import Image

import morf_jax
import mtor_jax
import ordinal_jax as oj
from ordinal_jax.runs import storage
from ordinal_jax.training.checkpoints import CHECKPOINT

TABLE = "--dataset=table --data=table.csv --label=grade --task=age --task_bins=50"
IMAGES = "--dataset=images --data=images"
LIDC = "--dataset=lidc --data=crops.npz"
STOPPED = {
    "morf": f"--method=morf {IMAGES} --image_size=8 --epochs=4 --batch_size=16",
    "coral": f"--method=coral {LIDC} --epochs=4 --batch_size=16",
    "dmtor": f"--method=dmtor {TABLE} --epochs=4 --batch_size=16 --shared_layers=8 --task_layers=4",
}
FINISHED = {
    "rmtor": f"--method=rmtor {TABLE}",
    "rmtor_paper": f"--method=rmtor {TABLE} --preset=paper --lam=0.05 --fold=2",
    "dmtor": f"--method=dmtor {TABLE}",
    "ce": f"--method=ce {IMAGES}",
    "morf": f"--method=morf {LIDC}",
    "corf_paper": f"--method=corf {LIDC} --preset=paper --backbone=small --epochs=1 --protocol=2-2",
}
BACKBONES = {"small": (60, 52, 1), "resnet18": (40, 36, 3), "resnet34": (32, 32, 2), "vgg16": (36, 32, 3)}


def succeed(command, *flags):
    status, printed = probes.run(command, *flags)
    assert status == 0, printed


def write_data():
    grades = probes.write_table_and_images(np.random.default_rng(0), images=60)["grade"].to_numpy()
    radius = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    sizes = 3 + 3 * grades + np.arange(60) % 4
    volume = np.where(radius < sizes[:, None, None, None], 40, -850).astype(np.int16)
    names = {"nodule_id": [f"n{i}" for i in range(60)], "patient_id": [f"p{i // 2}" for i in range(60)]}
    np.savez("balls.npz", volume=volume, malignancy_mean=1 + 2 * grades, **names)
    succeed("prepare", "--dataset=lidc", "--data=balls.npz", "--output=crops.npz")
    Path("balls.npz").unlink()


def repeating(array):
    """Fills a large array with repeats of its first values, so that the archive stays small."""
    large = array.dtype.kind == "f" and array.size > 1000
    return np.resize(np.ravel(array)[:211], array.shape) if large else array


def shrunk(model):
    return model._replace(arrays=jax.tree.map(repeating, model.arrays))


def shrink(workdir):
    if (folder := workdir / "model").exists():
        storage.save_model(folder, shrunk(storage.load_model(folder)))
    if (path := workdir / CHECKPOINT).exists():
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
        arrays = jax.tree.map(repeating, safetensors.numpy.load_file(path))
        safetensors.numpy.save_file(arrays, path, metadata)


def train_in_default_workdir(flags, status):
    before = set(Path("runs").glob("*"))
    found, printed = probes.run("train", *flags.split())
    assert found == status, printed
    (workdir,) = set(Path("runs").glob("*")) - before
    shrink(workdir)
    return workdir


def write_stopped(name, flags):
    """A run that stopped after its second epoch, and what the release made of it when it went on."""
    with probes.stopping_after_two_epochs():
        workdir = train_in_default_workdir(flags, 130)
    Path("resumed", name).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        succeed("train", *flags.split(), f"--workdir={shutil.copytree(workdir, Path(scratch, 'run'))}")
        for file in ("history.csv", "predictions.csv"):
            shutil.copy(Path(scratch, "run", file), Path("resumed", name))
    return {"flags": flags.split(), "workdir": workdir.as_posix()}


def write_finished(flags):
    workdir = train_in_default_workdir(flags, 0)
    for page in workdir.glob("*.html"):
        page.write_text("The page is left out for its size.")
    return {"flags": flags.split(), "workdir": workdir.as_posix()}


def write_estimators():
    """Each estimator as a pickle, beside what it answered and the attributes that it had."""
    table = pd.read_csv("table.csv")
    frame = pd.DataFrame({"dose": table.dose, "age": (table.age - 50) / 20})
    names = ["low", "mid", "high"]
    cases = {
        "named": (frame, np.array(names)[table.grade], np.where(table.age < 50, "young", "old")),
        "plain": (frame.to_numpy(), table.grade.to_numpy(), None),
    }
    narrow = {"shared_layers": (8,), "task_layers": (4,), "epochs": 5, "batch_size": 16}
    estimators = {
        "rmtor": ("plain", mtor_jax.RMTOR()),
        "rmtor_shared": ("named", mtor_jax.RMTOR(0.02, shared_part=True, loss="mixed", classes=names)),
        "rmtorcv": ("named", mtor_jax.RMTORCV(cv_folds=3, num_lams=4, classes=names)),
        "dmtor": ("plain", mtor_jax.DMTOR(**narrow)),
        "dmtor_tasks": ("named", mtor_jax.DMTOR(**narrow, loss="immediate", classes=names)),
    }
    Path("estimators").mkdir()
    records = {}
    for name, (case, estimator) in estimators.items():
        X, y, task = cases[case]
        Path("estimators", f"{name}.pickle").write_bytes(pickle.dumps(estimator.fit(X, y, task)))
        answers = ("predict", "predict_proba", "decision_function")
        records[name] = {
            "columns": list(frame) if case == "named" else None,
            "X": np.asarray(X).tolist(),
            "y": y.tolist(),
            "task": None if task is None else task.tolist(),
            "attributes": [attribute for attribute in vars(estimator) if not attribute.startswith("_")],
            "answers": {method: getattr(estimator, method)(X, task).tolist() for method in answers},
        }
    return records


def write_pickles():
    """A model and an estimator of images as pickles, beside the probabilities that they gave."""
    files = sorted(Path("images").glob("*/*.png"))
    images, grades = np.stack([Image.open(file) for file in files]), [int(file.parent.name) for file in files]
    model = oj.fit("table.csv", label="grade", lam=0.05).model
    estimator = morf_jax.MORF(method="ce", epochs=1, image_size=8).fit(images, grades)
    estimator.model_ = oj.Model(shrunk(estimator.model_._stored))
    Path("pickles").mkdir()
    Path("pickles/model.pickle").write_bytes(pickle.dumps(model))
    Path("pickles/images.pickle").write_bytes(pickle.dumps(estimator))
    return {
        "model": model.predict("table.csv").filter(regex="^p_").to_numpy().tolist(),
        "images": estimator.predict_proba(images).tolist(),
    }


def record_backbone(backbone, shape):
    arrays = probes.backbone_arrays(backbone, shape)
    outputs = probes.backbone_outputs(backbone, shape, arrays)
    return {"shape": shape, "arrays": arrays, "outputs": outputs.tolist()}


def record_names():
    names = {}
    exported = {package: importlib.import_module(package).__all__ for package in probes.PACKAGES}
    for module, members in (exported | {probes.BUILDERS: ["Busi", "Lidc"]}).items():
        for member in members:
            value = getattr(importlib.import_module(module), member)
            if member not in ("InputError", "Model", "Run"):  # users never call these
                names[f"{module}:{member}"] = probes.arguments(value)
            for name, method in (
                inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
            ):
                ours = method.__module__.startswith(probes.PACKAGES)
                if ours and (name == "__call__" or not name.startswith("_")):
                    names[f"{module}:{member}.{name}"] = probes.arguments(method)
    return names


def choices(entry):
    listed = re.search(r"(?:One of|Choose from) (.+?)\.(?: |$)", " ".join(entry.split()))
    return listed[1].split(", ") if listed else []


def spellings(name, entry):
    """The flag with each of its choices, or else with its default, or else with values that may suit it."""
    if "--[no]" in entry:
        return [f"--{name}", f"--no{name}"]
    default = re.search(r"\(default: '(.*)'\)", entry)
    return [f"--{name}={value}" for value in choices(entry) or ([default[1]] if default else ["1", "16,32"])]


def record_commands(entries):
    """For each method and each dataset, a few commands that use all its flags and all their choices."""

    def reaches_the_data(flags):
        return "absent.npz" in probes.run("train", *flags, "--data=absent.npz")[1]

    methods, datasets = choices(entries["method"]), choices(entries["dataset"])
    pairs = [(method, dataset) for method in methods for dataset in ("images", "table")]
    pairs += [(method, dataset) for method in ("morf", "rmtor") for dataset in datasets]
    left_out = ("method", "dataset", "data", "workdir", "pretrained", "num_hosts", "host_id", "coordinator")
    commands = []
    for method, dataset in dict.fromkeys(pairs):
        start = [f"--method={method}", f"--dataset={dataset}", *["--label=grade"] * (dataset == "table")]
        waiting = {name: spellings(name, entry) for name, entry in entries.items() if name not in left_out}
        while reaches_the_data(flags := list(start)):
            for values in waiting.values():
                if value := next((value for value in values if reaches_the_data([*flags, value])), None):
                    flags.append(value)
                    values.remove(value)
                elif not any(reaches_the_data([*start, value]) for value in values):
                    values.clear()
            if flags == start:
                break
            commands.append(flags)
    return commands


def write_interface(path):
    flags = {
        command: {name: choices(entry) for name, entry in probes.help_entries(command).items()}
        for command in probes.COMMANDS
    }
    text = json.dumps({"names": record_names(), "flags": flags}, indent=1)
    with path.open("x") as file:  # each list on one line
        print(re.sub(r"\[\n[^\]]*\]", lambda found: json.dumps(json.loads(found[0])), text), file=file)


def write_examples():
    write_data()
    shutil.copytree(Path(mtor_jax.__file__).parents[1] / "docs/examples", "examples")
    contents = {
        "commands": record_commands(probes.help_entries("train")),
        "backbones": {name: record_backbone(name, shape) for name, shape in BACKBONES.items()},
        "estimators": write_estimators(),
        "pickles": write_pickles(),
        "stopped": {name: write_stopped(name, flags) for name, flags in STOPPED.items()},
        "finished": {name: write_finished(flags) for name, flags in FINISHED.items()},
    }
    Path("contents.json").write_text(json.dumps(contents))
    probes.make_paths_relative()


if __name__ == "__main__":
    stem = Path(__file__).resolve().with_name(f"release-{sys.argv[1]}")
    write_interface(Path(f"{stem}.json"))
    with tarfile.open(f"{stem}.tar.xz", "x:xz") as archive, tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            write_examples()
        archive.add(scratch, ".", filter=lambda member: member.replace(uname="", gname="", deep=False))
