"""Grades new input with a trained model, and writes a row for every input row.

python -m launch.predict --model=WORKDIR --input=PATH --output=FILE.csv
"""

from dataclasses import dataclass

from launch import runtime
from launch.command import Command, required
from ordinal_jax.options import Options, option
from ordinal_jax.runs import catalogue
from ordinal_jax.runs.arguments import Arguments
from ordinal_jax.runs.precision import PrecisionOptions


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Options):
    model: str | None = option(None, "The workdir of a finished run.")
    input: str | None = option(None, "A file or folder of the kind that the model was trained on.")
    output: str | None = option(None, "The table to write: .csv, .tsv, .xlsx or .parquet.")
    explain: str | None = option(
        None, "A folder that gets each image under a heat map of what the model reacts to."
    )


def _predict(given: Arguments) -> None:
    model, source, output = (required(name, given.pop(name, None)) for name in ("model", "input", "output"))
    runtime.start()
    from ordinal_jax import load
    from ordinal_jax.runs import outputs

    outputs.check(output, outputs.PREDICTIONS, source)
    loaded, precision = load(model), given.pop("precision", None)
    if folder := given.pop("explain", None):  # first, so that a folder that is refused costs no time
        loaded.explain(source, folder, progress=True, **given)
    frame = loaded.predict(source, precision=precision, progress=True, **given)
    outputs.write_predictions(output, frame, source)


main = Command(
    __doc__,
    {"Files": [PredictOptions], "Speed": [PrecisionOptions], "Reading the input": catalogue.READ_OPTIONS},
    _predict,
)

if __name__ == "__main__":
    main.run_as_program()
