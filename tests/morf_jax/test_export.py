"""Exported image models, against `predict` on files of other sizes than the training images."""

import json
from dataclasses import replace

import jax
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import ordinal_jax as oj
from launch import export
from morf_jax import front_end
from morf_jax.backbones.network import Network
from morf_jax.heads.head import make_head
from morf_jax.options import HEADS
from ordinal_jax.errors import InputError
from ordinal_jax.export.rewrites import REWRITES
from ordinal_jax.export.rules import RULES
from ordinal_jax.runs.model import Model

GRADES = ("klein", "mäßig", "groß")
QUICK = {"classes": GRADES, "image_size": 12, "epochs": 6, "batch_size": 16, "blocks": 1, "augment": "mirror"}


def write_discs(folder, count, sizes, white=255):
    """A manifest of discs whose size sets the grade. Every three files are one patient's."""
    rng, rows = np.random.default_rng(0), []
    folder.mkdir()
    for row in range(count):
        grade, shape = row // 3 % 3, sizes[row % len(sizes)]
        down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape[:2]), indexing="ij")
        disc = np.hypot(down, across) < 0.3 + 0.25 * grade + 0.2 * rng.random()
        pixels = white * (0.7 * disc.reshape(shape[:2] + (1,) * len(shape[2:])) + 0.3 * rng.random(shape))
        Image.fromarray(pixels.astype(np.min_scalar_type(white))).save(path := folder / f"{row}.png")
        about = {"knee": row // 3, "age": 50 + 9 * grade + row // 3 % 7, "site": "ab"[row // 9 % 2]}
        rows.append({"path": str(path), "label": GRADES[grade], **about})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("export")


@pytest.fixture(scope="module")
def training(folder):
    return write_discs(folder / "training", 270, [(16, 16), (45, 40), (10, 12), (99, 120)])


@pytest.fixture(scope="module")
def new(folder):
    return write_discs(folder / "new", 9, [(50, 47), (9, 11, 3), (301, 340, 3), (31, 30, 4)])


@pytest.fixture(scope="module")
def model(training, folder):
    oj.fit(training, method="coral", workdir=folder / "run", refer=0.3, coverage=0.7, **QUICK)
    return oj.load(folder / "run")


@pytest.fixture(scope="module")
def session(model, folder):
    assert export.main([f"--model={folder / 'run'}", f"--output={folder / 'model.onnx'}"]) == 0
    return onnxruntime.InferenceSession(folder / "model.onnx")


def pixels_of(path):
    return np.atleast_3d(Image.open(path))[None]


def answers(session, feeds):
    names = [output.name for output in session.get_outputs()]
    found = zip(*(session.run(None, feed) for feed in feeds), strict=True)
    return dict(zip(names, map(np.concatenate, found), strict=True))


def assert_predicts(found, expected, tolerance=1e-3):
    probabilities = expected.filter(regex="^p_").to_numpy()
    assert np.ptp(probabilities, axis=0).max() > 20 * tolerance
    np.testing.assert_allclose(found["probabilities"], probabilities, atol=tolerance)
    for name in "prediction", "lower", "upper":
        assert [GRADES[place] for place in found[name]] == expected[name].tolist()


def test_onnx_grades_files_of_any_size_and_colour(model, session, new):
    found, expected = (
        answers(session, [{"image": pixels_of(path)} for path in new["path"]]),
        model.predict(new),
    )
    assert_predicts(found, expected)
    assert (found["upper"] - found["lower"]).min() < 2
    assert list(found)[:4] == ["probabilities", "prediction", "lower", "upper"]
    assert found["unfamiliar"].tolist() == expected["warning"].str.contains("unlike").tolist()
    assert found["refer"].tolist() == expected["refer"].tolist()
    batch = answers(session, [{"image": np.concatenate(list(map(pixels_of, new["path"][::4])))}])
    np.testing.assert_allclose(batch["probabilities"], found["probabilities"][::4], atol=1e-5)


def test_the_file_says_what_it_is_and_nothing_else(session, folder):
    metadata = session.get_modelmeta().custom_metadata_map
    assert tuple(json.loads(metadata["grades"])) == GRADES
    assert "0 for black to 255 for white" in metadata["before_calling"]
    assert json.loads(metadata["outputs"]).keys() == {output.name for output in session.get_outputs()}
    content = (folder / "model.onnx").read_bytes()
    assert not any(text.encode() in content for text in (folder.name, ".png", ".py"))
    onnx.checker.check_model(content, full_check=True)


def test_channels_that_come_first_are_refused(model, session):
    with pytest.raises(Exception, match="at most 4 channels"):
        session.run(None, {"image": np.zeros((1, 3, 12, 12), np.uint8)})
    with pytest.raises(ValueError, match="channels <= 4"):
        model.export().call(np.zeros((1, 3, 12, 12), np.uint8))


def test_the_jax_export_takes_raw_pixels_and_names_its_versions(model, new, tmp_path):
    versions = f"JAX {jax.__version__}, and the releases of the six months after it"
    assert versions in model.export(tmp_path / "model.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    assert versions in exported.fun_name
    images = np.concatenate(list(map(pixels_of, new["path"][1::4])))
    assert_predicts(exported.call(images), model.predict(new[1::4]))


def test_only_our_own_export_is_replaced(model, session, folder, tmp_path):
    theirs = onnx.load(folder / "model.onnx")
    theirs.producer_name = "pytorch"
    onnx.save(theirs, tmp_path / "theirs.onnx")
    with pytest.raises(InputError, match="did not write"):
        model.export(tmp_path / "theirs.onnx")
    (tmp_path / "copy.onnx").write_bytes(ours := (folder / "model.onnx").read_bytes())
    model.export(tmp_path / "copy.onnx")
    assert (tmp_path / "copy.onnx").read_bytes() == ours


def test_bits_that_the_model_lacks_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="`bits=16` does not suit this model, which takes uint8"):
        model.export(tmp_path / "model.onnx", bits=16)


def with_fit(model, arrays, **changes):
    stored = model._stored
    spec = replace(stored.spec, fit=replace(stored.spec.fit, **changes))
    return Model(stored._replace(spec=spec, arrays=stored.arrays | {"fit": arrays}))


def upside_down(at, x, kernel, convolve=RULES["conv_general_dilated"], **rest):
    return convolve(at, x, kernel[::-1], **rest)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "name", "wrong", "found_in"),
    [
        (vars(front_end), "LUMA", front_end.LUMA[::-1], "the prepared image"),
        (RULES, "conv_general_dilated", upside_down, "dense layer"),
        (REWRITES, "logistic", lambda x, **_: 1 / (1 + jax.numpy.exp(-1.1 * x)), "probabilities"),
        (RULES, "argmax", RULES["argmin"], "lower in"),
    ],
    ids=["resizing", "network", "head", "grade interval"],
)
def test_a_wrong_graph_is_not_written_even_if_the_model_is_saturated(
    model, monkeypatch, tmp_path, table, name, wrong, found_in
):
    arrays = jax.tree.map(np.copy, model._stored.arrays["fit"])
    arrays["params"]["output"]["bias"] += 100
    monkeypatch.setitem(table, name, wrong)
    with pytest.raises(InputError, match=f"differs from the model in {found_in}"):
        with_fit(model, arrays).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def drawn(arrays):
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda array: np.float32(rng.normal(size=array.shape) / np.prod(array.shape[:-1]) ** 0.5), arrays
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADS)
def test_every_head(model, name, tmp_path):
    head, arrays = make_head(name, 3), model._stored.arrays["fit"]
    dense = drawn({"kernel": np.zeros((32, head.num_outputs)), "bias": np.zeros(head.num_outputs)})
    arrays = arrays | {"head": head.params, "params": arrays["params"] | {"output": dense}}
    with_fit(model, arrays, head=name, num_outputs=head.num_outputs).export(tmp_path / "model.onnx")


