from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional as F

import seealike
from seealike.core.progress import log
from seealike.methods import descent, synthesis
from seealike.methods.protocols import PROTOCOLS, Protocol
from seealike.methods.synthesis import expected_seconds, starting_noise, synthesize
from seealike.models.engine import Engine, Network
from seealike.stimuli.folders import load_images
from seealike.store.store import Checkpoint

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]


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


def test_the_fast_protocol_equals_a_plain_loop(net):
    network, references, start = prepare(net, "conv1_relu1", count=1)
    ours, _ = synthesize(network, references, start, replace(PROTOCOLS["fast"], steps=8))

    x, velocity = start[0], 0
    for length in (1, 1, 1, 1, 1, 0.75, 0.5, 0.25):
        velocity = velocity / 2 + plain_direction(net, references[0], x, "conv1_relu1")
        x = (x - length * velocity / velocity.norm()).clamp(0, 1)
    assert np.abs(ours[0] - x.numpy()).max() < 1e-5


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


@pytest.mark.parametrize("compiled", [lambda *_: 1 / 0, lambda *_: None])
def test_a_failing_or_wrong_compiler_changes_nothing(net, monkeypatch, compiled):
    monkeypatch.setattr(descent, "_compiled", lambda *_: compiled)
    plain, tried = (descent.Descent(*prepare(net, "conv1_relu1"), 0.9) for _ in range(2))
    tried.compile()
    plain.step(), tried.step()
    assert torch.equal(plain.state.stimuli, tried.state.stimuli)


class Cramped(torch.nn.Module):
    """A network for waveforms. From its call number `after` on, only `room` of them fit."""

    def __init__(self, room=100, after=0):
        super().__init__()
        self.room, self.after, self.batches = room, after, []
        self.filters = torch.randn(4, 1, 9, generator=torch.Generator().manual_seed(0))

    def forward(self, waves):
        self.batches.append(len(waves))
        if len(waves) > self.room and len(self.batches) > self.after:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return F.conv1d(waves[:, None], self.filters).tanh()


def waves(body, *arguments, **options):
    references = torch.randn(7, 50, generator=torch.Generator().manual_seed(1))
    network = Network(torch.nn.Identity(), body, torch.float32, "hooked")
    start, protocol = references.flip(0, 1) / 10, Protocol(40, 1, 0.5)
    return synthesize(network, references, start, protocol, *arguments, bounds=None, **options)


def test_waveforms_are_matched_without_clipping():
    made, history = waves(Cramped())
    assert made.shape == (7, 50) and made.min() < -1 and made.max() > 1
    assert (history[:, -1] < 0.2 * history[:, 0]).all()


@pytest.mark.parametrize("after", [0, 1, 12])
def test_running_out_of_memory_shrinks_the_batch_and_repeats_no_step(after):
    body, steps = Cramped(2, after), []
    for ours, roomy in zip(waves(body, None, steps.append), waves(Cramped()), strict=True):
        np.testing.assert_allclose(ours, roomy, atol=1e-4)
    assert sum(steps) == 7 * 40
    assert [size for size in body.batches[after:] if size > 2] == [7, 4]


def test_a_batch_that_was_split_resumes_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(synthesis, "CHECKPOINT_SECONDS", 0)
    checkpoint, steps = Checkpoint(tmp_path / "state.npz"), []

    def interrupt(count):
        steps.append(count)
        if len(steps) == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        waves(Cramped(2, 12), checkpoint, interrupt)
    before = sum(steps[:-1])
    steps.clear()
    resumed = waves(Cramped(), checkpoint, steps.append)
    assert (steps[0], sum(steps)) == (before, 7 * 40)
    for ours, roomy in zip(resumed, waves(Cramped()), strict=True):
        np.testing.assert_allclose(ours, roomy, atol=1e-4)


def test_a_checkpoint_with_one_step_for_the_whole_batch_resumes(tmp_path):
    checkpoint, steps = Checkpoint(tmp_path / "state.npz"), []
    state = {"pixels": np.ones((7, 50)), "velocity": np.zeros((7, 50)), "history": np.ones((39, 7))}
    checkpoint.save(state | {"step": np.array(39)})
    made, history = waves(Cramped(), checkpoint, steps.append)
    assert steps == [39 * 7, 7] and (history[:, :39] == 1).all()
    assert np.linalg.norm(made - 1, axis=1) == pytest.approx(1 / 128, rel=1e-3)


@pytest.mark.parametrize("batches", [(5, 4), (4, 5)])
def test_batches_are_filled_to_one_size_in_any_order_and_compiled_once(monkeypatch, batches):
    references = torch.randn(5, 50, generator=torch.Generator().manual_seed(1))
    network, compiled = Network(torch.nn.Identity(), body := Cramped(), torch.float32, "folded"), []

    def make(count):
        some = references[:count]
        return synthesize(network, some, some / 2, Protocol(3, 1, 0.5), workload=9)[0]

    expected = make(5)
    monkeypatch.setattr(synthesis, "_compiles", lambda *_: True)
    monkeypatch.setattr(descent.Descent, "compile", lambda self: compiled.append(self))
    for count in batches:
        assert np.array_equal(make(count), expected[:count])
    assert set(body.batches) == {5} and len(compiled) == 1


def test_no_room_for_one_stimulus_is_a_plain_error():
    with pytest.raises(seealike.SeealikeError, match="even one stimulus"):
        waves(Cramped(0))


@GPU
@pytest.mark.parametrize("half", [False, True])
def test_graphs_and_compilation_take_the_same_steps(net, monkeypatch, caplog, half):
    caplog.set_level("DEBUG", log.name)
    network, references, start = prepare(net, "layer1", 5, half, "cuda")
    arguments = (network, references, start, protocol := Protocol(8, 1, 0.9))
    assert protocol.steps < synthesis.GRAPH_FROM
    eager = synthesize(*arguments)[0]
    monkeypatch.setattr(synthesis, "GRAPH_FROM", 1)
    assert np.array_equal(synthesize(*arguments)[0], eager)
    monkeypatch.setattr(synthesis, "COMPILE_FROM", 1)
    compiled = synthesize(*arguments, workload=9)[0]
    assert 0 < np.linalg.norm(compiled - eager) < 0.1 * np.linalg.norm(eager - start.numpy())
    assert not [message for message in caplog.messages if message.startswith("No ")]

    monkeypatch.delattr(descent.Descent, "compile")  # a shorter last batch has no need of it
    last = synthesize(network, references[:4], start[:4], protocol, workload=9)[0]
    assert np.array_equal(last, compiled[:4])


@GPU
def test_cuda_running_out_of_memory_loses_nothing(net, monkeypatch, caplog):
    monkeypatch.setattr(synthesis, "GRAPH_FROM", 1)
    arguments = (*prepare(net, "layer1", 64, device="cuda"), Protocol(4, 1, 0.9))
    roomy = synthesize(*arguments)[0]
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        cramped = synthesize(*arguments)[0]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory with 64 at once" in caplog.text
    assert np.linalg.norm(cramped - roomy) < 0.05 * np.linalg.norm(roomy - arguments[2].numpy())


def test_an_estimate_allows_for_compiling_only_where_it_happens():
    network = Network(torch.nn.Identity(), torch.nn.Identity(), torch.float16, "folded")
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert expected_seconds(network, cpu, 10**7, 1e-4) == pytest.approx(1000)
    assert expected_seconds(network, gpu, 10**5, 1e-4) == pytest.approx(10)
    assert 500 < expected_seconds(network, gpu, 10**7, 1e-4) < 600
