"""Getting tasks through a scheduler's queue, with submitit."""

import getpass
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from seealike.core.errors import SeealikeError
from seealike.core.progress import log, progress
from seealike.runner.order import Order
from seealike.runner.tasks import Task, carry_out
from seealike.store.files import write_atomic

try:
    import submitit
except ImportError:
    raise SeealikeError("--cluster needs submitit: pip install '.[cluster]'") from None

NAME = "seealike"  # of the jobs
ADDRESS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")  # of the cluster
REQUEUES = 20  # times that a task at its time limit goes back into the queue
WARNING_SECONDS = 30  # before the time limit, at which it does
SLOWEST_POLL = 30  # seconds


class _Requeued(submitit.helpers.Checkpointable):
    """Pre-empted or out of time, a task starts again. The results folder holds its progress."""

    def __call__(self, path: str) -> None:
        carry_out(path)


class Queue:
    """A scheduler. Tasks report through their receipts, so nothing that they pickle is read."""

    executor: Any
    at_once: int | None = None  # tasks

    def __init__(self, order: Order) -> None:
        self.cluster, self.logs = order.suite.cluster, (order.out / "work" / "logs").absolute()

    def states(self) -> dict[str, str] | None:
        """The state of each job that is queued or running. None if the scheduler is silent."""
        raise NotImplementedError

    def cancel(self, jobs: Sequence[str]) -> None:
        raise NotImplementedError

    def submit(self, tasks: Sequence[Task]) -> list[Any]:
        for task in tasks:
            task.receipt.unlink(missing_ok=True)
        address = {name: os.environ[name] for name in ADDRESS if name in os.environ}
        try:
            with submitit.helpers.clean_env():  # or a job would pass on its own allocation
                os.environ.update(address)
                jobs = self.executor.map_array(_Requeued(), [str(task.path) for task in tasks])
        except submitit.core.utils.FailedJobError as error:
            self._tidy("?" * 32)  # not yet named after a job
            raise SeealikeError(
                f"Slurm refused the job. {str(error).strip()}\nCheck --partition, --gpus, --time "
                "and the suite's [cluster] table."
            ) from None
        for task, job in zip(tasks, jobs, strict=True):
            write_atomic(task.path.with_suffix(".job"), job.job_id.encode())
        log.info("Submitted %d as job %s.", len(jobs), jobs[0].job_id.partition("_")[0])
        return jobs

    def complete(self, tasks: Sequence[Task], title: str) -> list[str]:
        """Wait for every task's receipt. Returns a problem for each that was lost too often."""
        if (states := self.states()) is None:
            raise SeealikeError("Slurm does not answer. Try `squeue`, then repeat the run.")
        # Tasks that an earlier command left in the queue are waited for, not submitted twice.
        jobs = {task: job for task in tasks if (job := _last_job(task)) in states}
        # Those use up no try, since that command may just have cancelled them.
        todo, tries = [task for task in tasks if task not in jobs], Counter[Task]()
        gone: set[Task] = set()
        problems, began = [], time.monotonic()
        log.info(
            "%s: %d to do, %d already queued. Logs: %s", title, len(tasks), len(jobs), self.logs
        )
        with progress(title, len(tasks), unit="task") as bar:
            bar.delay = 0  # it shows states, which change before anything is done
            try:
                while todo or jobs:
                    room = len(todo) if self.at_once is None else self.at_once - len(jobs)
                    if batch := todo[:room]:
                        jobs |= {
                            t: j.job_id for t, j in zip(batch, self.submit(batch), strict=True)
                        }
                        tries.update(batch)
                        todo = todo[room:]
                    time.sleep(min(0.5 + (time.monotonic() - began) / 30, SLOWEST_POLL))
                    if (states := self.states()) is None:
                        continue
                    os.listdir(tasks[0].path.parent)  # noqa: PTH208  (refreshes an NFS client)
                    for task in [task for task in jobs if jobs[task] not in states]:
                        if task.problems is not None:
                            bar.n += 1
                        elif task not in gone:  # its receipt may be slow to show
                            gone.add(task)
                            continue
                        elif tries[task] <= self.cluster.retries:
                            log.warning("%s (job %s) was lost; once more.", task.title, jobs[task])
                            todo.append(task)
                        else:
                            problems.append(self._lost(task, jobs[task]))
                        gone.discard(task)
                        self._tidy(f"{jobs.pop(task)}_*")
                    counts = Counter(states[job] for job in jobs.values() if job in states)
                    summary = ", ".join(f"{n} {state}" for state, n in sorted(counts.items()))
                    text = f"{title}: {bar.n} of {len(tasks)} done, {summary}".removesuffix(", ")
                    bar.set_description_str(text, refresh=text != bar.desc)
            except KeyboardInterrupt:
                self.cancel([*jobs.values()])
                raise
        return problems

    def _tidy(self, pattern: str) -> None:
        for pickle in self.logs.glob(f"{pattern}.pkl"):
            pickle.unlink(missing_ok=True)

    def _lost(self, task: Task, job: str) -> str:
        path, last = self.logs / f"{job}_0_log.out", ""
        with suppress(OSError, IndexError):
            last = f" Its last words: {path.read_text(errors='replace').strip().splitlines()[-1]}"
        return f"{task.title} did not finish. Repeat the run to resubmit it. Log: {path}.{last}"


