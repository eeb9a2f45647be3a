import os
from pathlib import Path

import jax
import pytest

# Two devices, so that every test of the loop also tests pmap. Commands run as subprocesses get one.
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MORF_JAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if "MORF_JAX_DATA" not in os.environ:
        pytest.skip("set MORF_JAX_DATA to the folder of real data")
    return Path(os.environ["MORF_JAX_DATA"])


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield
