"""Tells DICOM and NIfTI files from others, without the libraries that read them, which are slow to import."""

from pathlib import Path

DICOM_ENDINGS = (".dcm", ".dicom")

_PREAMBLE_BYTES = 128


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def is_dicom(path: Path) -> bool:
    """Scanners often write no ending, so the file's first bytes count too."""
    if path.suffix.lower() in DICOM_ENDINGS:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_PREAMBLE_BYTES + 4)[_PREAMBLE_BYTES:] == b"DICM"
