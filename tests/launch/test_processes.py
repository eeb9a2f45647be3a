"""Real processes: killed, resumed, and joined as hosts."""

import socket
import time

import pandas as pd
import pytest

from launch import train


def kill_once_written(process, workdir, pattern):
    while not any(workdir.glob(pattern)):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)
    process.kill()
    process.wait()


def finish(process, status=0):
    output = process.communicate()[0]
    assert process.returncode == status, output
    return output


def assert_same_run(one, other, tolerance):
    found, expected = (pd.read_csv(run / "predictions.csv").filter(regex="^p_") for run in (one, other))
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=tolerance, check_exact=not tolerance)
    assert pd.read_csv(one / "history.csv").epoch.tolist() == [1, 2, 3, 4]


@pytest.mark.slow
def test_a_run_killed_at_any_stage_resumes_to_the_same_predictions(command, morf_run, morf_flags, tmp_path):
    flags = [*morf_flags, f"--workdir={tmp_path}"]
    for written in ("config.json", "*checkpoint*", "history.csv", "model/*arrays*", "predictions.csv"):
        kill_once_written(command("train", *flags, devices=2), tmp_path, written)
    assert train.main(flags) == 0
    assert_same_run(tmp_path, morf_run, 0)
    assert not list(tmp_path.rglob(".partial*"))


@pytest.fixture
def two_hosts(command, morf_flags, tmp_path):
    def start(*flags_of_second):
        with socket.create_server(("127.0.0.1", 0)) as free:
            flags = [*morf_flags, "--num_hosts=2", f"--coordinator=127.0.0.1:{free.getsockname()[1]}"]
        return (
            command("train", *flags, "--host_id=0", f"--workdir={tmp_path / 'first'}"),
            command("train", *flags, "--host_id=1", f"--workdir={tmp_path / 'second'}", *flags_of_second),
        )

    return start


@pytest.mark.slow
@pytest.mark.parametrize("killed", [0, 1])
def test_two_hosts_outlive_a_kill_and_equal_one_process(two_hosts, morf_run, tmp_path, killed):
    hosts = two_hosts()
    kill_once_written(hosts[killed], tmp_path / "first", "history.csv")
    assert "Another host has stopped" in finish(hosts[1 - killed], status=1)
    for host in two_hosts():
        finish(host)
    assert_same_run(tmp_path / "first", morf_run, 1e-3)  # the sums are rounded in another order
    assert not (tmp_path / "second").exists()


@pytest.mark.slow
def test_hosts_with_different_flags_are_refused(two_hosts):
    for host in two_hosts("--seed=1"):
        assert "different flags" in finish(host, status=2)


@pytest.mark.slow
def test_the_tasks_of_a_slurm_step_find_each_other(command, morf_flags, tmp_path):
    step = {"JOB_ID": "1234", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "STEP_NUM_TASKS": "2"}
    hosts = []
    for task in "01":
        variables = {
            f"SLURM_{name}": value for name, value in {**step, "PROCID": task, "LOCALID": task}.items()
        }
        hosts.append(command("train", *morf_flags, f"--seed={task}", f"--workdir={tmp_path}", **variables))
    for host in hosts:
        assert "different flags" in finish(host, status=2)  # which only a meeting can tell


@pytest.mark.slow
def test_a_run_resumes_on_another_number_of_devices(command, morf_run, morf_flags, tmp_path):
    flags = [*morf_flags, f"--workdir={tmp_path}"]
    kill_once_written(command("train", *flags, devices=2), tmp_path, "history.csv")
    finish(command("train", *flags, devices=1))
    assert_same_run(tmp_path, morf_run, 0.02)  # Adam amplifies float32's rounding
