"""The registry's published checkpoints, as files in their layouts on a server of our own."""

import hashlib
import sys
import threading
import types
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from torch import nn

import seealike
from seealike import SeealikeError, load_model
from seealike.models.architectures import ARCHITECTURES
from seealike.models.engine import Engine
from seealike.models.model import probe_images
from seealike.models.registry import registry


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    return tmp_path / "torch" / "hub" / "checkpoints"


@pytest.fixture
def address(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def bagnet_shapes(patch):
    """The published checkpoints' tensors, written down apart from the network's code."""

    def layer(conv, norm, *shape):
        parts = ("weight", "bias", "running_mean", "running_var")
        return {f"{conv}.weight": shape} | {f"{norm}.{part}": shape[:1] for part in parts}

    shapes = {"conv1.weight": (64, 3, 1, 1), "fc.weight": (1000, 2048), "fc.bias": (1000,)}
    shapes |= layer("conv2", "bn1", 64, 64, 3, 3)
    kernels = {9: (3, 3, 1, 1), 17: (3, 3, 3, 1), 33: (3, 3, 3, 3)}[patch]
    stages = zip((3, 4, 6, 3), (64, 128, 256, 512), (64, 256, 512, 1024), kernels, strict=True)
    for stage, (blocks, width, inputs, kernel) in enumerate(stages, 1):
        at = f"layer{stage}.0.downsample"
        shapes |= layer(f"{at}.0", f"{at}.1", 4 * width, inputs, 1, 1)
        for block in range(blocks):
            at, k = f"layer{stage}.{block}", 1 if block else kernel
            shapes |= layer(f"{at}.conv1", f"{at}.bn1", width, 4 * width if block else inputs, 1, 1)
            shapes |= layer(f"{at}.conv2", f"{at}.bn2", width, width, k, k)
            shapes |= layer(f"{at}.conv3", f"{at}.bn3", 4 * width, width, 1, 1)
    return shapes


@pytest.mark.parametrize(("patch", "count"), [(9, 15_688_744), (17, 16_213_032), (33, 18_310_184)])
def test_a_bagnet_has_the_published_tensors(patch, count):
    with torch.device("meta"):
        net = ARCHITECTURES[f"bagnet{patch}"]()
    assert sum(parameter.numel() for parameter in net.parameters()) == count
    shapes = {k: tuple(v.shape) for k, v in net.state_dict().items() if "num_batches" not in k}
    assert shapes == bagnet_shapes(patch)
    assert len(shapes) == 268


def test_a_bagnets_shortcut_loses_its_last_rows_and_its_stem_is_two_convolutions():
    net, inputs = ARCHITECTURES["bagnet33"](width=2).eval(), torch.randn(1, 3, 41, 41)
    block, features = net.layer4[0], torch.randn(1, 32, 5, 5)
    nn.init.zeros_(block.conv3.weight)
    assert torch.equal(block(features), block.downsample(features)[..., :3, :3].relu())
    model = seealike.Model(net, normalization="none")
    torch.testing.assert_close(
        model.cut("stem")(inputs), net.bn1(net.conv2(net.conv1(inputs))).relu()
    )


def put(cache, name, content):
    """Save a file where a failed download says to put it, in the format of old torch."""
    cache.mkdir(parents=True)
    path = cache / Path(registry()[name].url).name.removesuffix("?dl=1")
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


def test_a_bagnet_loads_from_the_cache_or_from_a_named_file(cache):
    state = {key: torch.rand(shape) for key, shape in bagnet_shapes(9).items()}
    path = put(cache, "bagnet9", state)
    assert path.name == "bagnet8-34f4ccd2.pth.tar"
    for name in ("bagnet9", f"bagnet9@{path}"):
        loaded = load_model(name).net.state_dict()
        assert all(torch.equal(loaded[key], state[key]) for key in state)
    with pytest.raises(SeealikeError, match="another shape: layer3.0.conv2.weight"):
        load_model(f"bagnet17@{path}")


def under(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


class Schedule:
    """A trainer's object, as the robustness library pickles them. Loading must not run it."""

    def __reduce__(self):
        return print, ("code ran",)


LAYOUTS = {
    "resnet50_robust_l2_3": lambda state: {
        "model": under("module.model.", state)
        | under("module.attacker.model.", state)
        | {"module.normalizer.new_mean": torch.ones(3, 1, 1)},
        "schedule": [Schedule(), types.SimpleNamespace(epoch=3), Path("logs")],
    },
    "alexnet_sin": lambda state: {
        "state_dict": {k.replace("features.", "features.module."): v for k, v in state.items()}
    },
    "resnet50_simclr": lambda state: {"state_dict": state, "author": "OpenSelfSup"},
    "alexnet_gn_ipcl": lambda state: {
        "state_dict": under("module.", state | {"fc8.0.weight": torch.ones(128, 4096)})
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_publishers_layout_loads_whole(name, cache, capsys):
    state = load_model(name, pretrained=False).net.state_dict()
    state = {key: tensor + 1 for key, tensor in state.items() if "num_batches" not in key}
    put(cache, name, LAYOUTS[name](state))
    model = load_model(name)
    loaded = model.net.state_dict()
    assert all(torch.equal(loaded[key], state[key]) for key in state)
    assert model.weights_source == registry()[name].url
    assert "code ran" not in capsys.readouterr().out


def test_a_download_is_checked_kept_and_never_replaced_by_random_weights(tmp_path, address, cache):
    state = load_model("test_resnet", pretrained=False).net.state_dict()
    torch.save(
        {key: tensor + 1 for key, tensor in state.items()}, file := tmp_path / "a-00000000.pt"
    )
    for url in (f"{address}/absent.pt", f"{address}/{file.name}"):
        with pytest.raises(SeealikeError) as refusal:
            load_model("test_resnet", url=url)
        assert url in str(refusal.value)
        assert f"put it at {cache / Path(url).name}" in str(refusal.value)
    assert not list(cache.iterdir())

    file = file.rename(tmp_path / f"a-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.pt")
    for _ in range(2):
        model = load_model("test_resnet", url=f"{address}/{file.name}")
        assert torch.equal(model.net.fc.bias, state["fc.bias"] + 1)
        file.unlink(missing_ok=True)
    with pytest.raises(SeealikeError, match="without weights"):
        load_model("seealike:bagnet9")


def test_every_entry_has_its_credits_and_all_the_regimes_are_there():
    specs = [spec for spec in seealike.list_models() if spec.modality == "vision"]
    assert all(s.family and s.training_data and s.licence and s.citation for s in specs)
    regimes = {"supervised", "large-data", "self-supervised", "stylized", "adversarial"}
    assert {spec.regime for spec in specs} == regimes
    assert all(spec.headless == (spec.regime == "self-supervised") for spec in specs)


def test_cornet_has_its_published_size_and_runs_fused():
    model = load_model("cornet_s", pretrained=False)
    assert sum(parameter.numel() for parameter in model.parameters()) == 53_416_616
    assert list(model.stages) == ["V1", "V2", "V4", "IT", "final"]
    cut = Engine(model, "cpu").network(model.stages["V2"])
    assert (cut.form != "plain", cut(probe_images(1)).shape) == (True, (1, 128, 28, 28))


def test_a_headless_model_gives_features_and_asks_for_a_read_out():
    model = load_model("dinov2_small")
    assert model(probe_images(1)).shape == (1, 384)
    with pytest.raises(SeealikeError, match="read-out"):
        model.subject  # noqa: B018


def test_zero_shot_class_vectors_equal_those_of_untrimmed_prompts():
    open_clip = pytest.importorskip("open_clip")
    from seealike.models.zero_shot import class_names, class_vectors

    torch.manual_seed(0)
    small = {"layers": 1, "width": 64}
    clip = open_clip.CustomTextCLIP(8, small, small | {"heads": 1}).eval()
    tokenize, forms = open_clip.get_tokenizer("RN50"), open_clip.OPENAI_IMAGENET_TEMPLATES[:5]
    words = class_names(["n01440764", "scarlet_tanager"], open_clip.IMAGENET_CLASSNAMES)
    assert words == ["tench", "scarlet tanager"]
    texts = [[form(word) for form in forms] for word in words]
    means = [clip.encode_text(tokenize(each), normalize=True).mean(0) for each in texts]
    for _ in ("computed", "read back"):
        ours = class_vectors(clip, tokenize, texts)
        torch.testing.assert_close(ours, nn.functional.normalize(torch.stack(means)))


def test_clip_without_its_library_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(SeealikeError, match=r"seealike\[clip\]"):
        load_model("clip_vit_b32")
