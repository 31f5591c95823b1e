import numpy as np
import pytest
import torch
from torch import nn

import planted
import seealike
from planted import value
from seealike.core.labels import Readout, imagenet
from seealike.methods.robustness import Attacker
from seealike.models.engine import Engine

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
QUICK = {
    "robustness.steps": 3,
    "robustness.images": 8,
    "robustness.l2": "1,100",
    "robustness.linf": "1/255",
}


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_linear_model_breaks_exactly_where_its_distance_to_the_boundary_says(
    layouts, tmp_path, device
):
    items = seealike.load_images(layouts).items[:8]
    pixels = torch.tensor(np.stack([item.pixels() for item in items])).permute(0, 3, 1, 2) / 255
    own = torch.tensor([planted.CLASSES.index(item.label) for item in items])
    lead = planted.hue(pixels).gather(1, own[:, None]) - planted.hue(pixels)
    slopes = 50 * (planted.HUES[own, None] - planted.HUES)  # for each channel, over all its pixels
    distances = {"l2": 224 * lead / slopes.norm(dim=2), "linf": lead / slopes.norm(1, dim=2)}
    nearest = {norm: found.nan_to_num(torch.inf).amin(1) for norm, found in distances.items()}
    radii = {
        n: [0.98 * d.min().item(), d.mean().item(), 1.02 * d.max().item()]
        for n, d in nearest.items()
    }
    settings = {f"robustness.{key}": v for key, v in (radii | {"steps": 4, "images": 8}).items()}
    results = seealike.run(
        models={"bag": planted.bag()},
        benchmarks="robustness",
        data=layouts,
        settings=settings,
        out=tmp_path,
        device=device,
    )
    expected = [
        (nearest[norm] > radius).float().mean().item() for norm in radii for radius in radii[norm]
    ]
    rows = results.scores.query("metric == 'robust_accuracy'")
    assert expected[::3] == [1, 1] and expected[2::3] == [0, 0] and 0 < expected[1] < 1
    assert list(rows["value"]) == pytest.approx([np.mean(expected), *expected])


def test_neither_bad_gradients_nor_rescaled_logits_pass_for_robustness(blobs, tmp_path):
    def confident():
        return planted.wrap(planted.hue_net(gain=1e6))

    models = {name: planted.source(name) for name in ("conv", "noisy_gradients", "dead_late")}
    results = planted.run(
        models | {"confident": confident()},
        QUICK,
        benchmarks="robustness",
        data=blobs,
        out=tmp_path,
    )
    for name in ("conv", "confident"):
        found = [
            value(results, name, "robust_accuracy", c).value
            for c in ("l2/1", "l2/100", "linf/1/255")
        ]
        assert found == [1, 0, 1]
    for name in ("noisy_gradients", "dead_late"):
        assert value(results, name, "robust_accuracy").status == "unsupported"


def test_the_margin_pools_categories_as_the_answers_do():
    torch.manual_seed(0)
    net = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1000))
    model, readout = (
        seealike.Model(net, normalization="imagenet"),
        Readout([*imagenet()], "categories16"),
    )
    pixels, targets = torch.rand(16, 3, 1, 1).expand(-1, -1, 224, 224), torch.arange(16)
    evidence = readout.evidence(model(pixels).numpy())
    expected = (evidence - np.diag(np.full(16, np.inf))).max(1) - evidence.diagonal()
    found = Attacker(Engine(model, "cpu"), readout, 1, 1).margin(pixels, targets)
    np.testing.assert_allclose(found, expected, atol=1e-4)
