"""Runs of the first release resume only if their data has the hash that that release gave it."""

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

from morf_jax.datasets.images import dataset as images
from morf_jax.datasets.options import NewImageOptions
from ordinal_jax.runs import settings

GREY = (np.arange(64).reshape(8, 8) * 37 % 256).astype(np.uint8)
DEEP = GREY * np.uint16(16)
FLAGS = {"method": "ce", "image_size": 8, "middle_slice": True}
RELEASE_HASH = "f23dba79919b76b23a189653565f5061"  # what version 0.1.0 gave for `folder`


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write):
    """Files of each kind that is read otherwise now."""
    root = tmp_path_factory.mktemp("former")
    low, high = root / "0/train", root / "1/test"
    group, rescale = pydicom.Dataset(), pydicom.Dataset()
    rescale.update({"RescaleSlope": 1, "RescaleIntercept": -1024})
    group.PixelValueTransformationSequence = [rescale]
    write.dicom(low / "enhanced.dcm", DEEP, SharedFunctionalGroupsSequence=[group])
    write.dicom(low / "sigmoid.dcm", DEEP, WindowCenter=900, WindowWidth=500, VOILUTFunction="SIGMOID")
    write.dicom(high / "inverse.dcm", DEEP, PresentationLUTShape="INVERSE")
    write.dicom(high / "tall.dcm", DEEP, PixelSpacing=[2, 1])
    bare = pydicom.Dataset({element.tag: element for element in pydicom.dcmread(high / "tall.dcm")})
    pydicom.dcmwrite(high / "IM0001", bare, implicit_vr=True, little_endian=True)
    for name in ("plain.png", "plain_mask.png", "a.webp"):
        Image.fromarray(GREY).save(low / name)
    Image.fromarray(GREY).save(high / "a.tif", save_all=True, append_images=[Image.new("L", (8, 2), 9)])
    (high / "alpha.png").write_bytes(imagecodecs.png_encode(np.dstack([DEEP, DEEP * 0 + 65535])))
    nibabel.Nifti1Image(np.where(GREY, GREY, np.nan), np.eye(4)).to_filename(high / "nan.nii")
    nibabel.Nifti1Image(GREY, np.diag([1, 2, 1, 1])).to_filename(high / "tall.nii")
    return root


def test_a_run_of_the_first_release_finds_the_same_data(folder):
    today = settings.resolve({**FLAGS, "data": folder})
    assert images.load(today.former().dataset_options).fingerprint() == RELEASE_HASH
    assert images.load(today.dataset_options).fingerprint() != RELEASE_HASH


def test_its_model_reads_files_rightly_with_a_warning_or_as_it_did_on_request(folder, model_of):
    today = settings.resolve({**FLAGS, "data": folder})
    trained = images.load(today.former().dataset_options)
    model = model_of(trained)
    assert images.read(folder, model, NewImageOptions(reader_version=1), True).digest == trained.digest
    assert images.read(folder / "0/train/plain.png", model, NewImageOptions(), False).notes == ()
    inverse = images.read(folder / "1/test/inverse.dcm", model, NewImageOptions(), False)
    np.testing.assert_array_equal(inverse.take(np.arange(1)).squeeze(), ~DEEP)
    assert "`reader_version=1`" in inverse.notes[0]
