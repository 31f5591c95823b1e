import gc

import torch

import planted
from seealike.methods.cam import class_maps
from seealike.models.engine import Engine
from seealike.stimuli.folders import load_images


def test_hooks_and_tensors_do_not_pile_up_over_200_images(blobs):
    model = planted.conv()
    model.net[2].register_forward_hook(lambda *_: None)  # so that stages are read through hooks
    engine, images = Engine(model, "cpu", 4), [item.pixels() for item in load_images(blobs).items]

    def held_after(count):
        for start in range(0, count, 4):
            batch = images[start % 32 :][:4]
            class_maps(engine, batch, lambda index, logits: logits.argmax())
            list(engine.activations(batch, model.stage("stem")[1]))
        gc.collect()
        alive = gc.get_objects()
        modules = [thing for thing in alive if issubclass(type(thing), torch.nn.Module)]
        return (
            sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in modules),
            sum(thing.numel() for thing in alive if type(thing) is torch.Tensor),
        )

    assert held_after(8) == held_after(200)
