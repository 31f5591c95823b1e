"""The loop and the attacks, on inputs that are not images."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from seealike import SeealikeError
from seealike.methods.attacks import Ball, ascend, log_odds_of_error, unit
from seealike.methods.training.loop import Trainer
from seealike.methods.training.plan import Plan
from seealike.methods.training.sources import Source, Stored
from seealike.methods.training.team import Team
from seealike.methods.training.variations import Moment, Perturbed, plain
from seealike.models import hardware
from seealike.models.hooks import Site

CPU = Team(torch.device("cpu"))
NORMS = {"l2": 2, "linf": torch.inf}


def fit(network, source, folder, variation=plain, rates=(), **settings):
    plan = Plan(**{"precision": "float32"} | settings)
    Trainer(network, plan, source, CPU, folder / "checkpoint", None, variation, dict(rates)).fit()
    return network


def linear(inputs, outputs=2):
    torch.manual_seed(0)
    return nn.Linear(inputs, outputs)


@given(st.sampled_from([*NORMS]), st.floats(0.01, 2), st.integers(0, 99))
def test_attacks_stay_within_the_ball_and_the_bounds_and_the_control_has_its_exact_size(
    norm, radius, seed
):
    torch.manual_seed(seed)
    clean, weights = (
        2 * torch.rand(4, 50) - 1,
        torch.randn(4, 50) * 10.0 ** torch.arange(-30, 10, 10)[:, None],
    )
    ball = Ball(norm, radius, (-1, 1))
    moved = ascend(
        lambda x: (x * weights).sum(1), clean, ball.start(clean, torch.rand(4, 50)), ball, [0.5] * 6
    )
    assert (moved - clean).norm(NORMS[norm], 1).max() <= radius + 1e-5
    assert moved.abs().max() <= 1
    assert (((moved - clean) * weights).sum(1) > 0).all()
    control = Ball(norm, radius).surface(clean, torch.rand(4, 50)) - clean
    sizes = control.abs() if norm == "linf" else control.norm(dim=1)
    torch.testing.assert_close(sizes, torch.full_like(sizes, radius))


def test_the_attacks_loss_points_as_cross_entropy_does_even_when_that_has_rounded_to_zero():
    logits, targets = (
        torch.tensor([[1.0, 2, -1], [500, 1, 0]], requires_grad=True),
        torch.tensor([0, 0]),
    )
    (ours,) = torch.autograd.grad(log_odds_of_error(logits, targets).sum(), logits)
    (theirs,) = torch.autograd.grad(F.cross_entropy(logits, targets), logits)
    torch.testing.assert_close(unit(ours)[0], unit(theirs)[0])
    assert not theirs[1].any()
    assert ours[1, 0].item() == pytest.approx(-1, abs=1e-4)


def test_an_inner_stage_is_perturbed_by_the_worst_case_and_the_attack_moves_no_statistics():
    network = nn.Sequential(linear(5, 6), nn.Tanh(), linear(6), nn.BatchNorm1d(2))
    inputs, targets, seen = torch.randn(8, 5), torch.zeros(8, dtype=torch.long), []
    network[2].register_forward_hook(lambda module, given, _: seen.append(given[0]))
    attack = Perturbed(Ball("l2", 0.5), steps=3, site=Site("1"), ramp=0.5)
    attack(network, inputs, targets, Moment(0.25, np.random.default_rng(0))).sum().backward()
    worst = 0.25 * F.normalize(network[2].weight[1] - network[2].weight[0], dim=0)
    torch.testing.assert_close(seen[-1], network[:2](inputs) + worst)
    assert network[3].num_batches_tracked == 1
    assert network[0].weight.grad is not None


def test_adversarial_training_raises_robust_accuracy_over_its_random_control(tmp_path):
    """Tsipras et al.'s case: one strong cue that is sometimes wrong, and many faint ones."""
    torch.manual_seed(0)
    targets = torch.arange(512) % 2
    sign = 2.0 * targets[:, None] - 1
    strong = sign * torch.where(torch.rand(512, 1) < 0.9, 1, -1)
    source = Stored(torch.cat([strong, 0.1 * sign + 0.2 * torch.randn(512, 60)], 1), targets)

    def robust_accuracy(steps):
        net = fit(
            linear(61),
            source,
            tmp_path,
            Perturbed(Ball("linf", 0.2), steps),
            epochs=8,
            learning_rate=0.05,
        )
        lead = (net(source.inputs).diff() * sign)[:, 0]
        return (
            (lead > 0.2 * net.weight.diff(dim=0).abs().sum()).float().mean()
        )  # the exact worst case

    assert robust_accuracy(3) > 0.85 > 0.3 > robust_accuracy(0)


