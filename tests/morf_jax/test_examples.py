import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linen_under_our_step", "nnx_with_our_parts"])
def test_an_example_learns_the_rings(name):
    assert runpy.run_path(str(Path(__file__).parents[2] / "docs/examples" / f"{name}.py"))["accuracy"] > 0.9
