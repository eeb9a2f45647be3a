"""`preset=auto`: the plan that suits the data, the machine and the time.

No choice here depends on which row has which label. Such choices are made inside each fit, by `search`.
"""

import math
from dataclasses import replace
from typing import Any

import huggingface_hub
import numpy as np

from morf_jax.backbones.weights import FILE, SIZED, describe, find_weights, spread, usual_weights
from morf_jax.inputs.survey import Survey, survey_images
from morf_jax.methods.budget import Budget
from morf_jax.methods.candidates import Candidate, candidates, size_option, training_speed
from morf_jax.options import CUT_FROM, ImageOptions
from ordinal_jax.choices import Choices, Request
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, info

_NETWORK_FLAGS = frozenset({"backbone", "pretrained", "blocks", "frozen_blocks", "frozen_layers"})
_PROBE_SHARE, _PROBE_ALONE = 0.2, 0.8
"""Of the time, for a probe's features: before a fine-tuning, and without one."""
_FEW_ROWS = 1000
"""On more, a fine-tuning leaves the probe behind, so its share of the time shrinks in proportion."""
_SMALLEST_PROBED, _SMALLEST_READ = 32, 96
"""Smaller images get no probe, and a run that has one reads none smaller than it must."""
_MANY_IMAGES = 16
"""In cases of more, or without time to fine-tune, attention is learned on a frozen network."""
_LEAST_STEPS = 300
"""With fewer, a fine-tuning has nothing to add to the probe."""
_OTHER_SECONDS, _PROBE_SECONDS, _TUNING_SECONDS = 20, 3, 25
"""About what a run spends on its start and report, and each probe and fine-tuning besides its passes."""
_READING_SECONDS, _PIXELS_A_SECOND = 1e-3, 1e8
"""For each file, and for its content."""
_PASSES_FOR_WARPS = 10
"""With fewer, the network has no time to learn the rows by heart, and warps only slow its learning."""
_PASSES_FOR_LAG, _LAG = 25, 0.25
"""With more, the last weights fit the training rows too well. With few, their average is behind."""
_LARGE_WEIGHTS = 0.12
"""Between the spread of ResNet-18's kernels in timm's a1 weights, 0.25, and in torchvision's, 0.03."""
_EPOCH_SECONDS, _EPOCHS = 25, (3, 30)
_RARE = 0.05


def survey(request: Request) -> dict[str, Any]:
    return survey_images(request.dataset, request.dataset_options, request.data)._asdict()


