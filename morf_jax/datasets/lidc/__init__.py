"""Lung nodules of LIDC-IDRI: from the radiologists' outlines, a crops file, or DICOM and XML."""
