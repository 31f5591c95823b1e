import os
import shutil
import subprocess
from collections import Counter

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import planted
import seealike
from planted import value
from seealike.benchmarks.job import WHOLE, Job, Shard, Waiting
from seealike.runner import dispatch
from seealike.runner.resources import Cluster
from seealike.runner.suite import load_suite
from seealike.store.store import Store

QUICK = {"benchmarks": ["metamers", "scrambling"], "batch": 1}


def run(blobs, out, **arguments):
    return planted.run(
        ["conv"], {"scrambling.images": 32}, data=blobs, out=out, **QUICK | arguments
    )


def same(out, whole):
    stimuli = [{path.name for path in f.glob("stimuli/*/*")} for f in (out, whole)]
    scores = [(f / "scores.csv").read_bytes() for f in (out, whole)]
    return stimuli[0] == stimuli[1] and scores[0] == scores[1]


def syntheses(out):
    tables = (pd.read_parquet(path) for path in out.glob("work/*/*.parquet"))
    return sum(len(table) for table in tables if "history" in table)


@pytest.fixture(scope="module")
def whole(blobs, tmp_path_factory):
    return run(blobs, tmp_path_factory.mktemp("whole")).page.parent


class Memory(list):
    """A store of one run's chunks."""

    def add_rows(self, task, rows):
        self.append((task, rows))

    def rows(self, task):
        return [rows for name, rows in self if name == task]


class Bare(Job):
    name = "bare"

    def task(self):
        return "2a"


def chunks_of(shard, units, chunk, steps):
    job = Bare(None, None, Memory(), shard=shard)

    def step(name):
        def compute(batch):
            return pd.DataFrame({"unit": batch})

        return lambda: job.rows(
            "", name, units, compute, chunk=chunk, key=str, fetch=str, noun="unit"
        )

    try:
        job.each(step(name) for name in range(steps))
    except Waiting:
        assert shard != WHOLE
    return Counter((task, *rows["unit"]) for task, rows in job.store)


@given(st.integers(1, 20), st.integers(1, 9), st.integers(1, 3), st.integers(1, 5))
def test_shards_deal_the_same_chunks_evenly_and_once(count, chunk, steps, parts):
    work = [f"unit {index}" for index in range(count)], chunk, steps
    shares = [chunks_of(shard, *work) for shard in WHOLE.split(parts)]
    assert sum(shares, Counter()) == chunks_of(WHOLE, *work)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert sum((chunks_of(s, *work) for s in Shard(1, parts).split(2)), Counter()) == shares[0]


def test_the_last_shard_into_a_folder_finishes_the_run(blobs, whole, tmp_path):
    first = run(blobs, tmp_path, shard="2/2")
    assert not first.problems
    assert value(first, "conv", "recognizability").status == "incomplete"
    assert syntheses(tmp_path) == syntheses(whole) / 2 == 4
    assert not run(blobs, tmp_path, shard=(1, 2)).problems
    assert same(tmp_path, whole)
    assert not list(tmp_path.glob("work/*.npz"))


def test_folders_of_shards_merge_by_copying(blobs, whole, tmp_path, monkeypatch):
    for number in (1, 2, 3):
        run(blobs, tmp_path / str(number), shard=f"{number}/3")
        shutil.copytree(tmp_path / str(number), tmp_path / "all", dirs_exist_ok=True)
    monkeypatch.setattr("seealike.methods.synthesis.Descent", None)
    assert not run(blobs, tmp_path / "all").problems
    assert same(tmp_path / "all", whole)

    # A shard that is copied in late takes nothing from the finished results.
    shutil.copytree(tmp_path / "1", tmp_path / "all", dirs_exist_ok=True)
    seealike.leaderboard(tmp_path / "all")
    assert same(tmp_path / "all", whole)


def test_several_devices_share_the_work(blobs, whole, tmp_path, monkeypatch):
    monkeypatch.setattr("seealike.methods.synthesis.Descent", None)  # only the workers may
    settings = planted.QUICK | {"scrambling.images": 32}
    arguments = {"models": {"conv": planted.source("conv")}, "data": blobs, "out": tmp_path}
    assert not seealike.run(settings=settings, device="cpu,cpu", **arguments, **QUICK).problems
    assert same(tmp_path, whole)


