"""Writes the image tutorial's files from outlines.npz: pictures, their manifest, and some new pictures."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

crops = np.load("outlines.npz")
score = crops["malignancy_mean"]
nodules = pd.DataFrame(
    {
        "label": np.select([score <= 2.5, score < 3.5], ["benign", "unsure"], "malignant"),
        "group": crops["patient_id"],
    }
)
is_new = nodules["group"].isin(nodules["group"].unique()[-4:])
folders = np.where(is_new, "new_pictures", "pictures")
nodules.insert(0, "path", [f"{folder}/{row:04}.png" for row, folder in enumerate(folders)])

for path, middle_plane in zip(nodules["path"], crops["volume"][:, 15], strict=True):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(middle_plane.astype(np.uint8)).save(path)
nodules[~is_new].to_csv("nodules.csv", index=False)
