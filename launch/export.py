"""Writes a model as one file that runs without morf-jax. The ending of --output chooses the format.

    python -m launch.export --model=WORKDIR --output=model.onnx

.onnx needs only onnxruntime, and .jax only JAX. .html is a calculator for polr and rmtor.
"""

from dataclasses import dataclass

from launch import runtime
from launch.command import Command, required
from ordinal_jax.options import Options, option
from ordinal_jax.runs.arguments import Arguments


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    model: str | None = option(None, "The workdir of a finished run.")
    output: str | None = option(None, "The file to write, such as model.onnx.")
    bits: int | None = option(
        None,
        "The depth of the pixels that it takes, if the training images had over 8 bits. Unset: 8 for ONNX, "
        "and 16 for JAX.",
        choices=(8, 16),
    )
    with_patient_rows: bool = option(False, "Also write a kernel SVM, which is made of patients' own rows.")


def _export(given: Arguments) -> None:
    model, output = (required(name, given.pop(name, None)) for name in ("model", "output"))
    runtime.start()
    from ordinal_jax import load

    print(load(model).export(output, **given))


main = Command(__doc__, {"Files": [ExportOptions]}, _export)

if __name__ == "__main__":
    main.run_as_program()
