"""Files that a user names as output. None may destroy their data or a stored run."""

import mimetypes
from pathlib import Path

import pandas as pd

from ordinal_jax.data.tables import writing
from ordinal_jax.errors import InputError
from ordinal_jax.progress import log
from ordinal_jax.runs import run_folder, storage

_FIRST_COLUMNS = ["id", "group", "task", "label", "prediction"]
_OWN_ENDINGS = (".json", ".csv", ".html", ".safetensors")
_OWN_NAMES = (run_folder.CONFIG, run_folder.REPORT, run_folder.SPLIT, "predictions.csv", "metrics.json")
_DATA_ENDINGS = (
    *(".dcm", ".dicom", ".ima", ".nii", ".npy", ".npz", ".safetensors", ".webp", ".feather", ".pkl", ".h5"),
    *(".xls", ".xlsm", ".ods", ".xpt", ".sas7bdat", ".dta", ".sav", ".rds", ".json", ".jsonl", ".docx"),
    *(".html", ".xml", ".pdf", ".gz", ".bz2", ".xz", ".zip"),
)
_SAMPLE_BYTES = 1024


def check_output(output: Path, *inputs: Path, name: str = "output") -> None:
    """Refuses a file that would replace a folder, an image, an input, or part of an input, run or model."""
    if output.is_dir():
        raise InputError(f"`{name}={output}` is a folder. Name a file.")
    if any(path.exists() and output.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"`{name}={output}` is one of the command's inputs. Choose another name.")
    place = output.resolve()
    earlier = place.is_file() and _holds_predictions(place)
    of_run = run_folder.read_config(place.parent) is not None or (place.parent / storage.SPEC).exists()
    if of_run and (
        place.name in _OWN_NAMES or (place.exists() and place.suffix in _OWN_ENDINGS and not earlier)
    ):
        raise InputError(f"`{name}={output}` belongs to a stored run or model. Choose another name.")
    if not place.is_file() or earlier:
        return
    if any(path.is_dir() and place.is_relative_to(path.resolve()) for path in inputs):
        raise InputError(
            f"`{name}={output}` would replace a file in the input's folder. Choose another name."
        )
    if _is_picture(output):
        raise InputError(f"`{name}={output}` would replace an image. Choose another name.")


def check_table_output(output: Path, *inputs: Path) -> None:
    """Also refuses an ending that promises another format. One that promises nothing gets CSV."""
    check_output(output, *inputs)
    ending = output.suffix.lower()
    if ending in _DATA_ENDINGS or _is_picture(output):
        raise InputError(
            f"`output={output}` cannot be written as {ending}. Use one of {', '.join(writing.ENDINGS)}."
        )
    if ending not in writing.ENDINGS and output.is_file() and b"\0" in _start(output):
        raise InputError(f"`output={output}` would replace a file that is no table. Choose another name.")


def write_predictions(output: Path, predictions: pd.DataFrame) -> None:
    """Writes what `Model.predict` gave, and lists what was left out. Then it fails if a row has no grade."""
    listing, left_out = output.with_suffix(".left_out.csv"), predictions.attrs["left_out"]
    writing.write_table(output, predictions)
    log.info(f"Wrote {len(predictions)} predictions to {output}")
    if left_out:
        writing.write_csv(listing, pd.DataFrame(left_out))
        log.info(f"What was left out is listed in {listing}")
    else:
        listing.unlink(missing_ok=True)
    if len(ungraded := predictions[predictions["prediction"] == ""]):
        raise InputError(
            f"{len(ungraded):,} of {len(predictions):,} rows could not be read, and have no grade in "
            f"{output}. The first: {ungraded['warning'].iloc[0]}"
        )


def _is_picture(path: Path) -> bool:
    return (mimetypes.guess_type(path)[0] or "").startswith("image/")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SAMPLE_BYTES)


def _holds_predictions(path: Path) -> bool:
    readers = {
        ".xlsx": lambda: pd.read_excel(path, nrows=0, engine="openpyxl"),
        ".parquet": lambda: pd.read_parquet(path),
    }
    if path.suffix.lower() not in readers:
        return _start(path).replace(b"\t", b",").startswith(",".join(_FIRST_COLUMNS).encode())
    try:
        return list(readers[path.suffix.lower()]().columns[: len(_FIRST_COLUMNS)]) == _FIRST_COLUMNS
    except Exception:  # whatever it is, it is not ours to replace
        return False
