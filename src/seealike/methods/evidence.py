"""A BagNet's evidence: the logit that it gives each patch alone (Brendel and Bethge 2019)."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core.errors import SeealikeError, Unsupported
from seealike.core.media import SIZE
from seealike.models import graph
from seealike.models.bagnet import STRIDE, BagNet
from seealike.models.engine import Engine
from seealike.models.hardware import exact
from seealike.models.hooks import Cut, Site
from seealike.models.model import Model

TOP = Site("layer4")
ROWS_AT_ONCE = 112  # of the stride-1 map, whose 2,048 features a pixel take much memory


def without_strides(net: BagNet) -> BagNet:
    """The same network at every pixel: each stride becomes a dilation of the kernels after it."""
    dense, step = copy.deepcopy(net), 1
    for stage in (dense.layer1, dense.layer2, dense.layer3, dense.layer4):
        block: Any = stage[0]
        block.conv2.dilation, step = (step, step), step * block.conv2.stride[0]
        block.conv2.stride = block.downsample[0].stride = (1, 1)
    return dense


class Evidence:
    """One BagNet's heat maps. Each is an array of outputs x rows x columns."""

    def __init__(self, engine: Engine) -> None:
        model = engine.model
        if not isinstance(model.net, BagNet) or not isinstance(model.net.fc, nn.Linear):
            raise Unsupported(f"{model.spec.name} is not a BagNet.")
        if model.preprocess.resize is not None:
            raise Unsupported(f"{model.spec.name} resizes its input, so its patches are not exact.")
        self.engine, self.patch = engine, model.net.patch
        self.preprocess: Any = engine.placed[0]
        self.net: Any = engine.placed[1]

    def _padded(self, pixels: Tensor, before: int, after: int) -> Tensor:
        """With a margin of the colour that the model normalises to 0."""
        mean = self.preprocess.mean
        return F.pad(pixels - mean, (before, after) * 2) + mean

    def _read(self, features: Tensor, outputs: Sequence[int]) -> Tensor:
        weight, bias = self.net.fc.weight[list(outputs)], self.net.fc.bias[list(outputs)]
        return F.linear(features.movedim(1, -1), weight, bias).movedim(-1, 1)

    def coarse(
        self, images: Iterable[np.ndarray], outputs: Sequence[int], centred: bool = False
    ) -> Iterator[np.ndarray]:
        """At stride 8. Cell (i, j) is the patch whose first pixel is (8i, 8j).

        The mean over cells is the image's logit. If `centred`, the cell is instead the patch
        around pixel (8i + 4, 8j + 4), so that the cells tile the whole picture.
        """
        network, before = self.engine.network(TOP), self.patch // 2 - STRIDE // 2

        def work(pixels: Tensor) -> Tensor:
            pixels = self._padded(pixels, before, before + 1) if centred else pixels
            return self._read(network(pixels), outputs)

        for batch in self.engine.map(work, images):
            yield from batch

    @cached_property
    def _dense(self) -> nn.Module:
        dense = without_strides(self.net)
        if not self.engine.tuned:
            return Cut(dense, TOP)
        body = graph.Trace(dense).cut(TOP, open_relu=False)
        graph.fold_batch_norm(body)
        if self.engine.device.type == "cpu" and torch.backends.mkldnn.is_available():
            graph.fuse_for_cpu(body)
        return body

    def fine(self, image: np.ndarray, outputs: Sequence[int]) -> np.ndarray:
        """At stride 1: each pixel has the evidence of the patch around it."""
        margin, body, strips = self.patch // 2, self._dense, []
        with exact(self.engine.device), torch.no_grad():
            inputs = F.pad(self.preprocess(self.engine.tensor([image])), [margin] * 4)
            for top in range(0, len(image), ROWS_AT_ONCE):
                strip = inputs[:, :, top : top + ROWS_AT_ONCE + 2 * margin]
                features = body(strip.contiguous(memory_format=torch.channels_last))
                strips.append(self._read(features, outputs)[0])
        return torch.cat(strips, 1).cpu().numpy()

    def best_patch(self, image: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The pixels behind the highest cell of one `coarse` map."""
        top, left = STRIDE * np.array(np.unravel_index(cells.argmax(), cells.shape))
        return image[top : top + self.patch, left : left + self.patch]


def evidence_maps(
    model: Model,
    image: np.ndarray,
    outputs: Sequence[int],
    stride: int = 1,
    device: str | None = None,
) -> np.ndarray:
    """A BagNet's logits for each patch of a 224 x 224 x 3 picture of 8-bit pixels.

    The result is outputs x rows x columns. `stride` is 1 or 8.
    """
    image, count = np.asarray(image), len(model.classes)
    if image.shape != (SIZE, SIZE, 3) or image.dtype != np.uint8:
        raise SeealikeError(f"The image must be {SIZE} x {SIZE} x 3 pixels of type uint8.")
    if stride not in (1, STRIDE):
        raise SeealikeError(f"The stride is 1 or {STRIDE}, not {stride}.")
    if not len(outputs) or not all(0 <= output < count for output in outputs):
        raise SeealikeError(f"Name one or more outputs, from 0 to {count - 1}.")
    evidence = Evidence(Engine(model, device))
    return evidence.fine(image, outputs) if stride == 1 else next(evidence.coarse([image], outputs))
