import argparse

import numpy as np
import pytest
import torch
from scipy.signal import resample

import plain_hearing
import seealike
from seealike.core.errors import SeealikeError
from seealike.models.cochleagram import Cochleagram
from seealike.models.engine import Engine
from seealike.models.hearing import Ear, probe_sounds

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SHAPES = {
    "cochcnn9": (110_221_980, {
        "cochleagram": (1, 211, 390), "relu0": (96, 71, 130), "relu1": (256, 18, 33),
        "relu2": (512, 9, 17), "relu3": (1024, 9, 17), "relu4": (512, 9, 17),
        "avgpool": (512, 5, 9), "relufc": (4096,), "final": (794,),
    }),
    "cochresnet50": (25_128_666, {
        "cochleagram": (1, 211, 390), "conv1_relu1": (64, 106, 195), "layer1": (256, 53, 98),
        "layer2": (512, 27, 49), "layer3": (1024, 14, 25), "layer4": (2048, 7, 13),
        "avgpool": (2048,), "final": (794,),
    }),
}  # fmt: skip


def test_a_1_khz_tone_has_the_published_value():
    tone = 0.1 * 2**0.5 * torch.sin(2 * torch.pi * (torch.arange(40_000) % 20) / 20)
    ((picture,),) = Cochleagram()(tone[None])
    assert picture.shape == (211, 390)
    assert picture.mean(1).argmax() == 87
    assert picture.mean(1).max().item() == pytest.approx(0.36699, abs=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_the_cochleagram_and_its_gradient_are_the_definitions(device):
    faint = 1e-7 * torch.randn(1, 40_000, generator=torch.Generator().manual_seed(0))
    clips, found = torch.cat([probe_sounds(1), faint]).requires_grad_(), []
    for function, where in ((Cochleagram().to(device), device), (plain_hearing.cochleagram, "cpu")):
        values = function(clips.to(where)).cpu()
        found.append((values, *torch.autograd.grad(values.square().sum(), clips)))
    # The faint clip lies about the envelopes' floor, where the gradient switches on and off.
    for ours, plain, limit in zip(*found, (1e-4, torch.tensor([3e-3, 3e-2])), strict=True):
        assert ((ours - plain).flatten(1).norm(dim=1) < limit * plain.flatten(1).norm(dim=1)).all()


@pytest.mark.parametrize("name", SHAPES)
def test_the_networks_have_the_published_sizes(name):
    model, (parameters, shapes) = seealike.load_model(name, pretrained=False), SHAPES[name]
    assert sum(p.numel() for p in model.parameters()) == parameters
    assert {s: model.cut(s)(probe_sounds(1)).shape[1:] for s in model.stages} == shapes
    assert model.classes[:2] == ("(no speech)", "ability")


def test_cochcnn9_pads_as_tensorflow_does():
    from timm.layers import create_conv2d, create_pool2d

    net = seealike.load_model("cochcnn9", pretrained=False, classes=("a", "b")).net
    x = torch.rand(1, 96, 36, 65, generator=torch.Generator().manual_seed(0))
    conv = create_conv2d(96, 256, (4, 8), stride=2, padding="same")
    conv.weight = net.conv1.weight
    torch.testing.assert_close(net.conv1(net.conv1_pad(x)), conv(x))
    for kind, name, (rows, columns) in (("max", "maxpool1", (18, 33)), ("avg", "avgpool", (9, 17))):
        x = x[..., :rows, :columns]
        expected = create_pool2d(kind, (2, 5), (2, 2), padding="same")(x)
        torch.testing.assert_close(getattr(net, name)(getattr(net, f"{name}_pad")(x)), expected)


class Schedule:
    """The authors' files hold their trainer's objects."""


def test_a_checkpoint_in_the_authors_layout_loads(tmp_path, real_data):
    model = seealike.load_model("cochresnet50", pretrained=False)
    model.net.fc.bias[5] = 1e6
    state = {
        f"module.{owner}.1.{name}": tensor
        for owner in ("model", "attacker.model")
        for name, tensor in model.net.state_dict().items()
    }
    state["module.model.0.full_rep.rep.downsampling_op.downsample_filter"] = torch.zeros(1001)
    saved = {"model": state, "schedule": Schedule(), "args": argparse.Namespace(), "epoch": 150}
    torch.save(saved, tmp_path / "word.pt")
    loaded = seealike.load_model(f"cochresnet50@{tmp_path / 'word.pt'}")
    listed = (real_data / "feather2023" / "words_793.csv").read_text().split()[1:]
    assert [f"{n},{word}" for n, word in enumerate(loaded.classes)][1:] == listed
    assert loaded(probe_sounds(1)).argmax() == 5
    with pytest.raises(SeealikeError, match="mcdermottlab.mit.edu.*cochresnet50@FILE"):
        seealike.load_model("cochresnet50")


def test_whispers_input_is_its_own_extractors():
    from transformers import WhisperFeatureExtractor

    clip = probe_sounds(1)
    expected = WhisperFeatureExtractor()(resample(clip[0], 32_000), sampling_rate=16_000)
    np.testing.assert_allclose(Ear("mel80", 16_000)(clip), expected["input_features"], atol=2e-3)


@pytest.fixture(scope="module")
def digits(real_data):
    data = seealike.load_images(real_data / "spoken-digits")
    assert (data.modality, data.space, len(data.vocabulary)) == ("audio", "own", 10)
    return data.items[:5], data.vocabulary


def test_whispers_tree_gives_each_words_own_probability(digits):
    model, clip = (
        seealike.load_model("openai/whisper-tiny"),
        torch.tensor(digits[0][0].load())[None],
    )
    model.listen_for(words := ["seven", "sevenfold", "ice cream"])
    net, expected = model.net, []
    heard = net.model.model.encoder(model.preprocess(clip))
    for forms in (["seven", "Seven", "7"], *([w, w.capitalize()] for w in words[1:])):
        totals = []
        for form in forms:
            tokens = torch.tensor(net.tokenizer.encode(f" {form}")[:-1])
            logs = (
                net.model(encoder_outputs=heard, decoder_input_ids=tokens[None])
                .logits[0]
                .log_softmax(1)
            )
            said = logs[:-1].gather(1, tokens[1:, None])[3:].sum()
            totals.append(said + logs[-1, net.stops].logsumexp(0))
        expected.append(torch.stack(totals).logsumexp(0))
    assert (
        net.tokenizer.decode(tokens[:4])
        == "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
    )
    np.testing.assert_allclose(model(clip)[0], expected, atol=2e-3)


@pytest.mark.parametrize("name", ["facebook/wav2vec2-base-960h", "openai/whisper-tiny"])
def test_a_speech_model_names_digits_and_has_gradients_at_the_start(name, digits):
    (items, vocabulary), model = digits, seealike.load_model(name)
    model.listen_for(vocabulary)
    answers = (
        Engine(model, "cpu", tuned=False, batch=2).logits(item.load() for item in items).argmax(1)
    )
    assert sum(vocabulary[a] == item.label for a, item in zip(answers, items, strict=True)) >= 4
    assert list(model.stages) == ["stem", "depth1", "depth2", "depth3", "depth4", "final"]
    start = (
        1e-7 * torch.randn(1, 40_000, generator=torch.Generator().manual_seed(0))
    ).requires_grad_()
    (gradient,) = torch.autograd.grad(model(start)[0, 0], start)
    assert gradient.isfinite().all() and (gradient != 0).float().mean() > 0.99
