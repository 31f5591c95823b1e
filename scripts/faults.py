"""At a random moment, kill a run, a training or a study, fill its disk, or start it again.

    python scripts/faults.py --times 20

Each fault strikes a fresh folder. Nothing that was finished may be lost, nothing partial may be
scored, and repeating the work must give what an unbroken one does. The models are planted, and
the participant is a script. It needs Linux, and the tests' folder.
"""

import argparse
import multiprocessing
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # a pool of threads does not survive a fork
os.environ["TQDM_DISABLE"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import planted
import seealike
import studies
import trainable
from seealike.methods import synthesis
from seealike.methods.training.loop import Trainer
from seealike.store.sessions import StudyFolder

FORK = multiprocessing.get_context("fork")
REFUSED = 2  # the exit status of work that stopped with one of these messages:
REFUSALS = "File too large|Another training|another window|already finished"
DONE = FORK.RawValue("i")  # steps or trials, counted in memory that outlives their process


class Run:
    def __init__(self, root):
        self.data = planted.write_blobs(root / "run-data", 16)
        synthesis.CHECKPOINT_SECONDS = 0.02

    def work(self, out):
        settings = {"metamers.first_step": 2, "metamers.momentum": 0.9, "metamers.steps": 48}
        assert not planted.run(["conv"], settings, data=self.data, out=out).problems

    def outcome(self, out):
        return (out / "scores.csv").read_bytes(), sorted(
            p.name for p in out.glob("stimuli/*/[!.]*")
        )

    def saved(self, out, whole):
        if any(out.glob("manifests/*.json")):
            scored, right = (
                set(r.scores.query("status == 'ok'").iloc[:, :8].fillna(-9).itertuples(False, None))
                for r in map(seealike.load_results, (out, whole))
            )
            assert scored <= right, f"Partial results were scored: {scored - right}"
        return {(path, path.stat().st_mtime_ns) for path in out.glob("work/*/*.parquet")}


class Training:
    def __init__(self, root):
        self.data = planted.write_blobs(root / "training-data", 16)
        learn = Trainer._learn

        def counted(*arguments):
            learn(*arguments)
            DONE.value += 1

        Trainer._learn = counted

    def work(self, out):
        settings = {"method": "adl", "positions": "relu1", "checkpoint_seconds": 0, "workers": 0}
        trainable.train(out, self.data, epochs=6, augmentation="colour", **settings)

    def outcome(self, out):
        return [(out / name).read_bytes() for name in ("model.safetensors", "history.csv")]

    def saved(self, out, whole):
        try:
            seealike.load_model(str(out))
        except seealike.SeealikeError:
            return {"steps"} if (out / "checkpoint.safetensors").exists() else set()
        assert DONE.value <= 6 * 2 + 1, "More than the step under way was done again."
        assert self.outcome(out) == self.outcome(whole), "An unfinished model was loaded."
        return {"steps", (out / "model.safetensors").stat().st_mtime_ns}


class Participant(studies.Scripted):
    def conclude(self, trial, response):
        DONE.value += 1
        time.sleep(0.005)


class Study:
    def __init__(self, root):
        self.plan = studies.plan(root, 36, trials=32, practice=2, screening=2, catch=4)

    def work(self, out):
        if not any(s.outcome() == "included" for s in StudyFolder(out).sessions()):
            studies.sit(out, "scripted", Participant({"": 0.7}), kind="simulated")

    def outcome(self, out):
        (session,) = StudyFolder(out).sessions()
        return session.outcome(), [
            (r["trial"], r["stimulus"], r["response"]) for r in session.rows()
        ]

    def saved(self, out, whole):
        folder = StudyFolder(out)
        rows = [row for session in folder.sessions() for row in session.rows()]
        assert len(rows) >= DONE.value, "An answer was lost."
        if len(rows) < len(self.outcome(whole)[1]):
            assert folder.scored("simulated").empty, "An unfinished session was scored."
        return set(map(str, rows))


def kill(pid, rng, again):
    os.kill(pid, signal.SIGKILL)


def fill(pid, rng, again):
    """The system refuses to write past a size, which cuts files short as a full disk does."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (rng.randrange(1000),) * 2)


def twin(pid, rng, again):
    (second := again()).join()
    assert second.exitcode in (0, REFUSED), "The second process crashed."


def folder_for(subject, parent):
    out = Path(tempfile.mkdtemp(dir=parent), "out")
    DONE.value = 0
    return shutil.copytree(subject.plan, out) if isinstance(subject, Study) else out


def start(subject, out):
    def work():
        try:
            subject.work(out)
        except seealike.SeealikeError as error:
            if re.search(REFUSALS, str(error)):
                os._exit(REFUSED)
            raise
        os._exit(0)

    (process := FORK.Process(target=work)).start()
    return process


def strike(subject, faults, times, root, rng):
    subject.work(whole := folder_for(subject, root))  # this also does the imports, before any fork
    began = time.monotonic()
    start(subject, folder_for(subject, root)).join()
    seconds = time.monotonic() - began
    for fault in faults:
        struck = kept = 0
        while struck < times:
            process = start(subject, out := folder_for(subject, root))
            process.join(rng.uniform(0, seconds))
            if running := process.exitcode is None:
                fault(process.pid, rng, partial(start, subject, out))
            process.join()
            assert process.exitcode in (0, REFUSED, -signal.SIGKILL), f"It crashed in {out}."
            if not running or (process.exitcode == 0 and fault is not twin):  # it came too late
                seconds *= 0.9
                continue
            saved = subject.saved(out, whole)
            subject.work(out)
            assert saved <= subject.saved(out, whole), "Finished work was lost or done again."
            assert subject.outcome(out) == subject.outcome(whole), "The result is another."
            struck, kept = struck + 1, kept + bool(saved)
        print(
            f"{type(subject).__name__}, {fault.__name__}: {struck} of {times} ended as an unbroken "
            f"one does; {kept} had finished work to keep.",
            flush=True,
        )


if __name__ == "__main__":
    subjects = {subject.__name__.lower(): subject for subject in (Run, Training, Study)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=subjects, default=subjects)
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            rng = random.Random(options.seed)
            strike(subjects[name](Path(scratch)), (kill, fill, twin), options.times, scratch, rng)