@pytest.mark.parametrize("accumulate", [1, 3])
def test_the_loop_equals_a_plain_one_with_torchs_own_schedule(tmp_path, accumulate):
    ours = nn.Sequential(linear(5, 4), nn.Tanh(), linear(4, 3))
    theirs, source = copy.deepcopy(ours), Stored(torch.randn(16, 5), torch.arange(16) % 3)
    groups = [{"params": theirs[0].parameters(), "lr": 0.05}, {"params": theirs[2].parameters()}]
    optimizer = torch.optim.SGD(groups, 0.5, 0.9, weight_decay=0.01, nesterov=True)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 6, 9])
    for _ in range(10):
        optimizer.zero_grad()
        F.cross_entropy(theirs(source.inputs), source.targets).backward()
        optimizer.step()
        schedule.step()
    settings = {
        "learning_rate": 0.5,
        "weight_decay": 0.01,
        "nesterov": True,
        "accumulate": accumulate,
    }
    fit(ours, source, tmp_path, rates={"0.weight": 0.1, "0.bias": 0.1}, **settings)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


class Noisy(Source):
    def __init__(self, stop=None):
        self.seen, self.stop = [], stop

    def __len__(self):
        return 14

    def example(self, index, rng):
        if len(self.seen) == self.stop:
            raise KeyboardInterrupt
        self.seen.append((index, rng.random()))
        return torch.tensor(rng.normal(size=5), dtype=torch.float32), index % 2


@pytest.mark.parametrize(
    ("optimizer", "half"), [("sgd", []), ("adamw", []), ("sgd", [torch.float16])]
)
@pytest.mark.parametrize("stop", [5, 12, 35])
def test_a_training_resumes_exactly_wherever_it_stops(tmp_path, monkeypatch, optimizer, half, stop):
    monkeypatch.setattr(hardware, "half_types", lambda device: half)  # float16 has a loss scale

    def run(source, folder):
        network = nn.Sequential(linear(5, 6), nn.BatchNorm1d(6), nn.Dropout(), linear(6))
        attack = Perturbed(Ball("l2", 0.5), 1, random_start=True)
        settings = {"epochs": 3, "batch": 4, "optimizer": optimizer, "checkpoint_seconds": 0}
        return fit(
            network, source, tmp_path / folder, attack, precision="mixed", **settings
        ).state_dict()

    unbroken, resumed = Noisy(), Noisy()
    expected = run(unbroken, "whole")
    with pytest.raises(KeyboardInterrupt):
        run(Noisy(stop), "broken")
    torch.testing.assert_close(run(resumed, "broken"), expected, rtol=0, atol=0)
    assert resumed.seen == unbroken.seen[stop // 4 * 4 :]
    assert len({index for index, _ in unbroken.seen[:12]}) == 12
    assert len({draw for _, draw in unbroken.seen}) == 36


def test_a_diverged_training_stops_and_a_damaged_checkpoint_is_named(tmp_path, caplog):
    with pytest.raises(SeealikeError, match="diverged"):
        fit(linear(5), Noisy(), tmp_path, learning_rate=1e30, weight_decay=1)
    (tmp_path / "checkpoint").write_bytes(b"half a file")
    fit(linear(5), Noisy(), tmp_path)
    assert "checkpoint is damaged; starting the training again" in caplog.text