def test_cuda_means_every_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert dispatch.devices(None) == dispatch.devices("cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert dispatch.devices("cuda:2, cuda:0") == ["cuda:2", "cuda:0"]
    with pytest.raises(seealike.SeealikeError, match="no device 'cuda:3'"):
        dispatch.devices("cuda:0,cuda:3")


def test_a_cluster_run_resubmits_only_the_task_that_was_lost(blobs, whole, tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    from seealike.runner.cluster import Local

    submitted, submit = [], Local.submit

    def lose_the_first(queue, tasks):
        if not submitted:
            tasks[0].path.write_text("not an order")
        submitted.extend(task.title for task in tasks)
        return submit(queue, tasks)

    monkeypatch.setattr(Local, "submit", lose_the_first)
    monkeypatch.setattr("seealike.methods.synthesis.Descent", None)
    (suite := tmp_path / "suite.toml").write_text("[cluster]\nshards = 2\nretries = 0\n")
    arguments = {"suite": suite, "cluster": "local"}

    (problem,) = run(blobs, tmp_path / "out", **arguments).problems
    assert problem.startswith("conv, shard 1/2 did not finish")
    for _ in range(2):  # the second time there is nothing to submit
        assert not run(blobs, tmp_path / "out", **arguments).problems
        assert submitted[2:] == ["conv, shard 1/2", "The finishing task"]
        assert same(tmp_path / "out", whole)
    assert not list(tmp_path.rglob("*.pkl"))


def test_the_suite_and_the_flags_reach_sbatch_and_its_refusal_is_told(blobs, tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    scripts = {
        "sbatch": f'cp "$1" {tmp_path}/script; echo "invalid partition specified" >&2; exit 1',
        "sinfo": "echo gpu:a100:4",
    }
    for name in ("sbatch", "srun", "squeue", "sinfo", "scancel"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{scripts.get(name, '')}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (suite := tmp_path / "suite.toml").write_text(
        'benchmarks = "scrambling"\n[cluster]\npartition = "a"\ntime = "1-2"\nshards = 3\n'
        'sbatch = { account = "our lab" }\n'
    )
    with pytest.raises(seealike.SeealikeError, match="Slurm refused.*invalid partition"):
        seealike.run(
            suite, models=planted.source("conv"), data=blobs, out=tmp_path, cluster="slurm",
            partition="b",
        )  # fmt: skip
    asked = subprocess.getoutput(f"sed -n 's/^#SBATCH --//p' {tmp_path}/script").splitlines()
    assert {"partition=b", "time=1560", "gres=gpu:1", "array=0-2%3", "account='our lab'"} < {*asked}


@pytest.mark.parametrize(
    ("time", "minutes"),
    [(90, 90), ("90", 90), ("2:30", 3), ("2:30:00", 150), ("1-1", 1500), ("0-1:5", 65)],
)
def test_time_limits_are_read_as_slurm_reads_them(time, minutes):
    assert Cluster(time=time).time == minutes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shard": "0/2"}, "I from 1 to N"),
        ({"shard": (3, 2)}, "I from 1 to N"),
        ({"partition": "gpu"}, "add --cluster"),
        ({"cluster": "slurm", "shard": "1/2"}, "Leave out --shard"),
        ({"cluster": "slurm", "time": "2h"}, "HOURS:MINUTES:SECONDS"),
        ({"cluster": "slurm", "gpus": -1}, "gpus = -1"),
        ({"cluster": "slurm", "models": planted.conv()}, "live module"),
    ],
)
def test_wrong_requests_are_refused(arguments, message, blobs, tmp_path):
    with pytest.raises(seealike.SeealikeError, match=message):
        seealike.run(data=blobs, out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_misspelt_cluster_setting_is_named(tmp_path):
    (suite := tmp_path / "suite.toml").write_text("[cluster]\npartiton = 'a'")
    with pytest.raises(seealike.SeealikeError, match="Did you mean 'partition'"):
        load_suite(suite)


def test_a_rerun_elsewhere_keeps_the_device_that_computed(blobs, whole, tmp_path, monkeypatch):
    out = shutil.copytree(whole, tmp_path / "out")
    monkeypatch.setattr("seealike.models.hardware.describe_device", lambda device: "login node")
    run(blobs, out)
    assert all(result.provenance["device"].startswith("CPU") for result in Store(out).results())


@pytest.mark.parametrize(("steps", "demo"), [(2400, False), (2399, True)])
def test_shortened_synthesis_is_a_demonstration_in_any_suite(steps, demo, blobs, tmp_path):
    settings = {"metamers.protocol": "fast", "metamers.steps": steps}
    planted.run(["broken"], settings, suite="standard", data=blobs, out=tmp_path)
    marked = {result.benchmark for result in Store(tmp_path).results() if result.demo}
    assert marked == ({"metamers"} if demo else set())
