"""What `preset=auto` chooses, on machines of a given speed, and that a run keeps to it."""

import json

import chex
import huggingface_hub
import numpy as np
import optax
import pytest
import safetensors.numpy
from PIL import Image

import ordinal_jax as oj
from morf_jax.backbones import weights
from morf_jax.backbones.weights import Weights, stored_kernels
from morf_jax.inputs.survey import Survey
from morf_jax.methods import auto
from morf_jax.methods.optimizer import make_optimizer
from morf_jax.options import ImageOptions
from ordinal_jax.runs import planning, run_folder, settings, starting
from ordinal_jax.runs.sweeps import running
from ordinal_jax.runs.sweeps.plan import make_plan

KNEES = Survey(dict(zip("01234", (2286, 1046, 1516, 757, 173), strict=True)), None, 224, 224, False)
PHOTOS = Survey({"a": 100, "b": 100}, None, 1500, 2000, True)
SCANS = Survey({"a": 200, "b": 200}, None, 512, 512, False, depth=24)


@pytest.fixture
def speeds(monkeypatch):
    """A machine that trains ResNet-18 on 50 images of 224 pixels a second, and has the weights."""
    speeds = {"float32": 9e10, "bfloat16": 4e10}
    monkeypatch.setattr(auto, "training_speed", speeds.__getitem__)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: "cached")
    described = weights._described
    monkeypatch.setattr(weights, "_described", lambda n, *rest: weights.WEIGHTS.get(n) or described(n, *rest))
    return speeds


@pytest.fixture
def chosen(speeds, monkeypatch):
    def choose(data, **given):
        monkeypatch.setattr(auto, "survey_images", lambda *_: data)
        asked = settings.resolve({"method": "morf", "dataset": "images", "preset": "auto", **given})
        return planning.planned(asked, None, None).as_json()

    return choose


@pytest.fixture
def scans(tmp_path):
    random = np.random.default_rng(0)
    for number in range(90):
        (folder := tmp_path / "scans" / str(number % 3)).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 80 * (1 + number % 3), (96, 128), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "scans"


@pytest.mark.parametrize(
    ("given", "side"),
    [
        ({}, 224),
        ({"minutes": 600}, 224),  # their own size
        ({"minutes": 3}, 128),
        ({"minutes": 5, "epochs": 1}, 224),
        ({"minutes": 12, "fold": "cv"}, 112),
        ({"minutes": 0.1, "probe": None}, 64),
    ],
)
def test_the_size_follows_the_time(chosen, given, side):
    found = chosen(KNEES, **given)
    assert found["image_size"] == [side, side] and found["paced"] == ("epochs" not in given)
    assert (found["pretrained"], found["batch_size"]) == ("timm/resnet18.a1_in1k", 32)


def test_more_time_buys_a_closer_probe_and_then_one_fine_tuning_and_two(chosen):
    cells = Survey({"a": 450, "b": 450}, None, 200, 200, True)
    plans = [chosen(cells, minutes=minutes) for minutes in (0.45, 1, 5, 60)]
    assert [plan["fine_tunings"] for plan in plans] == [0, 0, 1, 2]
    assert {plan["probe"] for plan in plans} == {"timm/convnext_tiny.in12k_ft_in1k"}
    efforts = [(plan["probe_size"], plan["probe_views"]) for plan in plans]
    assert efforts == sorted(efforts) and efforts[0] < (128, 0) and efforts[-1] == (224, 3)
    assert chosen(cells, minutes=5, fold="cv")["fine_tunings"] == 0
    assert chosen(KNEES._replace(counts={"a": 20000, "b": 20000}), minutes=1)["probe_rows"] < 2000


@pytest.mark.parametrize(
    ("data", "given", "probe", "tunings"),
    [
        (PHOTOS, {"backbone": "resnet50"}, "timm/resnet50.a1_in1k", 1),
        (PHOTOS, {"pretrained": "timm/resnet34.a1_in1k"}, "timm/resnet34.a1_in1k", 1),
        (PHOTOS, {"epochs": 2, "minutes": 0.1}, "timm/convnext_tiny.in12k_ft_in1k", 1),
        (PHOTOS, {"fine_tunings": 0}, "timm/convnext_tiny.in12k_ft_in1k", 0),
        (PHOTOS, {"pretrained": None}, None, 1),
        (PHOTOS, {"frozen_blocks": "all"}, None, 1),
        (PHOTOS, {"image_size": [16]}, None, 1),
        (SCANS, {"dataset": "volumes"}, None, 1),
    ],
)
def test_the_probe_follows_the_flags(chosen, data, given, probe, tunings):
    found = chosen(data, **{"minutes": 600} | given)
    assert (found["probe"], found["fine_tunings"]) == (probe, tunings)


