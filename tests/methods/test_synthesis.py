import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional as F

import seealike
from seealike.methods import synthesis
from seealike.methods.protocols import PROTOCOLS, Protocol
from seealike.methods.synthesis import starting_noise, synthesize
from seealike.models.engine import Engine
from seealike.stimuli.folders import load_images
from seealike.store.store import Checkpoint

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture(scope="module")
def net():
    """A bottleneck ResNet, whose blocks call one in-place ReLU module three times."""
    torch.manual_seed(0)
    net = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [2, 2, 1, 1]).eval()
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
            module.bias.data.normal_(0, 0.1)
    return net


def plain_stage(net, pixels, stage, open_relu=True):
    """The stage written out from the paper, with none of the package's code."""

    def relu(u, last):
        return u + (F.relu(u) - u).detach() if last and open_relu else F.relu(u)

    x = relu(net.bn1(net.conv1((pixels - MEAN) / STD)), stage == "conv1_relu1")
    if stage == "conv1_relu1":
        return x
    x = net.maxpool(x)
    for name in ("layer1", "layer2", "layer3", "layer4"):
        for block in (layer := getattr(net, name)):
            y = F.relu(block.bn2(block.conv2(F.relu(block.bn1(block.conv1(x))))))
            y = block.bn3(block.conv3(y)) + (block.downsample(x) if block.downsample else x)
            x = relu(y, stage == name and block is layer[-1])
        if stage == name:
            return x
    return x.mean((2, 3)) if stage == "avgpool" else net.fc(x.mean((2, 3)))


def plain_direction(net, reference, x, stage, **options):
    x = x[None].clone().requires_grad_()
    target = plain_stage(net, reference[None], stage).detach()
    loss = (plain_stage(net, x, stage, **options) - target).norm() / target.norm()
    (gradient,) = torch.autograd.grad(loss, x)
    return gradient[0] / (gradient.norm() + 1e-10)


def prepare(net, stage, count=2, half=False, device="cpu", tuned=True):
    model = seealike.Model(net, normalization="imagenet")
    engine = Engine(model, device, tuned=tuned)
    references = engine.tensor(item.pixels() for item in load_images().items[:count])
    start = torch.from_numpy(starting_noise(np.random.default_rng(0), references.shape))
    return engine.synthesis_network(model.stage(stage)[1], half), references, start


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("stage", ["conv1_relu1", "layer1", "layer2", "layer4", "avgpool", "final"])
def test_one_paper_step_equals_a_plain_implementation(net, stage, tuned, device):
    network, references, start = prepare(net, stage, device=device, tuned=tuned)
    assert (network.form == "plain") != tuned

    stepped, _ = synthesize(network, references, start, Protocol(1, 1, 0))

    for reference, x, ours in zip(references.cpu(), start, stepped, strict=True):
        expected = (x - plain_direction(net, reference, x, stage)).clamp(0, 1)
        # The step has length 1. A rounding error that flips a ReLU moves it a little.
        assert np.linalg.norm(ours - expected.numpy()) < 5e-3


def test_the_comparison_would_notice_an_ordinary_last_relu(net):
    _, (reference,), (x,) = prepare(net, "layer2", count=1)
    opened, closed = (
        plain_direction(net, reference, x, "layer2", open_relu=o) for o in (True, False)
    )
    assert (opened - closed).norm() > 10 * 5e-3


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_whole_schedule_equals_a_plain_loop(net, momentum):
    network, references, start = prepare(net, "conv1_relu1", count=1)
    ours, history = synthesize(network, references, start, Protocol(16, 8, momentum))

    x, velocity = start[0], 0
    for block in range(8):
        for _ in range(2):
            velocity = momentum * velocity + plain_direction(net, references[0], x, "conv1_relu1")
            x = (x - 8 / 2**block * velocity / velocity.norm()).clamp(0, 1)
    assert np.abs(ours[0] - x.numpy()).max() < 1e-4
    assert (np.diff(history[0]) < 0).all()


def test_the_paper_protocol_has_the_published_schedule_and_start():
    paper = PROTOCOLS["paper"]
    lengths = [paper.step_length(step) for step in range(paper.steps)]
    assert lengths == [1 / 2**block for block in range(8) for _ in range(3000)]
    noise = starting_noise(np.random.default_rng(0), (3, 224, 224))
    assert (noise.mean(), noise.std()) == pytest.approx((0.5, 0.05), abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_reaches_the_same_match(net, device):
    errors = []
    for half in (False, True):
        network, references, start = prepare(net, "layer1", 1, half, device)
        errors.append(synthesize(network, references, start, Protocol(32, 8, 0))[1][0, -1])
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


@pytest.mark.parametrize("device", DEVICES)
def test_an_interrupted_synthesis_resumes_to_the_same_bits(net, tmp_path, monkeypatch, device):
    monkeypatch.setattr(synthesis, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(synthesis, "GRAPH_FROM", 1)
    arguments = (*prepare(net, "layer1", half=True, device=device), Protocol(12, 4, 0.9))
    checkpoint, steps = Checkpoint(tmp_path / "state.npz"), []

    def interrupt(count):
        steps.append(count)
        if len(steps) == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        synthesize(*arguments, checkpoint, interrupt)
    resumed = synthesize(*arguments, checkpoint, steps.append)

    assert steps[8:] == [7 * 2, *[2] * 5]  # seven steps of two images were not repeated
    for ours, unbroken in zip(resumed, synthesize(*arguments), strict=True):
        assert np.array_equal(ours, unbroken)


def test_a_failing_compiler_changes_nothing(net, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda *arguments, **options: lambda *_: 1 / 0)
    plain, tried = (synthesis.Descent(*prepare(net, "conv1_relu1"), 0.9) for _ in range(2))
    tried.compile()
    for descent in (plain, tried):
        descent.step_length.fill_(1)
        descent.step()
    assert torch.equal(plain.pixels, tried.pixels)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_graphs_and_compilation_take_the_same_steps(net, monkeypatch):
    arguments = (*prepare(net, "layer1", device="cuda"), Protocol(8, 1, 0.9))
    eager = synthesize(*arguments)[0]
    monkeypatch.setattr(synthesis, "GRAPH_FROM", 1)
    assert np.array_equal(synthesize(*arguments)[0], eager)
    compiled = synthesize(*arguments, workload=10**9)[0]
    assert np.linalg.norm(compiled - eager) < 0.05 * np.linalg.norm(eager - arguments[2].numpy())
