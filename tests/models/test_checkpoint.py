import argparse
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from seealike import SeealikeError, load_model
from seealike.models.model import probe_images


def weights(seed):
    torch.manual_seed(seed)
    return timm.create_model("test_resnet").state_dict()


GOOD, OTHER = weights(1), weights(2)


def load(tmp_path, content, **fields):
    torch.save(content, tmp_path / "saved.pt")
    return load_model("test_resnet", checkpoint=tmp_path / "saved.pt", **fields)


def prefixed(prefix, state=GOOD):
    return {prefix + key: tensor for key, tensor in state.items()}


@pytest.mark.parametrize(
    ("content", "entry"),
    [
        (prefixed("module."), "module"),
        ({"epoch": 3, "args": argparse.Namespace(lr=1), "model": prefixed("_orig_mod.")}, "model"),
        ({"state_dict": OTHER, "state_dict_ema": GOOD}, "state_dict_ema"),
        ({"model": prefixed("attacker.model.") | prefixed("model.")}, "model.attacker.model"),
        (prefixed("module.") | {"n_averaged": torch.tensor(5)}, "module"),
    ],
)
def test_wrapped_checkpoints_give_identical_logits(tmp_path, content, entry):
    model = load(tmp_path, content)
    assert model.weights_source == f"saved.pt, entry '{entry}'"
    assert torch.equal(model(probe_images()), load(tmp_path, GOOD)(probe_images()))


def test_safetensors_load_by_the_short_form(tmp_path):
    safetensors.torch.save_file(GOOD, tmp_path / "a.safetensors")
    model = load_model(f"test_resnet@{tmp_path / 'a.safetensors'}")
    torch.testing.assert_close(model.net.state_dict(), GOOD)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({k: v for k, v in GOOD.items() if k != "bn1.running_var"}, "missing: bn1.running_var"),
        (GOOD | {"layer9.weight": torch.ones(1)}, "not in the model: layer9.weight"),
        (GOOD | {"fc.bias": torch.ones(1)}, r"another shape: fc.bias \(1,\)"),
        ({"student": GOOD, "teacher": OTHER}, "several sets of weights: student, teacher"),
        ({"loss": torch.ones(1)}, "no weights for this model"),
    ],
)
def test_a_partial_or_ambiguous_checkpoint_is_refused(tmp_path, content, message):
    with pytest.raises(SeealikeError, match=message):
        load(tmp_path, content)


def test_an_entry_can_be_chosen(tmp_path):
    model = load(
        tmp_path, {"state_dict": GOOD, "state_dict_ema": OTHER}, checkpoint_entry="state_dict"
    )
    torch.testing.assert_close(model.net.state_dict(), GOOD)


def test_a_trainers_objects_are_passed_over_unbuilt(tmp_path):
    class Maker:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    content = {"model": GOOD, "best": np.float64(0.7), "folder": tmp_path, "hook": Maker()}
    torch.testing.assert_close(load(tmp_path, content).net.state_dict(), GOOD)
    assert not (tmp_path / "ran").exists()


def test_a_pickled_network_is_never_passed_over_for_other_weights(tmp_path):
    with pytest.raises(SeealikeError, match="allow_pickle"):
        load(tmp_path, {"model": OTHER, "ema": timm.create_model("test_resnet")})


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_runs_no_code_unless_allowed(tmp_path):
    content = {"model": GOOD, "extra": Trap(tmp_path / "ran")}
    with pytest.raises(SeealikeError, match="allow_pickle"):
        load(tmp_path, content)
    assert not (tmp_path / "ran").exists()
    load(tmp_path, content, allow_pickle=True)
    assert (tmp_path / "ran").exists()
