import numpy as np
import pytest
import small_bagnet
import torch
from torch.nn import functional as F

import planted
import seealike
from seealike.methods import attribution
from seealike.methods.evidence import Evidence, evidence_maps
from seealike.methods.masking import Masker, spaced_cells
from seealike.models.engine import Engine

IMAGE = seealike.load_images().items[0].pixels()


@pytest.fixture(scope="module", params=[9, 17, 33])
def evidence(request):
    net = small_bagnet.untrained(request.param)
    model = seealike.Model(net, normalization="imagenet", classes=tuple("abcd"))
    return Evidence(Engine(model, "cpu"))


def alone(evidence, corners, margin=0):
    """The plain network's output on each cut-out patch of the padded, normalised picture."""
    model, q = evidence.engine.model, evidence.patch
    inputs = F.pad(model.preprocess(evidence.engine.tensor([IMAGE])), [margin] * 4)
    return model.net(torch.cat([inputs[..., y : y + q, x : x + q] for y, x in corners])).numpy()


def close(ours, theirs):
    return np.abs(ours - theirs).max() < 1e-4 * np.ptp(theirs)


def test_a_cell_is_the_output_on_its_patch_alone_and_their_mean_is_the_logit(evidence):
    (cells,) = evidence.coarse([IMAGE], range(4))
    side = {9: 27, 17: 26, 33: 24}[evidence.patch]
    assert cells.shape == (4, side, side)
    corners = [(8 * i, 8 * j) for i in range(side) for j in range(side)]
    assert close(cells.reshape(4, -1).T, alone(evidence, corners))
    assert close(cells.mean((1, 2)), evidence.engine.logits([IMAGE])[0])


def test_each_pixel_of_the_fine_map_is_the_output_on_the_patch_around_it(evidence):
    fine = evidence.fine(IMAGE, [3, 1])
    edges = [(0, 0), (223, 223), (0, 223), (111, 5), (112, 5)]
    places = np.vstack([edges, np.random.default_rng(0).integers(224, size=(200, 2))])
    assert fine.shape == (2, 224, 224)
    expected = alone(evidence, places, evidence.patch // 2)[:, [3, 1]]
    assert close(fine[:, *places.T].T, expected)
    (centred,) = evidence.coarse([IMAGE], [3, 1], centred=True)
    assert close(centred, fine[:, 4::8, 4::8])


def test_parts_do_not_interact_once_no_patch_touches_two(evidence):
    def gap(size):
        joint, summed = attribution.interaction(evidence.engine, Masker(IMAGE, size, "black"), 0)
        return abs(joint - summed) / abs(joint)

    wide, narrow = {9: (28, None), 17: (16, None), 33: (32, 16)}[evidence.patch]
    assert gap(wide) < 1e-3
    assert not narrow or gap(narrow) > 1e-2


def test_the_spaced_patches_are_as_many_as_the_method_says():
    assert [len(spaced_cells(224 // size)) for size in (8, 28, 32)] == [196, 16, 16]
    assert spaced_cells(4).tolist() == [0, 2, 8, 10]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (planted.conv, (IMAGE, [0]), "not a BagNet"),
        (small_bagnet.colours, (IMAGE / 255, [0]), "uint8"),
        (small_bagnet.colours, (IMAGE, [4]), "from 0 to 3"),
        (small_bagnet.colours, (IMAGE, [0], 4), "1 or 8"),
    ],
)
def test_wrong_requests_are_refused(model, arguments, message):
    with pytest.raises(seealike.SeealikeError, match=message):
        evidence_maps(model(), *arguments)


def test_the_page_has_heat_maps_and_the_patches_of_the_class(blobs, tmp_path):
    page = seealike.explain(
        small_bagnet.colours(17), "jade", data=blobs, methods="bagnet", out=tmp_path
    )
    maps, patches = page.panels
    source, fine, coarse = (picture.pixels.astype(int) for picture in maps.rows[0])
    square = source[..., 1] > 180
    for heat, overlap in ((fine, 0.9), (coarse, 0.65)):  # a cell is up to 4 pixels off an edge
        red = heat[..., 0] > heat[..., 2] + 40
        assert (red & square).sum() / (red | square).sum() > overlap
    own, others = patches.rows
    assert all(p.ok and p.pixels[59, 59].argmax() == 1 for p in own)
    assert {p.caption.split()[-1] for p in others if not p.ok} == {"gold"}  # the nearest hue
