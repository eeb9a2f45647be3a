import copy
import json
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj
from ordinal_jax import notes
from ordinal_jax.method import Diagnostics


def test_a_note_keeps_its_values_and_users_text_stays_text():
    note = notes.warning("odd", "{count} rows of {name}.", count=np.int64(7), name="{x}", examples=["{p1}"])
    stored = notes.Note(**json.loads(json.dumps(note.record())))
    for same in (note, stored, copy.deepcopy(note), pickle.loads(pickle.dumps(note))):
        assert (same, same.public) == (f"{note.public} For example: {{p1}}.", "Warning: 7 rows of {x}.")
        assert (same.kind, same.values["count"]) == ("odd", 7)


def test_python_users_get_a_warning_that_they_can_filter():
    inputs = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.warns(oj.ResultWarning) as caught:
        run = oj.fit((inputs, np.arange(40) % 2), lam=0.1)
    ours = [one for one in caught if one.category is oj.ResultWarning]
    assert [one.message.note for one in ours] == [note for note in run.notes if note.severity == "warning"]
    assert {one.filename for one in ours} == {__file__}
    with warnings.catch_warnings(action="error"):
        notes.warn([notes.info("done", "All is well.")])


def test_a_methods_plain_text_becomes_a_private_note():
    (note,) = Diagnostics(notes=("Row {7} was odd.",)).notes
    assert (note, note.severity, note.public) == ("Row {7} was odd.", "info", "")


def test_a_long_cell_or_example_keeps_both_ends_and_shows_the_cut():
    cell = f"scans/{'x' * 300}/0412.png"
    frame = pd.DataFrame({"dose": np.arange(40.0), "grade": [cell] + ["low", "mid", "high"] * 13})
    with pytest.raises(oj.InputError) as refusal:
        oj.fit(frame, label="grade", classes=("low", "mid", "high"))
    for text in str(refusal.value), notes.info("odd", "One is odd.", examples=[cell]):
        assert re.search(r"scans/x+…x+/0412\.png", text)
