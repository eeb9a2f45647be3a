import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_predict

from morf_jax import MORF
from ordinal_jax import InputError

GRADES = np.arange(90) % 3
NAMES = np.array(["none", "mild", "severe"])
IMAGES = np.random.default_rng(0).integers(0, 80 * (GRADES[:, None, None] + 1), (90, 8, 8), np.uint8)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Warning")
def test_it_learns_and_scikit_learns_tools_read_it_rightly():
    estimator = MORF(classes=NAMES, image_size=8, epochs=15, batch_size=8).fit(IMAGES, NAMES[GRADES])
    assert (estimator.classes_.tolist(), estimator.grades_.tolist()) == (sorted(NAMES), NAMES.tolist())
    assert estimator.score(IMAGES, NAMES[GRADES]) > 0.9
    assert get_scorer("roc_auc_ovr")(estimator, IMAGES, NAMES[GRADES]) > 0.95
    copy = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(copy.predict_proba(IMAGES), estimator.predict_proba(IMAGES))


def test_any_option_is_a_parameter():
    estimator = clone(MORF(epochs=3).set_params(depth=4, method="corf"))
    expected = {"method": "corf", "classes": None, "random_state": 0, "epochs": 3, "depth": 4}
    assert estimator.get_params() == expected and "depth=4" in repr(estimator)
    with pytest.raises(InputError, match="Did you mean `epochs`"):
        MORF(epoch=3)
    with pytest.raises(NotFittedError):
        estimator.predict(IMAGES)


def test_an_order_is_never_guessed():
    with pytest.raises(InputError, match="Give `classes`"):
        MORF().fit(IMAGES, NAMES[GRADES])
    with pytest.raises(InputError, match="renumbered the labels"):
        cross_val_predict(MORF(classes=NAMES), IMAGES, NAMES[GRADES], method="predict_proba")