@pytest.mark.slow
def test_an_ensemble_of_every_kind_of_backbone(model, new, tmp_path):
    stored, members, arrays = model._stored, [], {}
    kinds = {"resnet50": None, "vgg16": None, "convnext": (("depths", (1, 1)),)}
    for backbone, sizes in (kinds | {"vit": (("patch", 4), ("gated", True))}).items():
        fields = {"backbone": backbone, "blocks": 2 if backbone == "convnext" else 1, "sizes": sizes}
        images = np.zeros((1, 12, 12, 1), np.float32)
        shapes = jax.eval_shape(Network(num_outputs=1, **fields).init, jax.random.key(0), images)
        statistics = jax.tree.map(lambda array: np.full(array.shape, 0.5, "f"), shapes.get("batch_stats", {}))
        own = {"params": drawn(shapes["params"]), "batch_stats": statistics}
        arrays[str(len(members))] = own | {"head": stored.arrays["fit"]["head"]}
        members.append(replace(stored.spec.fit, views=("rotate",), **fields))
    spec = replace(stored.spec, fit=None, members=tuple(members))
    ensemble = Model(stored._replace(spec=spec, arrays={"fit": arrays}))
    ensemble.export(tmp_path / "model.onnx")
    feeds = [{"image": pixels_of(path)} for path in new["path"][:8]]
    found = answers(onnxruntime.InferenceSession(tmp_path / "model.onnx"), feeds)
    np.testing.assert_allclose(
        found["probabilities"], ensemble.predict(new[:8]).filter(regex="^p_"), atol=1e-4
    )
    assert set(found["lower"]) == {0} and set(found["upper"]) == {2}  # it has no grade intervals


