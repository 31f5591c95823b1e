"""The training loop.

Everything that a step draws comes from the seed and the step's number. So a checkpoint needs no
generator's state, and a resumed training ends as an unbroken one does.
"""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core.errors import SeealikeError
from seealike.core.keys import rng_for
from seealike.core.progress import log, progress
from seealike.core.seals import BLANK, seal_tensors, unseal_tensors
from seealike.methods.training.plan import Plan
from seealike.methods.training.sources import Request, Source
from seealike.methods.training.team import Team
from seealike.methods.training.variations import Moment, Variation, plain
from seealike.models import hardware
from seealike.store.files import write_atomic

History = list[dict[str, float]]


def tensor_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """A safetensors file, whatever the tensors' device, layout and sharing."""
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    return safetensors.torch.save(copies, metadata)


def _seed(*identity: object) -> int:
    return int(rng_for(*identity).integers(2**63))


@dataclass
class Trainer:
    """Fits the parameters of `network` that require a gradient, by cross-entropy.

    `rates` multiply the learning rate of the parameters that they name.
    """

    network: nn.Module
    plan: Plan
    source: Source
    team: Team
    checkpoint: Path
    validation: Source | None = None
    variation: Variation = plain
    rates: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        plan, device = self.plan, self.team.device
        self.batch = min(plan.batch, len(self.source))
        if self.batch < 2 * self.team.size * plan.accumulate:
            raise SeealikeError(
                f"A batch of {self.batch} is too small for {self.team.size} processes and "
                f"accumulate = {plan.accumulate}: each part needs two examples."
            )
        self.per_epoch = len(self.source) // self.batch
        self.steps = plan.epochs * self.per_epoch
        self.step = 0
        self.history: History = []
        self.sums = torch.zeros(2, device=device)  # of this epoch's losses and accuracies

        groups: dict[float, list[Tensor]] = {}
        for name, weight in self.network.to(device).named_parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
            if weight.requires_grad:
                groups.setdefault(self.rates.get(name, 1), []).append(weight)
        self.weights = [weight for group in groups.values() for weight in group]
        grouped = [{"params": group, "factor": factor} for factor, group in groups.items()]
        self.optimizer: torch.optim.Optimizer
        if plan.optimizer == "sgd":
            nesterov = plan.nesterov and plan.momentum > 0
            self.optimizer = torch.optim.SGD(
                grouped, momentum=plan.momentum, nesterov=nesterov, weight_decay=plan.weight_decay
            )
        else:
            self.optimizer = torch.optim.AdamW(
                grouped, betas=(plan.momentum, 0.999), weight_decay=plan.weight_decay
            )
        halves = hardware.half_types(device) if plan.precision == "mixed" else []
        self.dtype = torch.bfloat16 if torch.bfloat16 in halves else [*halves, torch.float32][0]
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

    def fit(self) -> History:
        """Train from the checkpoint, if there is one, to the end. Returns a row for each epoch."""
        device = self.team.device
        if len(set(self.team.gather(self._resume))) > 1:
            raise SeealikeError(f"All machines must see the same folder {self.checkpoint.parent}.")
        saved = time.monotonic()
        with (
            hardware.exact(device),
            torch.random.fork_rng([device] * (device.type == "cuda")),
            progress("training", self.steps, self.step, "step") as bar,
        ):
            bar.disable = bar.disable or not self.team.leads
            for inputs, targets in self.source.batches(
                self._requests(self.step), device, self.plan.workers
            ):
                self._learn(inputs, targets)
                self.step += 1
                bar.update()
                if self.step % self.per_epoch == 0 or self.step % 50 == 0:
                    self._require_finite()
                if self.step % self.per_epoch == 0:
                    self._end_epoch()
                    bar.set_description_str(self._status(), refresh=False)
                if self.team.leads and time.monotonic() - saved >= self.plan.checkpoint_seconds:
                    self._save()
                    saved = time.monotonic()
        self.network.eval()
        return self.history

    def _requests(self, first: int) -> Iterator[Request]:
        """Each epoch is a new order, less the few examples that fill no batch."""
        for epoch in range(first // self.per_epoch, self.plan.epochs):
            order = rng_for(self.plan.seed, "order", epoch).permutation(len(self.source))
            seed = _seed(self.plan.seed, "epoch", epoch)
            for place in range(max(0, first - epoch * self.per_epoch), self.per_epoch):
                yield self.team.share(order[place * self.batch :][: self.batch].tolist()), seed

    def _learn(self, inputs: Tensor, targets: Tensor) -> None:
        plan, team = self.plan, self.team
        seed = _seed(plan.seed, "step", self.step, team.rank)
        torch.default_generator.manual_seed(seed)
        if team.device.type != "cpu":
            torch.get_device_module(team.device).manual_seed(seed)
        for group in self.optimizer.param_groups:
            group["lr"] = group["factor"] * plan.rate(self.step, self.steps)
        self.network.train()
        self.optimizer.zero_grad()
        sums, weight = torch.zeros_like(self.sums), team.size / self.batch
        for part, wanted in zip(
            inputs.tensor_split(plan.accumulate), targets.tensor_split(plan.accumulate), strict=True
        ):
            moment = Moment((self.step + 1) / self.steps, rng_for(plan.seed, "moment", self.step))
            # No cache: a weight first cast under no_grad would get no gradient afterwards.
            with torch.autocast(
                team.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False
            ):
                logits = self.variation(self.network, part, wanted, moment)
            loss = weight * F.cross_entropy(logits.float(), wanted, reduction="sum")
            self.scaler.scale(loss).backward()
            sums += torch.stack([loss.detach(), weight * (logits.argmax(1) == wanted).sum()])
        if team.size > 1:
            for each in self.weights:
                each.grad = torch.zeros_like(each) if each.grad is None else each.grad
            statistics = [b for name, b in self.network.named_buffers() if "running_" in name]
            team.average([sums, *statistics, *(w.grad for w in self.weights if w.grad is not None)])
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.sums += sums

    def _is_finite(self) -> bool:
        return bool(torch.stack([t.isfinite().all() for t in (self.sums, *self.weights)]).all())

    def _require_finite(self) -> None:
        if not self._is_finite():
            raise SeealikeError(
                f"The training diverged by step {self.step}. Lower `learning_rate`, or add a "
                "`warmup`."
            )

    def _end_epoch(self) -> None:
        loss, accuracy = (self.sums / self.per_epoch).tolist()
        row = {"epoch": self.step // self.per_epoch, "loss": loss, "accuracy": accuracy}
        if self.validation is not None:
            self.network.eval()
            right = torch.zeros(1, device=self.team.device)
            size = self.batch // (self.team.size * self.plan.accumulate)
            with torch.no_grad():
                for inputs, targets in self.validation.in_order(self.team, size, self.plan.workers):
                    right += (self.network(inputs).argmax(1) == targets).sum()
            self.team.average([right])
            row["validation_accuracy"] = round(right.item() * self.team.size) / len(self.validation)
        self.history.append(row)
        self.sums.zero_()

    def _status(self) -> str:
        row = self.history[-1]
        checked = f", validation {row['validation_accuracy']:.1%}" if self.validation else ""
        return f"epoch {row['epoch']} of {self.plan.epochs}: loss {row['loss']:.3f}{checked}"

    def _save(self) -> None:
        if not self._is_finite():
            return
        tensors = {f"network/{name}": t for name, t in self.network.state_dict().items()}
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": t for name, t in state.items()}
        notes = {"step": self.step, "history": self.history, "scaler": self.scaler.state_dict()}
        data = tensor_bytes(tensors | {"sums": self.sums}, {"notes": json.dumps(notes)} | BLANK)
        write_atomic(self.checkpoint, seal_tensors(data))

    def _resume(self) -> int:
        if not self.checkpoint.exists():
            return 0
        try:
            notes = json.loads(unseal_tensors(data := self.checkpoint.read_bytes())["notes"])
        except ValueError:
            log.warning("%s is damaged; starting the training again.", self.checkpoint)
            return 0
        tensors = safetensors.torch.load(data)
        try:
            self.sums.copy_(tensors.pop("sums"))
            own = {name: tensors.pop(f"network/{name}") for name in self.network.state_dict()}
            self.network.load_state_dict(own)
        except (KeyError, RuntimeError):
            raise SeealikeError(
                f"{self.checkpoint} is of another network. Delete it to start again."
            ) from None
        state: dict[int, dict[str, Any]] = {}
        for key, tensor in tensors.items():
            _, index, name = key.split("/")
            weight = self.weights[int(index)]
            if tensor.ndim == 4:  # in the weight's layout, which decides how sums round
                tensor = torch.empty_like(weight).copy_(tensor)
            state.setdefault(int(index), {})[name] = tensor.clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        self.step, self.history = notes["step"], notes["history"]
        if self.team.leads:
            log.info("Resuming after step %d of %d.", self.step, self.steps)
        return self.step
