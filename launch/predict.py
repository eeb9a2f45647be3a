"""Grades new input with a trained model, and writes a row for every input row.

python -m launch.predict --model=WORKDIR --input=PATH --output=FILE.csv
"""

import sys
from dataclasses import dataclass

from launch import catalogue, flags, runtime
from launch.command import Command, check_output, required
from ordinal_jax.options import Options, option


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Options):
    model: str | None = option(None, "The workdir of a finished run.")
    input: str | None = option(None, "A file or folder of the kind that the model was trained on.")
    output: str | None = option(None, "The CSV file to write.")


def _predict(given: flags.Given) -> None:
    model, source, output = (required(name, given.pop(name, None)) for name in ("model", "input", "output"))
    runtime.start()
    import numpy as np

    from launch import stored
    from ordinal_jax.tables.writing import write_csv

    check_output(output, source, *stored.model_folder(model).glob("*"))
    predictor = stored.Predictor.load(model)
    dataset = predictor.read(source, given, labelled=False)
    write_csv(output, predictor.predict(dataset, np.arange(len(dataset))).frame())
    print(*dataset.notes, f"Wrote {len(dataset)} predictions to {output}", sep="\n")


main = Command(__doc__, {"Files": [PredictOptions], "Reading the input": catalogue.READ_OPTIONS}, _predict)

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
