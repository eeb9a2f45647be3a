import os
import platform
import subprocess
import sys

import pytest

from launch import runtime
from launch.cluster import gpus_of_task

PROGRAM = """
from launch import runtime
runtime.start(deterministic=True)
import jax
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(lambda x: x + 1)(2))
"""


def test_a_damaged_program_is_compiled_and_written_again(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}

    def run():
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM],
            env=environment | {"MORF_JAX_CACHE": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.stdout == "3\n" and "cache" not in done.stderr

    run()
    (program,) = (tmp_path / "compiled").glob("jit__lambda*")
    program.write_bytes(program.read_bytes()[:100])
    run()
    assert program.stat().st_size > 100


def test_many_starts_in_one_process_add_their_flag_once(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--own")
    for _ in range(3):
        runtime.start(deterministic=True)
    assert os.environ["XLA_FLAGS"] == "--own --xla_gpu_deterministic_ops=true"


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        ({"CUDA_VISIBLE_DEVICES": "3", "SLURM_GPUS_PER_TASK": "1"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "2,3", "SLURM_TRES_PER_TASK": "cpu=4,gres/gpu=2"}, [0, 1]),
        ({"ROCR_VISIBLE_DEVICES": "1"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3", "SLURM_TRES_PER_TASK": "cpu=4"}, None),
        ({}, None),
    ],
    ids=["one per task", "two per task", "bound otherwise", "the node's", "none"],
)
def test_a_slurm_task_opens_its_own_gpus(environment, gpus):
    assert gpus_of_task(environment | {"SLURM_LOCALID": "1"}) == gpus


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the setting")
def test_a_program_restarts_once_with_huge_pages_unless_another_runs_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, sys\nfrom launch import runtime\nruntime.restart_with_huge_pages()\n"
        "print(os.environ['GLIBC_TUNABLES'], *sys.argv[1:])"
    )

    def run(*words):
        environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.check=0"}
        return subprocess.check_output(
            [sys.executable, *words], env=environment, cwd=tmp_path, text=True
        ).split()

    assert (
        run(script, "--a")
        == run("-m", "script", "--a")
        == ["glibc.malloc.check=0:glibc.malloc.hugetlb=1", "--a"]
    )
    assert run("-c", "import runpy; runpy.run_module('script', alter_sys=True)") == ["glibc.malloc.check=0"]
