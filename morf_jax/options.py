"""The image methods' options, presets and tables of names. This module does not import JAX."""

from dataclasses import dataclass
from typing import Any, Literal

from ordinal_jax.errors import InputError
from ordinal_jax.options import Entry, LoopOptions, UncertaintyOptions, option

BACKBONES = {
    "small": "morf_jax.backbones.small:Small",
    "resnet18": "morf_jax.backbones.resnet:resnet18",
    "resnet18_short": "morf_jax.backbones.resnet:resnet18_short",
    "resnet34": "morf_jax.backbones.resnet:resnet34",
    "resnet50": "morf_jax.backbones.resnet:resnet50",
    "vgg16": "morf_jax.backbones.vgg:Vgg16",
    "convnext": "morf_jax.backbones.convnext:ConvNeXt",
    "vit": "morf_jax.backbones.vit:ViT",
}
CUT_FROM = {"resnet18_short": "resnet18"}
"""The backbones that are the first layers of another, and so take its weights."""
HEADS = {
    "ce": "morf_jax.heads.softmax:cross_entropy",
    "poisson": "morf_jax.heads.unimodal:poisson",
    "binomial": "morf_jax.heads.unimodal:binomial",
    "nsb": "morf_jax.heads.sequential:stick_breaking",
    "udm": "morf_jax.heads.cumulative:udm",
    "sord": "morf_jax.heads.softmax:sord",
    "coral": "morf_jax.heads.cumulative:coral",
    "corn": "morf_jax.heads.sequential:corn",
}
AUGMENTATIONS = ("mirror", "flip", "rotate", "reverse", "shift", "warp", "contrast", "noise")
WIDE_OUTPUTS = 256
"""The dense layer's outputs for the forests that do not use each output exactly once."""
MAX_NODES = 2**16


@dataclass(frozen=True, kw_only=True)
class ImageOptions(LoopOptions):
    backbone: str = option(
        "auto",
        "The network. auto is the one that the `pretrained` weights belong to, or else small.",
        choices=("auto", *BACKBONES),
    )
    pretrained: str | None = option(
        None, "Start from these weights: a Hugging Face name or a safetensors file.", file=True
    )
    blocks: int | None = option(
        None, "Keep only so many of the network's blocks, from the first on.", minimum=1
    )
    frozen_blocks: int | Literal["all"] = option(
        0,
        "Keep the `pretrained` weights of the stem and so many blocks. With all, only the head is trained, "
        "on features that are computed once and cached.",
        minimum=0,
    )
    frozen_layers: int = option(
        0,
        "Keep the `pretrained` weights of so many convolutions, from the first on. A step is then faster. "
        "In ResNet-18, 1 is the stem and 5 is the first stage too.",
        minimum=0,
    )
    pooling: str = option(
        "whole",
        "The part of the backbone's last map that is averaged; centre suits crops around a lesion.",
        choices=("whole", "centre"),
    )
    learning_rate: float | None = option(
        None,
        "Adam's highest rate; by default 0.002, or 0.001 with `pretrained`. It is the head's: "
        "the layers of a pretrained ConvNeXt or ViT get a tenth of it or less.",
        above=0,
    )
    optimizer: str = option(
        "adam",
        "adam adds `weight_decay` to the gradient; adamw shrinks the kernels by it directly.",
        choices=("adam", "adamw"),
    )
    weight_decay: float = option(1e-4, "L2 decay.", minimum=0)
    schedule: str = option(
        "cosine",
        "The rate's course. cosine rises for 5% of the time before it falls, and one_cycle for 25%; step "
        "divides it by 10 after 80% of the epochs.",
        choices=("cosine", "one_cycle", "step", "constant"),
    )
    weight_lag: float | None = option(
        None,
        "The model is a moving average of the weights, which lags by this share of the steps made. "
        "Unset: 0.1 for a pretrained ConvNeXt or ViT, and otherwise 0, which keeps the last weights.",
        minimum=0,
        maximum=0.5,
    )
    augment: tuple[str, ...] = option(
        ("mirror", "shift"),
        "Random changes in training: mirror is left-right, flip is upside down, rotate is by quarter turns, "
        "reverse is the channels' order, and warp tilts, zooms and stretches. In a volume, flip and rotate "
        "act on the axial slices, and reverse on their order. Leave it empty for none.",
        choices=AUGMENTATIONS,
    )
    average_views: bool = option(
        True, "Predict from the mean over all the mirrors, flips and turns that `augment` names."
    )
    flag_unfamiliar: bool = option(True, "Warn of each new image that is unlike the training images.")
    repeats: int = option(1, "Copies of the training rows in one epoch.", minimum=1, flag=False)
    class_weights: str = option(
        "none", "balanced gives every class the same total weight in the loss.", choices=("none", "balanced")
    )
    precision: str = option(
        "float32",
        "The type of the convolutions' factors in training; bfloat16 is faster on GPUs and recent CPUs.",
        choices=("float32", "bfloat16"),
    )
    probe: str | None = option(
        None,
        "Weights of a network that stays frozen, as in `pretrained`. A model on its features comes first, "
        "and is averaged with the trained ones as far as the validation rows favour each.",
        file=True,
    )
    fine_tunings: int = option(
        1,
        "The networks to train after a `probe`: none, the one that `backbone` and `pretrained` name, or the "
        "probed one too.",
        minimum=0,
        maximum=2,
    )
    probe_size: int = option(128, "Larger images are shrunk to about this side for the probe.", flag=False)
    probe_views: int = option(3, "Of the mirrors and turns, the probe averages so many kinds.", flag=False)
    probe_rows: int = option(2000, "The probe learns from at most so many rows.", flag=False)
    minutes: float | None = option(
        None, "With `preset=auto`, the time for the whole command; by default 30.", above=0
    )
    paced: bool = option(False, "Give each epoch as many steps as fit into `minutes`.", flag=False)

    @property
    def balances_classes(self) -> bool:
        return self.class_weights == "balanced"

    def held_out_of_folds(self, uncertainty: UncertaintyOptions) -> str | None:
        return "validation" if self.probe and self.fine_tunings else super().held_out_of_folds(uncertainty)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen_blocks and self.frozen_layers:
            raise InputError("Give `frozen_blocks` or `frozen_layers`, not both.")
        if self.batch_size < 2:
            raise InputError("Batch norm needs `batch_size=2` or more.")
        if self.backbone == "auto" and not self.pretrained:
            object.__setattr__(self, "backbone", "small")
        if self.learning_rate is None:
            object.__setattr__(self, "learning_rate", 1e-3 if self.pretrained else 2e-3)


