"""Writes a stored model in the format that a file's ending names, and says how the file is used."""

from pathlib import Path

import jax

from ordinal_jax.data.joined.source import image_source
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.errors import InputError
from ordinal_jax.export import jax_file
from ordinal_jax.export.front_end import front_end_of
from ordinal_jax.export.whole import Whole
from ordinal_jax.runs import fitting, outputs
from ordinal_jax.runs.stored_model import StoredModel

_SHOWN = 8
_MARKS = {".onnx": b"\x12\x08morf-jax", ".html": b'<meta name="generator" content="morf-jax calculator">'}
"""Near the start of a file that we wrote: ONNX's field for the producer, and the page's own tag."""


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    return any(mark in start for mark in _MARKS.values()) or jax_file.is_ours(path)


EXPORT = outputs.Kind("export", (".onnx", ".jax", ".html", ".htm"), _is_export)


def as_function(model: StoredModel, bits: int | None) -> jax.export.Exported:
    return jax_file.to_jax(_whole(model, bits))


def write(model: StoredModel, output: Path, bits: int | None) -> str:
    """Any other ending than ONNX's and a page's gets the JAX export."""
    formats = {".onnx": _onnx, ".html": _calculator, ".htm": _calculator}
    with outputs.writing(output, EXPORT) as partial:
        content, lines = formats.get(output.suffix.lower(), _jax)(model, bits)
        partial.write_bytes(content)
    return "\n".join([f"Wrote {output}", *lines])


def _onnx(model: StoredModel, bits: int | None) -> tuple[bytes, list[str]]:
    from ordinal_jax.export import checking, columns, graph, onnx_file  # onnxruntime is slow to import
    from ordinal_jax.runs.trials import made_up_trials

    spec, whole = model.spec, _whole(model, bits, usual_bits=8)
    with jax.enable_x64(False):  # onnxruntime lacks many operators in float64
        names = jax.eval_shape(whole.answer, whole.predictor.arrays, whole.taken())
        form = columns.describe_form(spec.source, spec.task_names, [*names, *["sizes"] * whole.sized])
        if not (form or whole.front):
            raise InputError(f"An ONNX file takes images, volumes or columns, and {spec.dataset} has none.")
        built = onnx_file.to_onnx(whole, form, spec.method, spec.classes)
        difference = checking.check(built, whole, made_up_trials(spec, whole, form))
    raw = whole.raw()
    inputs = [f"{name} ({kind.dtype}: {', '.join(map(str, kind.shape))})" for name, kind in raw.items()]
    inputs += [field.input for field in form.fields.values()] if form else []
    return built.model.SerializeToString(), [
        f"It takes {', '.join(inputs[:_SHOWN])}"
        + f" and {len(inputs) - _SHOWN} more" * (len(inputs) > _SHOWN),
        f"and gives {', '.join(one.name for one in built.model.graph.output)}.",
        *onnx_file.steps(whole, form),
        f"It needs onnxruntime {graph.OLDEST_RUNTIME} or later. On made-up input, its probabilities were "
        f"within {difference:.1g} of predict's.",
    ]


def _jax(model: StoredModel, bits: int | None) -> tuple[bytes, list[str]]:
    exported = jax_file.to_jax(whole := _whole(model, bits))
    (inputs,), _ = jax.tree.unflatten(exported.in_tree, exported.in_avals)
    return bytes(exported.serialize()), [
        f"It takes {inputs}",
        f"and gives {jax.tree.unflatten(exported.out_tree, exported.out_avals)}.",
        *whole.steps,
        f"It can be loaded by {jax_file.VERSIONS}.",
    ]


def _calculator(model: StoredModel, bits: int | None) -> tuple[bytes, list[str]]:
    from ordinal_jax.runs.calculator import page

    content = page(model).encode()
    _whole(model, bits)  # it refuses `bits`
    return content, ["Open it in any browser. It needs no network."]


def _whole(model: StoredModel, bits: int | None, usual_bits: int | None = None) -> Whole:
    source, inputs, predictor = (
        image_source(model.spec.source),
        model.spec.inputs,
        fitting.make_predictor(model),
    )
    front = None
    if isinstance(source, ImageSource | VolumeSource):
        front = front_end_of(source, inputs.get("image", inputs)["dtype"], bits or usual_bits)
    if bits and not (front and front.dtype == f"uint{bits}"):
        takes = f"takes {front.dtype}" if front else "takes no images"
        raise InputError(f"`bits={bits}` does not suit this model, which {takes}. Drop it.")
    if isinstance(source, ImageSource) and source.has_cases:
        return Whole(predictor, inputs, front, of_cases=True, sized=not source.tiles)
    return Whole(predictor, inputs, front)
