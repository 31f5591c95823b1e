"""Runs on a real Slurm. `scripts/test_on_slurm.sh` starts one; nothing else collects these."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest
from pyarrow import parquet

import planted

SUITE = """
data = {data}
models = [{{ name = "conv", source = {model} }}]
benchmarks = ["metamers", "scrambling"]
[metamers]
images = 4
steps = 6000  # a cancelled task runs on until it is killed, and must not finish by then
stages = "stem,depth1"
panel = {panel}
[scrambling]
grids = [2, 4]
phases = 180
[cluster]
shards = 2
retries = {retries}
"""


class Runs:
    """The command line, on one suite."""

    def __init__(self, folder, data, retries):
        values = {"data": str(data), "model": planted.source("conv")}
        values |= {"panel": planted.QUICK["metamers.panel"], "retries": retries}
        self.suite, self.out = folder / "suite.toml", folder / "our results"
        self.suite.write_text(SUITE.format(**{k: json.dumps(v) for k, v in values.items()}))

    def start(self, *flags):
        command = ["-m", "seealike", "run", self.suite, "--batch", "1", "--out", self.out, *flags]
        return subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True)

    def submit(self):
        return self.start("--cluster", "slurm", "--partition", "work", "--time", "30")

    def midway(self, process):
        """The array's first task, once two of the run's eight metamers are stored."""
        deadline = time.monotonic() + 300
        while self.metamers < 2:
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return next(job for job in queued() if job.endswith("_0"))

    @property
    def metamers(self):
        chunks = self.out.glob("work/*/[!.]*.parquet")
        return sum("history" in parquet.read_schema(chunk).names for chunk in chunks)

    @property
    def results(self):
        pictures = {path.name for path in self.out.glob("stimuli/*/*")}
        return (self.out / "scores.csv").read_bytes(), pictures


def slurm(*command):
    return subprocess.check_output(command, text=True)


def queued():
    return slurm("squeue", "--noheader", "--array", "--format=%i", "--states=PD,R").split()


def finish(process, status=0):
    """How many tasks each submission had, and all that the command said."""
    said = process.communicate(timeout=600)[1]
    assert process.returncode == status, said
    return [*map(int, re.findall(r"Submitted (\d+)", said))], said


@pytest.fixture(scope="module")
def local(blobs, tmp_path_factory):
    runs = Runs(tmp_path_factory.mktemp("local"), blobs, 0)
    finish(runs.start())
    assert b"conv,metamers,recognizability,stem,1," in runs.results[0]
    return runs.results


def test_a_cancelled_task_is_all_that_the_next_command_submits(local, blobs, tmp_path):
    runs = Runs(tmp_path, blobs, retries=0)
    process = runs.submit()
    slurm("scancel", runs.midway(process))
    submitted, said = finish(process, status=1)
    assert submitted == [2]
    assert "conv, shard 1/2 did not finish" in said
    assert 4 < runs.metamers < 8
    assert b"incomplete" in runs.results[0]

    assert finish(runs.submit())[0] == [1, 1]  # that shard, then the finishing task
    assert runs.results == local
    assert finish(runs.submit())[0] == []


def test_a_cancelled_task_is_resubmitted_at_once(local, blobs, tmp_path):
    runs = Runs(tmp_path, blobs, retries=1)
    process = runs.submit()
    slurm("scancel", runs.midway(process))
    assert finish(process)[0] == [2, 1, 1]
    assert runs.results == local


def test_a_run_survives_preemption_and_the_loss_of_its_terminal(local, blobs, tmp_path):
    runs = Runs(tmp_path, blobs, retries=0)
    process = runs.submit()
    runs.midway(process)
    process.send_signal(signal.SIGHUP)
    finish(process, -signal.SIGHUP)
    slurm("srun", "--partition=urgent", "--cpus-per-task=2", "true")
    assert "Restarts=1" in slurm("scontrol", "show", "job", queued()[0])

    assert finish(runs.submit())[0] == [1]  # the shards were still in the queue
    assert runs.results == local


def test_a_task_that_is_warned_of_its_time_limit_requeues_itself(local, blobs, tmp_path):
    runs = Runs(tmp_path, blobs, retries=0)
    process = runs.submit()
    slurm("scancel", "--signal=USR2", job := runs.midway(process))
    assert finish(process)[0] == [2, 1]
    assert "Requeued job" in (runs.out / "work" / "logs" / f"{job}_0_log.out").read_text()
    assert runs.results == local


def test_an_interrupt_cancels_the_jobs_and_a_wrong_partition_is_named(blobs, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    runs = Runs(tmp_path, blobs, retries=0)
    process = runs.submit()
    runs.midway(process)
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert queued() == []
    said = finish(runs.start("--cluster", "slurm", "--partition", "none"), 2)[1]
    assert "invalid partition" in said