def least_depth(num_classes: int) -> int:
    """Of a tree with a leaf for each class.

    >>> [least_depth(count) for count in (2, 3, 4, 5, 8, 9)]
    [2, 3, 3, 4, 4, 5]
    """
    return 1 + (num_classes - 1).bit_length()


@dataclass(frozen=True, kw_only=True)
class ForestOptions(ImageOptions):
    num_trees: int = option(4, "Trees in the forest.", minimum=1)
    depth: int | None = option(
        None,
        "Levels of a tree, the leaves' included: depth 3 has 4 leaves. Unset: the least, from 3, that has "
        "a leaf for each grade.",
        minimum=2,
        maximum=16,
    )
    leaf_anchor: float = option(
        0.9,
        "Each leaf keeps this probability, or more, for a grade of its own. At 0 the leaves are free.",
        minimum=0,
        maximum=0.999,
    )
    leaves: str = option(
        "em", "Learn the leaves by EM after each epoch, or by backpropagation.", choices=("em", "backprop")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.num_nodes(num_classes=2)

    def depth_for(self, num_classes: int) -> int:
        return self.depth or max(3, least_depth(num_classes))

    def num_nodes(self, num_classes: int) -> int:
        count = self.num_trees * (2 ** (self.depth_for(num_classes) - 1) - 1)
        if count > MAX_NODES:
            raise InputError(
                f"A forest may have at most {MAX_NODES} split nodes. Lower `depth` or `num_trees`."
            )
        return count


@dataclass(frozen=True, kw_only=True)
class GfsOptions(ForestOptions):
    gfs_share: float = option(
        0.5,
        "The GFS forest's share of the loss; at 1 the fixed forest is never trained.",
        minimum=0,
        maximum=1,
    )


@dataclass(frozen=True, kw_only=True)
class MetaOptions(ForestOptions):
    tww_learning_rate: float = option(1e-3, "Adam's rate for the tree-weighting net.", above=0)
    centred_weights: bool = option(
        False, "Shift the tree weights to a mean of 1, so that they cannot all saturate."
    )
    meta_every: int | Literal["auto"] = option(
        "auto",
        "Update the tree weights on every so many steps; with auto, less often as they settle.",
        minimum=1,
    )
    meta_layers: str = option(
        "all",
        "The layers that the meta step's inner update moves. The paper moves all; last is far cheaper.",
        choices=("all", "last"),
    )


_PAPER = {
    "backbone": "resnet18",
    "epochs": 150,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "schedule": "step",
    "augment": (),
    "average_views": False,
    "flag_unfamiliar": False,
    "keep": "last",
    "meta_every": 1,
}
_AUTO = {
    "minutes": 30.0,
    "schedule": "one_cycle",
    "weight_decay": 0.05,
    "optimizer": "adamw",
    "keep": "last",
    "centred_weights": True,
    "meta_every": 16,
    "meta_layers": "last",
}
_MODULE, _PLANNER = "morf_jax.methods.images", "morf_jax.methods.auto"
_PAPER_FOREST = {"depth": 3, "leaf_anchor": 0.0}


def _forest(options: type[ForestOptions], **arguments: Any) -> Entry:
    description = "a convolutional network under an ordinal regression forest"
    description += ", whose trees were weighted by meta-learning" if options is MetaOptions else ""
    return Entry(
        _MODULE,
        options,
        {"paper": _PAPER | _PAPER_FOREST, "auto": _AUTO},
        arguments,
        description=description,
        planner=_PLANNER,
    )


def _head(name: str, **defaults: Any) -> Entry:
    presets = {"default": defaults, "paper": _PAPER | defaults, "auto": _AUTO | defaults}
    description = f"a convolutional network with {'a softmax' if name == 'ce' else 'an ordinal'} loss"
    return Entry(
        _MODULE,
        ImageOptions,
        presets,
        {"head": name},
        description=description,
        planner=_PLANNER,
    )


METHODS = {
    "morf": _forest(MetaOptions, gfs=True, wide=False),
    "morf_c": _forest(MetaOptions, gfs=True, wide=True),
    "corf": _forest(ForestOptions, gfs=False, wide=True),
    "corf_gfs": _forest(GfsOptions, gfs=True, wide=False),
    "corf_tww": _forest(MetaOptions, gfs=False, wide=True),
    **{name: _head(name) for name in HEADS},
    "udm": _head("udm", class_weights="balanced"),
}
