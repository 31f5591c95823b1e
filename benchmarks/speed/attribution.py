"""Time occlusion, deletion curves and integrated gradients beside Captum, and Grad-CAM beside
the grad-cam package.

    python benchmarks/speed/attribution.py

All is float32. Each peer gets the model as timm builds it, and is tried at several batch sizes
and in both memory layouts; its best counts. Captum occludes the two middle rows of cells, and
its time is scaled up.
"""

from itertools import product

import numpy as np
import timing
import torch

import seealike
from seealike.benchmarks.masking import Masking
from seealike.methods import attribution
from seealike.methods.cam import class_maps
from seealike.methods.masking import Masker
from seealike.models.engine import Engine
from seealike.models.hardware import exact

parser = timing.parser(
    __doc__, model="resnet50.tv_in1k", device="", cell=8, steps=32, images=16, batches=[1, 4, 16]
)
OUTPUT = 207
LAYOUTS = {"": torch.contiguous_format, ", channels last": torch.channels_last}


class Case:
    """One model and its pictures. A method gives a side's work, which returns its answer."""

    def __init__(self, options):
        self.options, self.model = options, seealike.load_model(options.model)
        self.device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.pictures = [item.pixels() for item in seealike.load_images().items[: options.images]]
        self.masker = Masker(self.pictures[0], options.cell, "patch_mean")
        self.middle = slice(self.masker.side // 2 - 1, self.masker.side // 2 + 1)
        order = np.random.default_rng(0).permutation(self.masker.cells)
        self.deleted = [order[:count] for count in Masking(cell=options.cell).levels]


class Ours(Case):
    def __init__(self, options):
        super().__init__(options)
        self.engine = Engine(self.model, self.device)

    def occlusion(self):
        side = self.masker.side
        return attribution.occlusion(self.engine, self.masker, OUTPUT).reshape(side, side)

    def deletion(self):
        return self.engine.logits(map(self.masker, self.deleted))[:, OUTPUT]

    def integrated_gradients(self):
        steps = self.options.steps
        return attribution.integrated_gradients(self.engine, self.pictures[0], OUTPUT, steps)

    def grad_cam(self):
        return class_maps(self.engine, self.pictures, lambda *_: OUTPUT)[0]


class Theirs(Case):
    batch, layout = 1, torch.contiguous_format

    def inputs(self, pictures):
        pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255
        return self.model.preprocess(pixels).to(self.device, memory_format=self.layout)

    def net(self, inputs):
        return self.model.net(inputs.contiguous(memory_format=self.layout))

    def occlusion(self):
        from captum.attr import Occlusion

        def above_mean(middle):
            inputs = intact.repeat(len(middle), 1, 1, 1)
            inputs[:, :, strip] = middle
            logits = self.net(inputs)
            return logits[:, OUTPUT] - logits.mean(1)

        cell, filled = self.options.cell, self.masker(np.arange(self.masker.cells))
        intact, baseline = self.inputs([self.pictures[0], filled]).split(1)
        strip, window = slice(cell * self.middle.start, cell * self.middle.stop), (3, cell, cell)
        found = Occlusion(above_mean).attribute(
            intact[:, :, strip], window, window, baseline[:, :, strip],
            perturbations_per_eval=self.batch,
        )  # fmt: skip
        return found[0, 0, ::cell, ::cell].cpu().numpy()

    def deletion(self):
        parts = self.inputs([*map(self.masker, self.deleted)]).split(self.batch)
        with torch.no_grad():
            return torch.cat([self.net(part)[:, OUTPUT] for part in parts]).cpu().numpy()

    def integrated_gradients(self):
        from captum.attr import IntegratedGradients

        found = IntegratedGradients(self.net).attribute(
            self.inputs(self.pictures[:1]), target=OUTPUT, n_steps=self.options.steps,
            method="riemann_right", internal_batch_size=self.batch,
        )  # fmt: skip
        return found[0].permute(1, 2, 0).cpu().numpy()

    def grad_cam(self):
        from pytorch_grad_cam import GradCAM
        from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

        net, maps = self.model.net.requires_grad_(), []
        with GradCAM(net, [net.get_submodule(self.layer)]) as cam:
            for part in self.inputs(self.pictures).split(self.batch):
                maps.append(cam(part, [ClassifierOutputTarget(OUTPUT)] * len(part)))
        return np.concatenate(maps)


def by_seealike(options, method):
    case = Ours(options)
    case.engine.logits(case.pictures[:1], near=case.pictures[1])  # builds the network
    return timing.timed(getattr(case, method), rounds=1 if method == "occlusion" else 3)


def by_peer(options, method, name):
    case = Theirs(options)
    case.layer = case.model.cam[0].module

    def attempt(layout, batch):
        case.batch, case.layout = batch, LAYOUTS[layout]
        case.model.net.to(case.device, memory_format=case.layout)
        return timing.timed(getattr(case, method), 1, 1, f"{name}, batch {batch}{layout}")

    with exact(torch.device(case.device)):
        tried = {each: attempt(*each) for each in product(LAYOUTS, options.batches)}
        best = min(tried, key=lambda each: tried[each].seconds)
        return timing.fastest([tried[best], attempt(*best)])


def as_grad_cam_shows(coarse):
    import cv2

    def scaled(values):
        return (values - values.min()) / (1e-7 + np.ptp(values))

    return np.stack([scaled(cv2.resize(scaled(each.clip(0)), (224, 224))) for each in coarse])


def rows(options):
    def both(method, peer):
        return timing.side(by_seealike, options, method), timing.side(
            by_peer, options, method, peer
        )

    def same(ours, theirs, limit=1e-3):
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        assert error < limit, error
        return f"values within {error:.0e}"

    ours, theirs = both("occlusion", "Captum")
    (side, _), found = ours.answer.shape, theirs.answer
    sample = ours.answer[side // 2 - 1 : side // 2 + 1]
    theirs = theirs._replace(seconds=theirs.seconds * (side * side + 1) / (found.size + 1))
    check = same(sample - sample.mean(), found - found.mean())
    yield timing.Row(f"An occlusion map of {ours.answer.size} cells", ours, theirs, 3, check)

    ours, theirs = both("deletion", "PyTorch")
    yield timing.Row("A deletion curve", ours, theirs, 3, same(ours.answer, theirs.answer))

    ours, theirs = both("integrated_gradients", "Captum")
    check = same(ours.answer, theirs.answer, 2e-2)  # rounding flips a few ReLUs
    yield timing.Row(f"Integrated gradients, {options.steps} steps", ours, theirs, 2, check)

    ours, theirs = both("grad_cam", "grad-cam")
    check = same(as_grad_cam_shows(ours.answer), theirs.answer)
    yield timing.Row(f"Grad-CAM of {options.images} images", ours, theirs, 2, check)


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
