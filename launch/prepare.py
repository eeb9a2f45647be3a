"""Cuts LIDC's nodules out of its DICOM and XML files, and writes them as one crops file.

python -m launch.prepare --dataset=lidc --data=DICOM_ROOT --output=FILE.npz

Without --data it writes the radiologists' outlines. What is left out is listed in FILE.left_out.csv.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from launch.command import Command, required
from morf_jax.datasets.options import CropOptions
from ordinal_jax.errors import InputError
from ordinal_jax.options import Options, option
from ordinal_jax.runs.arguments import Arguments, build, refuse_unused


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(Options):
    dataset: str = option("lidc", "The dataset; no other needs preparing.", choices=("lidc",))
    output: str | None = option(None, "The .npz file to write.")


def _prepare(given: Arguments) -> None:
    output = required("output", build(PrepareOptions, given).output)
    refuse_unused(given, set(given) - {"by"}, "a crops file")
    options = build(CropOptions, given)
    if output.suffix != ".npz":
        raise InputError(f"--output={output} must end in .npz.")
    from morf_jax.datasets.lidc import crops, dataset
    from morf_jax.datasets.listing import left_out_listing, left_out_note
    from ordinal_jax.data.tables.writing import write_csv
    from ordinal_jax.runs.outputs import check_output

    source = Path(options.data or "").expanduser()
    check_output(output, *([source] if source.is_file() else []))
    nodules = dataset.prepare(options)
    crops.write_crops(output, nodules)
    print(f"Wrote {len(nodules):,} nodules, as {crops.KINDS[nodules.kind]}, to {output}")
    listing = output.with_suffix(".left_out.csv")
    if nodules.left_out:
        write_csv(listing, left_out_listing(nodules.left_out))
        print(f"{left_out_note(nodules.left_out)} See {listing}")
    else:
        listing.unlink(missing_ok=True)


main = Command(__doc__, {"Files": [PrepareOptions], "Nodules": [CropOptions]}, _prepare)

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
