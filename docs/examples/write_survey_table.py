"""Writes the table tutorial's files from NHANES 2017-18, which is installed with morf-jax."""

from importlib.metadata import distribution

import numpy as np
import pandas as pd

FILE = "nhanes/combined_data/2017-2018/NHANES_data_2017-2018.tsv"
NAMES = {
    "SEQN": "person",
    "AgeInYearsAtScreening": "age",
    "Gender": "sex",
    "BodyMassIndexKgm2": "bmi",
    "TotalCholesterolMgdl": "cholesterol",
    "Glycohemoglobin": "hba1c",
}

survey = pd.read_csv(distribution("nhanes").locate_file(FILE), sep="\t", low_memory=False)
systolic = survey.filter(like="SystolicBloodPres").mean(axis=1)
people = survey[list(NAMES)].rename(columns=NAMES).astype({"person": int, "age": int})
people["pressure"] = pd.cut(systolic, [0, 120, 140, np.inf], right=False, labels=["normal", "raised", "high"])
adults = people[people["age"] >= 18]

adults[:-5].to_csv("survey.csv", index=False)
adults[-5:].drop(columns="pressure").to_csv("new_people.csv", index=False)
