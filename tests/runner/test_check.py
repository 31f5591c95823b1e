import pytest
import timm
import torch
from torch import nn

import planted
import seealike
from seealike.core.labels import imagenet

NAME = "resnet18.a1_in1k"


@pytest.fixture(scope="module")
def pretrained():
    return seealike.load_model(NAME).net


def errors(model, **options):
    findings = seealike.check(model, suite="demo", device="cpu", **options)
    return {finding.topic: finding.text for finding in findings if finding.verdict == "error"}


def test_a_sound_model_passes_and_gets_a_time_estimate():
    findings = seealike.check(NAME)
    assert {finding.verdict for finding in findings} == {"ok"}
    assert findings[-1].text.startswith("The standard suite on")


def test_a_sharply_curved_transformer_is_no_false_alarm():
    assert errors("vit_small_patch16_224.augreg_in21k_ft_in1k") == {}


def test_a_wrong_label_order_is_caught_and_named(pretrained):
    names = [entry.names.casefold().replace("-", " ") for entry in imagenet().values()]
    order = sorted(range(1000), key=names.__getitem__)
    net = nn.Sequential(pretrained, planted.Function(lambda logits: logits[:, order]))
    assert "alphabetical order" in errors(net, normalization="imagenet")["labels"]


@pytest.mark.parametrize("wrong", ["none", "half"])
def test_a_wrong_normalisation_is_caught(pretrained, wrong):
    bare = nn.Sequential(pretrained)  # hides what timm knows about it
    assert "'imagenet'" in errors(bare, normalization=wrong)["normalization"]


def test_a_wrong_normalisation_is_caught_without_batch_norm():
    bare = nn.Sequential(seealike.load_model("deit_tiny_patch16_224.fb_in1k").net)
    assert "With 'imagenet'" in errors(bare, normalization="half")["normalization"]


def test_the_right_normalisation_of_an_unknown_module_passes(pretrained):
    assert errors(nn.Sequential(pretrained), normalization="imagenet") == {}


def test_normalising_twice_is_caught(pretrained):
    inner = nn.Sequential(seealike.Model(pretrained))
    assert "'none'" in errors(inner, normalization="imagenet")["normalization"]


def test_a_checkpoint_that_the_users_code_loads_in_part_is_caught(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    del state["layer2.0.conv1.weight"]
    torch.save(state, tmp_path / "w.pt")
    (tmp_path / "mine.py").write_text(
        "import timm, torch\n"
        "def build():\n"
        "    net = timm.create_model('test_resnet')\n"
        f"    net.load_state_dict(torch.load({str(tmp_path / 'w.pt')!r}), strict=False)\n"
        "    return net\n"
    )
    assert errors(f"{tmp_path / 'mine.py'}:build")["weights"].endswith(": layer2.0.conv1.weight.")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dead_late", "Dead (absent, zero or not finite) at depth1, pooled, final."),
        ("noisy_gradients", "Misleading"),
    ],
)
def test_bad_gradients_are_caught(blobs, name, message):
    assert errors(planted.source(name), data=blobs)["gradients"].startswith(message)


def test_probabilities_are_not_logits(blobs):
    model = planted.wrap(nn.Sequential(planted.hue_net(), nn.Softmax(1)))
    assert "probabilities" in errors(model, data=blobs)["outputs"]
