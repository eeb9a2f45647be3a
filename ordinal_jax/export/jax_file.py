"""A model as one function that needs only JAX."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
from jax.extend import mlir
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters.mlir import make_ir_context

from ordinal_jax.data.joined.source import with_image
from ordinal_jax.export.whole import Whole

VERSIONS = f"JAX {jax.__version__}, and the releases of the six months after it"
"""Those that JAX promises can load what this one writes."""


def to_jax(whole: Whole) -> jax.export.Exported:
    """It takes what `take` gives, but for raw images. Its `fun_name` says which versions can load it."""
    raw = whole.raw()
    shapes = taken = whole.taken(raw["image"].shape[0] if raw else None)
    if raw:
        shapes = taken | raw if isinstance(taken, dict) else raw if whole.sized else raw["image"]

    def call(inputs: Any) -> dict[str, jax.Array]:
        if raw:
            named = inputs if isinstance(inputs, dict) else {"image": inputs}
            images = whole.prepare({name: named[name] for name in raw})
            inputs = with_image(inputs, images) if isinstance(taken, dict) else images
        return whole.answer(whole.predictor.arrays, inputs)

    exported = jax.export.export(jax.jit(call), platforms=("cpu", "cuda", "rocm", "tpu"))(shapes)
    return dataclasses.replace(
        exported, fun_name=f"model for {VERSIONS}", mlir_module_serialized=_without_paths(exported)
    )


def is_ours(path: Path) -> bool:
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    return {"probabilities", "prediction"} <= set(jax.tree.unflatten(exported.out_tree, exported.out_avals))


def _without_paths(exported: jax.export.Exported) -> bytes:
    """JAX notes beside each operation the files that led to it, among them the user's own script."""
    with make_ir_context():
        module = ir.Module.parse(exported.mlir_module())
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        version = stablehlo.get_version_from_compatibility_requirement(
            stablehlo.StablehloCompatibilityRequirement.WEEK_4
        )
        return mlir.serialize_portable_artifact(module, version, True)
