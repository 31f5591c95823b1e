"""`seealike train`: a recipe in, a model's folder out."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout

from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest_bytes, digest_file
from seealike.core.progress import log
from seealike.core.seals import seal_json
from seealike.core.text import csv_bytes
from seealike.methods.training.loop import tensor_bytes
from seealike.methods.training.team import Team, join
from seealike.models import hardware
from seealike.models.trained import RECORD, WEIGHTS, Record, read_record
from seealike.runner.recipe import Recipe, differences, load_recipe
from seealike.runner.training import Training
from seealike.runner.training_data import TrainingData, training_data
from seealike.store.files import DRAFTS, DiskError, write_atomic

CHECKPOINT, HISTORY = "checkpoint.safetensors", "history.csv"


@dataclass(frozen=True)
class Trained:
    """A finished training. `folder` is the model's name wherever one is asked for."""

    folder: Path
    record: Record = field(repr=False)

    @property
    def history(self) -> pd.DataFrame:
        """Each epoch's loss and accuracy."""
        return pd.DataFrame(self.record.provenance["history"])

    def __str__(self) -> str:
        last = self.record.provenance["history"][-1]
        checked = last.get("validation_accuracy")
        return (
            f"After epoch {last['epoch']}: loss {last['loss']:.3f}, "
            f"training accuracy {last['accuracy']:.1%}"
            + ("" if checked is None else f", validation accuracy {checked:.1%}")
            + f". The model's name is its folder: {self.folder}"
        ) * (os.environ.get("RANK", "0") == "0")


def train(
    recipe: str | Path,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Trained:
    """Train a recipe's model into the folder `out`, or carry on with a training that is there.

    `recipe` is a TOML file or a built-in name, and `settings` replace its own. `out` is by
    default `trained/` and the recipe's name.
    """
    given = {key: value for key, value in {"data": data, "out": out}.items() if value}
    plan = load_recipe(recipe, {**(settings or {}), **given})
    if not plan.data:
        raise SeealikeError(f"The recipe {recipe} names no data. Add --data PATH.")
    folder = Path(plan.out or Path("trained", Path(recipe).stem)).expanduser()
    with torch.inference_mode(False), torch.enable_grad(), join(device) as team:
        try:
            return Trained(folder, train_into(folder, plan, training_data(plan), team))
        except torch.OutOfMemoryError:
            raise SeealikeError(
                "The device is out of memory. Raise `accumulate`, which splits each batch into "
                "parts, or lower `batch`."
            ) from None


def train_into(folder: Path, recipe: Recipe, data: TrainingData, team: Team) -> Record:
    """The work of `train`, on data of any kind."""
    training = Training(recipe, data)
    record = Record(
        recipe=recipe.model_dump(mode="json", exclude={"model", *recipe.unused})
        | {"model": recipe.model.name},
        data=data.about,
        provenance={"start": training.start, "start_key": training.start_key, **training.method()},
        base=training.base,
        changes=training.changes,
        spec=training.spec(),
    )
    with ExitStack() as held:
        team.gather(lambda: held.enter_context(_locked(folder)) if team.leads else None)
        earlier = team.gather(lambda: _earlier(folder, record))[0]
        if earlier and earlier.weights:
            if team.leads:
                log.info("%s is already trained.", folder)
                (folder / CHECKPOINT).unlink(missing_ok=True)
            return earlier
        record = earlier or record.model_copy(update={"data": data.about | data.verify(team)})
        trainer = training.trainer(team, folder / CHECKPOINT)
        record.provenance.setdefault("sessions", []).append(
            {name: version(name) for name in ("seealike", "torch", "timm")}
            | {
                "began": datetime.now(UTC).isoformat("T", "seconds"),
                "device": hardware.describe_device(team.device),
                "processes": team.size,
                "precision": str(trainer.dtype).removeprefix("torch."),
            }
        )
        if team.leads:
            _write(folder, record)
            log.info(
                "Training from %s on %d examples of %d classes: %d steps of %d.",
                *(
                    training.start,
                    len(data.source),
                    len(data.classes),
                    trainer.steps,
                    trainer.batch,
                ),
            )
        record.provenance["history"] = history = trainer.fit()
        weights = tensor_bytes(training.weights(trainer))
        record.weights = digest_bytes(weights)
        if team.leads:
            write_atomic(folder / WEIGHTS, weights)
            write_atomic(folder / HISTORY, csv_bytes(pd.DataFrame(history)))
            _write(folder, record)
            (folder / CHECKPOINT).unlink(missing_ok=True)
        team.gather(int)  # no process returns before the folder is whole
    return record


def _write(folder: Path, record: Record) -> None:
    write_atomic(folder / RECORD, seal_json(record.model_dump_json(), indent=1))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SeealikeError(f"Another training is writing to {folder}.") from None
    except OSError as error:
        raise DiskError(f"Cannot write {folder}: {error.strerror}.") from None
    try:
        for draft in folder.glob(DRAFTS):  # a kill can leave one as large as the checkpoint
            draft.unlink()
        yield
    finally:
        lock.release()


def _earlier(folder: Path, record: Record) -> Record | None:
    """The record of this same training, if the folder has any of its work. No other is replaced."""
    if not (work := [name for name in (WEIGHTS, CHECKPOINT) if (folder / name).exists()]):
        read_record(folder)  # refuses another program's file of that name
        return None
    if not (earlier := read_record(folder)):
        raise SeealikeError(f"{folder} already holds a {work[0]}. Choose another --out.")
    if changed := differences(earlier, record):
        raise SeealikeError(
            f"{folder} holds another training: {some(changed)}. Choose another --out, or delete it."
        )
    if earlier.weights and WEIGHTS in work and digest_file(folder / WEIGHTS) != earlier.weights:
        raise SeealikeError(
            f"{folder / WEIGHTS} is not the file that was trained. Restore it, or delete it to "
            "train again."
        )
    return earlier if WEIGHTS in work else earlier.model_copy(update={"weights": ""})