@pytest.mark.slow
def test_a_forest_on_cases_with_columns_and_sites(training, new, tmp_path):
    roles = {"case": "knee", "features": "age", "task": "site", "channels": 3}
    model = oj.fit(training, method="corf", **roles, **QUICK).model
    model.export(tmp_path / "model.onnx")
    new, feeds = new[new.index % 4 != 3].assign(site="b"), []
    for _, case in new.groupby("knee"):
        images = [np.asarray(Image.open(path).convert("RGB")) for path in case["path"]]
        sizes = np.int32([image.shape[:2] for image in images])
        canvas = np.full((len(images), *sizes.max(0), 3), 77, np.uint8)
        for place, image in zip(canvas, images, strict=True):
            place[: len(image), : image.shape[1]] = image
        columns = {"age": case["age"].to_numpy(float)[:1], "site": np.array(["b"], object)}
        feeds.append({"image": canvas, "sizes": sizes, **columns})
    expected = model.predict(new)
    assert_predicts(answers(onnxruntime.InferenceSession(tmp_path / "model.onnx"), feeds), expected)
    age = feeds[0]["age"] - model._stored.spec.source.table.columns[0].offset
    inputs = {name: feeds[0][name] for name in ("image", "sizes")}
    found = model.export().call(inputs | {"columns": np.float32([age]), "task": np.int32([1])})
    np.testing.assert_allclose(found["probabilities"], expected.filter(regex="^p_")[:1], atol=1e-3)


@pytest.mark.slow
def test_cases_whose_patients_are_in_the_files_names(training, tmp_path):
    paths = [tmp_path / f"{knee}_{row}.png" for row, knee in enumerate(training["knee"])]
    for path, old in zip(paths, training["path"], strict=True):
        path.symlink_to(old)
    roles = {"case": "knee", "group_pattern": "^([0-9]+)"}
    model = oj.fit(training.assign(path=list(map(str, paths))), method="ce", **roles, **QUICK).model
    assert "one case in each call" in model.export(tmp_path / "model.onnx")


@pytest.mark.slow
def test_a_model_of_tiles_takes_the_tiles(tmp_path):
    training = write_discs(tmp_path / "old", 270, [(16, 16)])
    model = oj.fit(training, method="ce", tiles=8, **QUICK | {"image_size": 8}).model
    assert "into tiles of 8×8 pixels" in model.export(tmp_path / "model.onnx")
    new = write_discs(tmp_path / "new", 9, [(16, 16), (24, 24), (8, 40)])
    feeds = []
    for (image,) in map(pixels_of, new["path"]):
        tiles = image.reshape(-1, 8, image.shape[1] // 8, 8).swapaxes(1, 2).reshape(-1, 8, 8, 1)
        blocks = tiles.reshape(-1, 2, 4, 2, 4).mean((2, 4)).reshape(-1, 4) / 255
        background = (np.ptp(blocks, axis=1) <= 0.04) & ((blocks < 0.1).all(1) | (blocks > 0.75).all(1))
        feeds.append({"image": tiles[~background]})
    found = answers(onnxruntime.InferenceSession(tmp_path / "model.onnx"), feeds)
    assert_predicts(found, model.predict(new))


@pytest.mark.slow
def test_a_model_of_12_bit_images_takes_8_bits_or_16(tmp_path):
    model = oj.fit(write_discs(tmp_path / "old", 270, [(16, 16)], 4095), method="coral", **QUICK).model
    new = write_discs(tmp_path / "new", 9, [(50, 47), (90, 101)], 4095)
    expected, images = model.predict(new), list(map(pixels_of, new["path"]))
    assert "0 is black and 4095 is white" in model.export(tmp_path / "8.onnx")
    feeds = [{"image": np.rint(image / 4095 * 255).astype(np.uint8)} for image in images]
    assert_predicts(answers(onnxruntime.InferenceSession(tmp_path / "8.onnx"), feeds), expected)
    model.export(tmp_path / "16.onnx", bits=16)
    feeds = [{"image": image} for image in images]
    assert_predicts(answers(onnxruntime.InferenceSession(tmp_path / "16.onnx"), feeds), expected, 2e-5)
    assert_predicts(model.export().call(np.concatenate(images[::2])), expected[::2], 2e-5)
