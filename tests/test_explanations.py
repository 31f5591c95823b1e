import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import planted
import seealike
from seealike.cli import main
from seealike.core.errors import SeealikeError, Unsupported
from seealike.models.engine import Engine
from seealike.models.split import Split


def explain(model, mixtures, out, labels=("ruby", "Navy"), **options):
    return seealike.explain(model, labels, data=mixtures, out=out, **{"concepts": 4} | options)


@pytest.mark.parametrize("reducer", ["nmf", "semi_nmf", "pca", "kmeans"])
def test_a_linear_head_has_the_closed_form_and_the_parts_add_up(mixtures, tmp_path, reducer):
    made, net = (
        explain(planted.concepts(), mixtures, tmp_path, reducer=reducer),
        planted.concept_net(),
    )
    saved, head = load_file(made.explainer), net[5].weight.detach().numpy()[[0, 2]]
    weights = made.weights.pivot(index="concept", columns="class", values="weight")
    np.testing.assert_allclose(weights[["ruby", "navy"]], saved["vectors"] @ head.T, atol=1e-3)

    items = {item.name: item for item in seealike.load_images(mixtures).items}
    for (image, label), rows in made.contributions.groupby(["image", "class"]):
        pixels = torch.tensor(items[image].pixels()).permute(2, 0, 1)[None] / 255
        logit = net(pixels)[0, planted.CLASSES.index(label)].item()
        assert rows["contribution"].sum() == pytest.approx(logit, abs=1e-4)
        if reducer in ("nmf", "pca"):  # four concepts are all there is, so only the offset remains
            offset = 0.25 + saved["mean"] @ head[int(label == "navy")]
            assert rows["contribution"].iloc[-1] == pytest.approx(offset, abs=0.01)


def test_the_planted_concepts_are_found_and_highlighted(mixtures, tmp_path):
    made = explain(planted.concepts(), mixtures, tmp_path, "jade")
    saved, top = load_file(made.explainer), made.weights["concept"].iloc[0] - 1
    vectors, true = (
        nn.functional.normalize(torch.as_tensor(v)) for v in (saved["vectors"], planted.CONCEPTS)
    )
    assert (vectors @ true.T).max(0).values.min() > 0.999
    # An outline is smooth, so it can cut the corner of a neighbouring square, but not its centre.
    centres = saved["prototypes"][top][:, 16::32, 16::32]
    shown = {name: (centres == colour).all(-1).mean() for name, colour in planted.COLOURS.items()}
    assert shown.pop("jade") > 0.1
    assert not any(shown.values())
    assert made.fidelity.loc[0, "logit_error"] < 1e-3


def test_a_saved_explainer_needs_no_data_and_refuses_other_weights(mixtures, tmp_path):
    image = mixtures / "gold" / "3.png"
    first = explain(planted.signed_concepts(), mixtures, tmp_path / "a", images=image)
    again = seealike.explain(
        planted.signed_concepts(), explainer=first.explainer, images=image, out=tmp_path / "b"
    )
    pd.testing.assert_frame_equal(first.contributions, again.contributions, atol=1e-4)
    assert "semi-NMF" in again.page.read_text()
    with pytest.raises(SeealikeError, match="weights or preprocessing are not this model's"):
        seealike.explain(planted.concepts(), explainer=first.explainer, out=tmp_path / "c")
    first.explainer.write_bytes(first.explainer.read_bytes()[:500])
    with pytest.raises(SeealikeError, match="damaged"):
        seealike.explain(planted.signed_concepts(), explainer=first.explainer, out=tmp_path / "c")


def test_the_page_works_offline_and_names_stay_text(mixtures, tmp_path, open_page):
    image = tmp_path / "<i>&.png"
    image.write_bytes((mixtures / "ruby" / "0.png").read_bytes())
    page = open_page(explain(planted.concepts(), mixtures, tmp_path, (), images=image).page)
    assert page.locator("h2").all_text_contents() == [
        "What makes it “ruby”?",
        "Single images",
        "Class maps",
    ]
    assert "<i>&.png as “ruby”" in page.inner_text("summary")
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--class rubi", "Did you mean 'ruby'"),
        ("--class ruby --concepts 17", "Ask for 16 or fewer"),
        ("--class ruby --reducer nmf", "Use semi_nmf"),
        ("--class ruby --stage final", "no spatial map"),
        ("--class ruby --method gradcam", "no method 'gradcam'"),
        ("--image nothing.png", "cannot be read"),
    ],
)
def test_bad_requests_are_named_and_write_nothing(mixtures, tmp_path, capsys, flags, message):
    model, out = planted.source("signed_concepts"), tmp_path / "out"
    assert (
        main(["explain", "-m", model, "--data", str(mixtures), "--out", str(out), *flags.split()])
        == 2
    )
    assert message in capsys.readouterr().err
    assert not out.exists()


def test_a_transformer_is_cut_before_its_last_block_and_weights_are_slopes():
    engine = Engine(
        seealike.load_model("vit_tiny_patch16_224", pretrained=False), "cpu", tuned=False
    )
    split = Split.at(engine)
    features = split.features([seealike.load_images().items[0].pixels()])
    assert (split.name, features.map.shape) == ("blocks.11:input", (1, 14, 14, 192))
    np.testing.assert_allclose(split.logits(features), engine.logits(features.images), atol=1e-5)

    slope = split.slopes(features, [7])[0]
    step = 0.01 * slope / slope.norm()
    up, down = (split.logits(features, features.map + d)[0, 7] for d in (step, -step))
    assert float(up - down) / 2 == pytest.approx(float(slope @ step), rel=0.01)
    last = Split.at(engine, "blocks.11")
    with pytest.raises(Unsupported, match="before the last block"):
        last.slopes(last.features(features.images), [7])


def test_a_stage_inside_a_residual_block_keeps_its_shortcut():
    engine = Engine(seealike.load_model("resnet18.a1_in1k"), "cpu", tuned=False)
    split, items = Split.at(engine, "layer4.1.act1"), seealike.load_images().items[:2]
    features = split.features(item.pixels() for item in items)
    np.testing.assert_allclose(split.logits(features), engine.logits(features.images), atol=1e-4)