def test_only_a_long_fine_tuning_is_averaged(chosen):
    asked = {"epochs": 24}, {"epochs": 25}, {"epochs": 25, "pretrained": None}, {"weight_lag": 0}
    assert [chosen(PHOTOS, **given)["weight_lag"] for given in asked] == [None, 0.25, None, 0]


def test_cases_always_get_attention_and_tiles_keep_their_size(chosen):
    views, slides = PHOTOS._replace(images=3), Survey({"a": 50, "b": 50}, None, 256, 256, True, images=400)
    plans = chosen(views, minutes=30), chosen(views, minutes=1), chosen(slides, minutes=30, tiles=256)
    assert [(plan["frozen_blocks"], plan["fine_tunings"]) for plan in plans] == [
        (0, 2),
        ("all", 1),
        ("all", 1),
    ]
    assert chosen(views, minutes=1, pretrained="timm/resnet18.a1_in1k")["frozen_blocks"] == "all"
    assert (plans[2]["probe_size"], plans[2]["image_size"]) == (256, [])
    assert "100 cases that average 400 colour tiles of about 256×256" in str(auto._about(slides, 256))


def test_short_runs_cut_the_network_but_train_all_of_it_and_warp_nothing(chosen):
    short, long = chosen(KNEES, minutes=3), chosen(KNEES, minutes=60)
    assert (short["backbone"], long["backbone"]) == ("resnet18_short", "resnet18")
    assert (short["frozen_layers"], short["augment"]) == (0, ["mirror", "shift", "contrast"])
    assert long["augment"] == ["mirror", "warp", "contrast"]


def test_blocks_are_those_of_the_whole_network_and_frozen_ones_buy_a_larger_size(chosen):
    cut, frozen = chosen(KNEES, minutes=6, blocks=7), chosen(KNEES, minutes=6, blocks=7, frozen_blocks="all")
    assert cut["backbone"] == "resnet18" and frozen["image_size"] > cut["image_size"]


@pytest.mark.parametrize(("spread", "rate"), [(0.25, 4e-3), (0.03, 1.5e-3)])
def test_a_local_resnet18_is_cut_too_and_its_weights_set_the_rate(chosen, tmp_path, spread, rate):
    shapes = stored_kernels(Weights("resnet18"))
    kernels = {name: np.resize(np.float16([spread, -spread]), shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(kernels, path := str(tmp_path / "weights"))
    found = chosen(KNEES, minutes=3, pretrained=path)
    assert (found["backbone"], found["learning_rate"]) == ("resnet18_short", rate)
    assert chosen(KNEES, minutes=3, pretrained=path, backbone="resnet18")["backbone"] == "resnet18"


def test_the_choices_follow_the_data_and_the_machine(chosen, speeds, monkeypatch):
    found = chosen(PHOTOS, minutes=4)
    assert (found["image_size"], found["batch_size"], found["precision"]) == ([192, 256], 16, "float32")
    assert "flip" in found["augment"] and "flip" not in chosen(KNEES)["augment"]
    speeds["bfloat16"] = 1e13
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    found = chosen(PHOTOS, minutes=480)
    assert (found["pretrained"], found["precision"]) == ("timm/resnet50.a1_in1k", "bfloat16")
    assert found["fine_tunings"] == 2
    assert found["image_size"] == [384, 512] and found["backbone"] == "resnet50"


@pytest.mark.parametrize(
    ("given", "follows"),
    [
        ({"image_size": [40], "batch_size": 8, "epochs": 2, "keep": "best", "augment": []}, {"paced": False}),
        ({"backbone": "resnet50"}, {"pretrained": "timm/resnet50.a1_in1k"}),
        ({"backbone": "small"}, {"pretrained": None}),
        ({"pretrained": None}, {"backbone": "small"}),
        ({"augment": ["rotate"]}, {"image_size": [288, 288]}),
    ],
)
def test_a_flag_wins_and_the_rest_follows_it(chosen, given, follows):
    assert chosen(PHOTOS, **given).items() >= (given | follows).items()


@pytest.mark.parametrize(
    ("given", "follows"),
    [
        ({"minutes": 0.1}, {"backbone": "small", "pretrained": None, "volume_size": [24, 36, 36]}),
        ({"minutes": 6}, {"backbone": "small", "volume_size": [24, 104, 104]}),
        ({"minutes": 600}, {"pretrained": "timm/resnet18.a1_in1k", "volume_size": [24, 192, 192]}),
        ({"minutes": 600, "pretrained": None}, {"backbone": "small", "volume_size": [24, 192, 192]}),
        ({"volume_size": [32]}, {"backbone": "resnet18", "batch_size": 16, "augment": ["mirror", "warp"]}),
        ({"spacing": [1.0]}, {"backbone": "small", "volume_size": [], "batch_size": 8}),  # 4 on each device
    ],
)
def test_volumes_get_the_network_and_the_size_that_the_time_allows(chosen, given, follows):
    assert chosen(SCANS, dataset="volumes", **given).items() >= (given | follows).items()


def test_without_a_network_it_stops_before_timing_anything(chosen, speeds, monkeypatch):
    speeds.clear()
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(oj.InputError, match=r"cannot fetch.*`probe=model.safetensors`"):
        chosen(KNEES)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"method": "ce", "minutes": 3}, "Add that, or drop `minutes`"),
        ({"method": "ce", "paced": True}, "no option `paced`"),
        ({"method": "rmtor", "preset": "auto"}, "a recipe for images"),
    ],
)
def test_it_is_refused_where_it_means_nothing(given, words):
    with pytest.raises(oj.InputError, match=words):
        settings.resolve({"data": "x", **given})


