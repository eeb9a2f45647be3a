"""Scores a trained model on labelled data from elsewhere, and writes a report.

python -m launch.evaluate --model=WORKDIR --data=PATH --workdir=DIR
"""

from dataclasses import dataclass

from launch import runtime
from launch.command import Command, required
from ordinal_jax.options import Options, SubgroupOptions, option
from ordinal_jax.runs import catalogue
from ordinal_jax.runs.arguments import Arguments
from ordinal_jax.runs.precision import PrecisionOptions


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(Options):
    model: str | None = option(None, "The workdir of a finished run.")
    data: str | None = option(None, "Labelled data of the kind that the model was trained on.")
    workdir: str | None = option(None, "A new folder for the predictions, metrics and report.")


def _evaluate(given: Arguments) -> None:
    model, data, workdir = (required(name, given.pop(name, None)) for name in ("model", "data", "workdir"))
    runtime.start()
    from ordinal_jax import load

    load(model).evaluate(data, workdir, progress=True, **given)


main = Command(
    __doc__,
    {
        "Files": [EvaluateOptions],
        "The report": [SubgroupOptions],
        "Speed": [PrecisionOptions],
        "Reading the data": catalogue.READ_OPTIONS,
    },
    _evaluate,
)

if __name__ == "__main__":
    main.run_as_program()
