"""The programs that a GPU would get. They are lowered for CUDA and read, but neither compiled nor run."""

import math
import re
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import pytest

import ordinal_jax as oj
from morf_jax.backbones.network import Network
from morf_jax.forest import init_forest
from morf_jax.methods import forest
from morf_jax.methods.stored_network import NetworkSpec
from ordinal_jax.training.stepping import Stepper
from tests.morf_jax.backbones import tiny

ROWS = 11
"""Of one device. No other axis is a multiple of it."""
AUGMENT = "mirror", "flip", "rotate", "shift", "warp", "contrast", "noise"
NHWC = {
    "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]",
    "[b, 0, 1, f]x[0, 1, o, i]->[b, 0, 1, f]",  # for the gradient of the maps
    "[f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f]",  # and of the kernel
}
slow = pytest.mark.slow


class Array(NamedTuple):
    """`made` is the place of the operation that gave it."""

    shape: tuple[int, ...]
    dtype: str
    made: int

    @property
    def is_map(self):
        """Neither the images, nor pooled features, nor attention's scores for each pair of tokens."""
        is_large = math.prod(self.shape) > 500 * ROWS and self.shape[0] % ROWS == 0
        return is_large and self.shape[-1] != 3 and (len(self.shape) < 4 or self.shape.count(145) < 2)


class Operation(NamedTuple):
    name: str
    operands: list[Array]
    results: list[Array]


class Program:
    """Its operations in order, with all calls inlined."""

    def __init__(self, lowered):
        self.text, self.operations, self._arrays = lowered.as_text(), [], {}
        module = lowered.compiler_ir()
        self._functions = {op.name.value: op for op in module.body if op.operation.name == "func.func"}
        self._read(self._functions["main"].entry_block)

    def _new(self, values):
        return [Array(tuple(v.type.shape), str(v.type.element_type), len(self.operations)) for v in values]

    def _read(self, block, arguments=None):
        """Returns the arrays that the block returns."""
        self._arrays.update(zip(block.arguments, arguments or self._new(block.arguments), strict=True))
        for op in block:
            name, operands = op.operation.name.split(".")[-1], [self._arrays[value] for value in op.operands]
            if name == "return":
                return operands
            if name == "call":
                results = self._read(self._functions[op.attributes["callee"].value].entry_block, operands)
            elif name == "case" and len(op.regions) == 1:  # what is left of a choice by platform
                results = self._read(op.regions[0].blocks[0])
            else:
                self.operations.append(Operation(name, operands, results := self._new(op.results)))
                for region in op.regions:
                    self._read(region.blocks[0])
            self._arrays.update(zip(op.results, results, strict=True))

    def named(self, *names):
        return [operation for operation in self.operations if operation.name in names]

    def assert_suits_a_gpu(self):
        assert set(re.findall(r"dim_numbers = (\[.*?->\[.*?\])", self.text)) <= NHWC
        assert "inlineable" not in self.text  # the mark of the CPU's kernels
        assert not self.named("custom_call", "infeed", "outfeed", "send", "recv")  # as host callbacks need
        assert len(self.named("while")) == 1  # over the steps, or over the views
        assert not [op for op in self.named("sort", "scatter") if op.operands[0].is_map]


class Lowered(BaseException):
    """It ends the fit."""


def training_program(method, side, **options):
    """The program that a fit in bfloat16 is about to compile, and the number of arrays in its state."""
    lower, compile_steps = jax.stages.Traced.lower, Stepper.compile

    def on_a_gpu(stepper, state, *arguments):
        def stop(traced):
            raise Lowered(lower(traced, lowering_platforms=("cuda",)), len(jax.tree.leaves(state)))

        with mock.patch("jax.default_backend", lambda: "gpu"), mock.patch("jax.stages.Traced.lower", stop):
            compile_steps(stepper, state, *arguments)

    images = np.random.default_rng(0).integers(0, 256, (48, side, side, 3), np.uint8)
    options |= {"image_size": side, "batch_size": ROWS * jax.device_count(), "augment": AUGMENT}
    options |= {"precision": "bfloat16", "fold": "all", "holdout": False, "keep": "last"}
    with mock.patch.object(Stepper, "compile", on_a_gpu), pytest.raises(Lowered) as stopped:
        oj.fit((images, np.arange(48) % 3), method, **options)
    return Program(stopped.value.args[0]), stopped.value.args[1]


@pytest.mark.parametrize(
    ("method", "backbone"),
    [
        ("morf", "resnet18"),
        pytest.param("ce", "resnet50", marks=slow),
        *(
            pytest.param(method, name, marks=slow)
            for method in ("ce", "morf")
            for name in ("convnext", "vit")
        ),
    ],
)
def test_a_training_step_keeps_its_maps_in_bfloat16(method, backbone, tmp_path):
    if backbone.startswith("resnet"):
        program, state_arrays = training_program(method, 16, backbone=backbone, blocks=3)
    else:
        program, state_arrays = training_program(method, 48, pretrained=tiny.write(tmp_path, backbone))
    program.assert_suits_a_gpu()
    assert len(re.findall("jax.buffer_donor = true|tf.aliasing_output", program.text)) == state_arrays

    assert bool(program.named("convolution")) == (backbone != "vit")
    layers = [
        (place, op)
        for place, op in enumerate(program.operations)
        if op.name == "convolution"
        or (op.name == "dot_general" and any(len(x.shape) == 2 and x.is_map for x in op.operands))
    ]
    assert len(layers) >= 20
    assert {x.dtype for _, op in layers for x in op.operands + op.results} == {"bf16"}

    # A map may be widened for a sum or a formula, but none that is waits while a layer runs.
    kept = {
        (op.name, x.shape)
        for place, op in enumerate(program.operations)
        for x in op.operands
        if x.is_map and x.dtype == "f32" and any(x.made < layer < place for layer, _ in layers)
    }
    assert not kept


@pytest.mark.parametrize(
    "backbone", ["resnet18", pytest.param("convnext", marks=slow), pytest.param("vit", marks=slow)]
)
def test_a_prediction_is_not_rounded_to_tf32(backbone):
    settings = {"pooling": "whole", "num_outputs": 12, "range": (0, 255), "mean": 0.5, "deviation": 0.2}
    spec = NetworkSpec(backbone=backbone, blocks=1, views=("mirror",), **settings)
    images, key = np.zeros((ROWS, 48, 48, 3), np.uint8), jax.random.key(0)

    def arrays():
        variables = Network(backbone, 12, blocks=1).init(key, images.astype("f"))
        return variables | {"forest": init_forest(key, 3)._asdict()}

    with mock.patch("jax.default_backend", lambda: "gpu"):
        traced = jax.jit(forest.apply, static_argnums=0).trace(spec, jax.eval_shape(arrays), images)
        program = Program(traced.lower(lowering_platforms=("cuda",)))
    program.assert_suits_a_gpu()
    products = [line for line in program.text.splitlines() if re.search(r"hlo\.(convolution|dot_gen)", line)]
    assert len(products) > 2
    assert all(line.count("HIGHEST") == 2 for line in products)