def test_the_same_command_finds_its_choices_on_a_machine_of_another_speed(speeds, scans, tmp_path):
    def begin(workdir=None, **given):
        asked = settings.resolve({"method": "ce", "data": scans, "preset": "auto", **given})
        found = starting.start(asked, None, workdir, tmp_path / "runs")
        identity = run_folder.Identity.of(found.settings, found.dataset)
        with run_folder.claim(found.workdir, identity, None):
            (found.workdir / "model").mkdir(exist_ok=True)
        return found

    first = begin()
    assert first.dataset.source.shape == (96, 128, 1) and "`image_size=96,128`" in first.dataset.notes[1]
    speeds.update(float32=1e6, bfloat16=1e6)
    for again in (begin(), begin(first.workdir)):
        assert (again.workdir, again.settings) == (first.workdir, first.settings)
    assert begin(seed=1, probe=None).dataset.source.shape == (48, 80, 1)
    with pytest.raises(oj.InputError, match=r"`minutes` was 30\.0 and is now 5\.0\. Choose"):
        begin(first.workdir, minutes=5)


def test_a_sweep_times_the_machine_once(speeds, scans, tmp_path, monkeypatch):
    monkeypatch.setattr(auto, "training_speed", speeds.pop)
    plan = make_plan({"methods": "ce,morf", "folds": "0,1", "data": scans, "preset": "auto"})
    runs = running._with_choices(plan, tmp_path).runs
    assert {run.settings.dataset_options.image_size for run in runs} == {(96, 128)}


def test_adamw_is_optaxs_on_the_kernels():
    options = ImageOptions(optimizer="adamw", weight_decay=0.5, schedule="constant", learning_rate=0.1)
    params = {"kernel": np.float32([[1, -2]]), "bias": np.float32([3])}
    peer = optax.adamw(0.1, weight_decay=0.5, mask={"kernel": True, "bias": False})
    found, expected = (
        one.update(params, one.init(params), params)[0] for one in (make_optimizer(options, 5)[0], peer)
    )
    chex.assert_trees_all_close(found, expected)


@pytest.mark.slow
def test_a_whole_run_learns_and_its_ensemble_flags_other_images(scans, two_layers, tmp_path):
    options = {
        "pretrained": None,
        "image_size": 8,
        "augment": (),
        "minutes": 0.01,
        "learning_rate": 0.02,
        "fold": "cv",
    }
    run = oj.fit(scans, "corf", tmp_path / "run", preset="auto", **options)
    assert run.metrics["test"]["accuracy"] > 0.8
    assert any("left little time to train" in note for note in run.notes)
    assert json.loads((tmp_path / "run/config.json").read_bytes())["choices"]["values"]["paced"]
    images = np.stack([np.asarray(Image.open(scans / "1/1.png")), np.zeros((96, 128), np.uint8)])
    assert run.model.predict(images).warning.str.contains("unlike").tolist() == [False, True]