def choose(request: Request, surveyed: dict[str, Any], measured: dict[str, float] | None) -> Choices:
    options, named, data = request.method_options, request.named, Survey(**surveyed)
    assert isinstance(options, ImageOptions)
    if options.minutes is None:
        raise InputError("`preset=auto` needs `minutes`, such as `minutes=30`.")
    networks = candidates(request, options, data)
    probe = _probe_weights(networks[0], options, named)  # before anything that takes time
    measured = measured or {name: training_speed(name) for name in ("float32", "bfloat16")}
    tiles, preset = getattr(request.dataset_options, "tiles", None), request.dataset.presets.get("auto", {})
    budget = Budget(options, named, data, request.split, measured, tiles)
    reading = _READING_SECONDS + data.height * data.width * (data.depth or 1) / _PIXELS_A_SECOND
    seconds = 60 * options.minutes - _OTHER_SECONDS - reading * sum(data.counts.values()) * data.images
    augment = list(options.augment) if "augment" in {*named, *preset} else _augmentations(data, 0)

    values: dict[str, Any] = {}
    effort, taken = dict[str, Any](), 0.0
    if probe:
        networks = [one for one in networks if math.prod(one.size) >= _SMALLEST_READ**2] or networks[-1:]
        seconds -= budget.fits * _PROBE_SECONDS
        share = _PROBE_SHARE * min(1, _FEW_ROWS / budget.rows)
        allowed = math.inf if "epochs" in named else share * seconds
        effort, taken = budget.probe(probe, networks[-1].size, augment, allowed)
    each = (seconds - taken) / budget.fits
    tunings = _tunings(budget, networks, each) if probe else 1
    free = probe and not named & {"epochs", "fine_tunings", "frozen_blocks", "frozen_layers"}
    if (
        free
        and data.images > (_MANY_IMAGES if tunings else 1)
        and _weights(networks[0].backbone, options, named)
    ):
        values["frozen_blocks"], tunings = "all", max(tunings, 1)
        networks = [one for one in networks if not one.larger]
        budget = replace(budget, options=replace(options, **values), named=named | set(values))
    if probe and not tunings:
        effort = budget.probe(probe, networks[-1].size, augment, _PROBE_ALONE * seconds)[0]
        network = next((n for n in networks if math.prod(n.size) >= effort["probe_size"] ** 2), networks[-1])
        effort |= {"backbone": describe(probe).backbone, "pretrained": probe}
        values["augment"] = [kind for kind in augment if kind in ("mirror", "flip", "rotate")]
        why = "" if "fine_tunings" in named else " The time allows no fine-tuning that could add to it."
        reason = info("probe_alone", "The model is a head on a frozen network." + why)
    else:
        each = max(each / tunings - _TUNING_SECONDS, 15 * options.minutes / budget.fits / tunings)
        network = next((one for one in networks[::-1] if budget.suits(one, each)), networks[0])
        values |= _training(budget, network, each)
        reason = _reason(budget, network == networks[-1], budget.passes(network, each))
    if size := size_option(request):
        values[size] = list(network.size)
    values |= {"probe": probe, "fine_tunings": tunings} if probe else {}

    hidden = {"paced", *named, *preset, *["probe"] * ("pretrained" in named)}  # it may be a user's path
    flags = _spelled({name: value for name, value in values.items() if name not in hidden})
    template = "For `minutes={minutes:g}`, `preset=auto` chose {flags}."
    notes = _about(data, tiles), info("chosen", template, minutes=options.minutes, flags=flags), reason
    values = {name: value for name, value in (values | effort).items() if name not in named - {"backbone"}}
    return Choices(values=values, notes=notes, measured=measured)


def _probe_weights(network: Candidate, options: ImageOptions, named: frozenset[str]) -> str | None:
    """ConvNeXt's, unless the user has said anything of the network."""
    if "probe" in named and options.probe:
        return options.probe
    suited = len(network.size) == 2 and min(network.size) >= _SMALLEST_PROBED
    if suited and not named & {"probe", *_NETWORK_FLAGS}:
        return _weights("convnext", options, named, "probe")
    weights = _weights(network.backbone, options, named)
    return weights if suited and "probe" not in named and options.frozen_blocks != "all" else None


def _tunings(budget: Budget, networks: list[Candidate], seconds: float) -> int:
    """How many networks to train after the probe, in one fit's `seconds`."""
    if "fine_tunings" in budget.named:
        return budget.options.fine_tunings
    if "epochs" in budget.named:
        return 1
    halved, whole = seconds / 2 - _TUNING_SECONDS, seconds - _TUNING_SECONDS
    if not budget.named & _NETWORK_FLAGS and any(
        one.larger and budget.suits(one, halved) for one in networks
    ):
        return 2
    steps = budget.passes(networks[0], whole) * budget.rows / budget.batch_size(networks[0])
    return int(whole > _TUNING_SECONDS and steps >= _LEAST_STEPS)


def _training(budget: Budget, network: Candidate, seconds: float) -> dict[str, Any]:
    weights, batch = _weights(network.backbone, budget.options, budget.named), budget.batch_size(network)
    passes, paced = budget.passes(network, seconds), "epochs" not in budget.named
    made = passes if paced else budget.options.epochs
    tunes = weights and network.backbone not in SIZED and budget.options.frozen_blocks != "all"
    return {
        "backbone": network.backbone,
        "pretrained": weights,
        "precision": budget.precision,
        "batch_size": batch,
        "learning_rate": _learning_rate(network.backbone, weights, batch),
        "augment": _augmentations(budget.data, made),
        "weight_lag": _LAG if tunes and made >= _PASSES_FOR_LAG else None,
        "epochs": int(np.clip(round(min(seconds / _EPOCH_SECONDS, passes)), *_EPOCHS)),
        "paced": paced,
    }


