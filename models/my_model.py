"""Your own model: a function that returns it. Copy this file and replace the network.

seealike check models/my_model.py:build
seealike run -m models/my_model.py:build -m resnet18.a1_in1k
"""

import timm
from torch import Tensor, nn
from torchvision.transforms.functional import gaussian_blur

import seealike


class Blurry(nn.Module):
    """A ResNet-18 with poor eyesight."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)

    def forward(self, images: Tensor) -> Tensor:
        return self.resnet(gaussian_blur(images, [5, 5], [0.7, 0.7]))


def build() -> nn.Module:
    # A bare module works too; then give --normalization. For weights in a file, run
    # my_model.py:build@weights.pt rather than loading them here, and every tensor is checked.
    return seealike.Model(Blurry(), normalization="imagenet")