def _last_job(task: Task) -> str:
    path = task.path.with_suffix(".job")
    return path.read_text() if path.is_file() else ""


def _ask(*command: str) -> str | None:
    """The output of one of Slurm's commands, or None if it failed."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except subprocess.CalledProcessError as error:
        log.warning("%s", error.stderr.strip())
        return None


class Slurm(Queue):
    def __init__(self, order: Order) -> None:
        super().__init__(order)
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "sinfo", "scancel"))):
            raise SeealikeError("Slurm's commands are not on the PATH. Run this on a login node.")
        cluster, gpus = self.cluster, self.cluster.gpus
        if gpus is None:
            where = [f"--partition={cluster.partition}"] * bool(cluster.partition)
            offered = _ask("sinfo", "--noheader", "--format=%G", *where) or ""
            gpus = int(order.device != "cpu" and "gpu" in offered)
        log.info("Each task asks for %d GPUs and %d minutes.", gpus, cluster.time)
        options = {key.replace("-", "_"): value for key, value in cluster.sbatch.items()}
        self.executor = submitit.SlurmExecutor(self.logs, max_num_timeout=REQUEUES)
        self.executor.update_parameters(
            job_name=NAME,
            partition=cluster.partition or None,
            gres=f"gpu:{gpus}" if gpus else None,
            cpus_per_task=cluster.cpus or 4 * gpus or None,
            mem=cluster.memory or None,
            time=cluster.time,
            signal_delay_s=WARNING_SECONDS,
            setup=list(cluster.setup),
            stderr_to_stdout=True,
            additional_parameters={k: v for k, v in options.items() if v is not False},
        )

    def states(self) -> dict[str, str] | None:
        # Not submitit's states: those come from `sacct`, which lags and may be switched off.
        mine = f"--user={getpass.getuser()}"
        listing = _ask("squeue", "--noheader", "--all", "--array", mine, "--format=%i|%T|%r")
        if listing is None:
            return None
        rows = (line.strip().split("|", 2) for line in listing.splitlines() if "|" in line)
        return {
            job: state.lower() + f" ({reason})" * (state == "PENDING" and reason != "None")
            for job, state, reason in rows
        }

    def cancel(self, jobs: Sequence[str]) -> None:
        if jobs:
            _ask("scancel", *jobs)


class Local(Queue):
    """submitit's stand-in for a cluster: the same tasks, as processes on this machine's CPU."""

    def __init__(self, order: Order) -> None:
        super().__init__(order)
        self.at_once = min(self.cluster.shards, os.cpu_count() or 1)
        self.jobs: dict[str, Any] = {}
        self.executor = submitit.LocalExecutor(self.logs, max_num_timeout=REQUEUES)
        self.executor.update_parameters(
            timeout_min=self.cluster.time, signal_delay_s=WARNING_SECONDS, stderr_to_stdout=True
        )

    def submit(self, tasks: Sequence[Task]) -> list[Any]:
        jobs = super().submit(tasks)
        self.jobs |= {job.job_id: job for job in jobs}
        return jobs

    def states(self) -> dict[str, str]:
        return {name: "running" for name, job in self.jobs.items() if not job.done()}

    def cancel(self, jobs: Sequence[str]) -> None:
        for name in jobs:
            self.jobs[name].cancel()


def open_queue(name: str, order: Order) -> Queue:
    if name.lower() not in (kinds := {"slurm": Slurm, "local": Local}):
        raise SeealikeError(f"There is no cluster '{name}'. Give slurm, or local for a trial.")
    return kinds[name.lower()](order)