def _learning_rate(backbone: str, weights: str | None, batch: int) -> float:
    """timm's a1 weights are large, so they need a higher rate than others to move as far."""
    if not weights:
        return 2e-3
    large = CUT_FROM.get(backbone, backbone) == "resnet18" and (
        weights == usual_weights(backbone) or spread(find_weights(weights)) > _LARGE_WEIGHTS
    )
    many, few = (4e-3, 2.5e-3) if large else (1.5e-3, 1e-3)
    return many if batch >= 32 else few


def _augmentations(data: Survey, passes: float) -> list[str]:
    if data.depth:  # a body has a top and a front, and CT's values are measurements
        return ["mirror", "warp"]
    moves = "warp" if passes >= _PASSES_FOR_WARPS else "shift"
    return ["mirror", *(["flip"] if data.colour else []), moves, "contrast"]


def _weights(
    backbone: str, options: ImageOptions, named: frozenset[str], flag: str = "pretrained"
) -> str | None:
    """It asks the hub once, where a download would retry for a long time."""
    if "pretrained" in named or not (name := usual_weights(backbone)):
        return options.pretrained
    if not isinstance(huggingface_hub.try_to_load_from_cache(name, FILE), str):
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, FILE))
        except Exception as error:  # the hub's client raises those of its HTTP library too
            raise InputError(
                f"`preset=auto` starts from the weights {name}, and cannot fetch them ({error}). Download "
                f"https://huggingface.co/{name}/resolve/main/{FILE} on another machine, and give its path, "
                f"as in `{flag}={FILE}`."
            ) from error
    return name


def _about(data: Survey, tiles: int | None) -> Note:
    total, rarest = sum(data.counts.values()), min(data.counts, key=data.counts.__getitem__)
    what = f"{'colour' if data.colour else 'grey'} {'tiles' if tiles else 'images'}"
    what += f" of about {data.height}×{data.width} pixels"
    if tiles or data.images > 1:
        what = f"cases that average {round(data.images, 1):,g} {what}"
    if data.depth:
        what = f"volumes of about {data.depth}×{data.height}×{data.width} voxels"
    template = "The data has {total:,} {what}, in {grades} grades."
    about = info("surveyed", template, total=total, what=what, grades=len(data.counts))
    if (share := data.counts[rarest] / max(total, 1)) >= _RARE:
        return about
    return about.followed_by(
        "Only {share:.1%} have the grade {rarest}; `class_weights=balanced` would find more of those, at a "
        "cost in accuracy.",
        share=share,
        rarest=rarest,
    )


def _reason(budget: Budget, is_largest: bool, passes: float) -> Note:
    limit = (
        "The images, the flags and this kind of machine call for no larger network or size."
        if is_largest
        else "A larger network or size would get too few."
    )
    template = "The time should allow about {passes:,.0f} passes over {rows:,} training rows"
    template += " in each fold. " if budget.fits > 1 else ". "
    return info("planned_passes", template + limit, passes=passes, rows=budget.rows).followed_by(
        "Here bfloat16 runs at {ratio:.1f} times the speed of float32.",
        ratio=budget.measured["bfloat16"] / budget.measured["float32"],
    )


def _spelled(values: dict[str, Any]) -> str:
    """
    >>> _spelled({"epochs": 3, "augment": ["mirror", "warp"], "pretrained": None})
    '`epochs=3` `augment=mirror,warp`'
    """
    texts = {
        name: ",".join(map(str, value)) if isinstance(value, list) else value
        for name, value in values.items()
    }
    return " ".join(f"`{name}={text}`" for name, text in texts.items() if text is not None)
