"""Volumes from DICOM series and NIfTI files, in the patient's coordinates."""
