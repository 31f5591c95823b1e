"""The word recognisers of Feather et al. (2023). Tensor names are those of their checkpoints."""

import math
from collections import OrderedDict

from torch import nn

from seealike.core.labels import words
from seealike.core.media import RATE

OUTPUTS = 794
ARCHIVE = (
    "https://mcdermottlab.mit.edu/jfeather/model_metamers_assets/"
    "pytorch_metamers_audio_model_checkpoints.tar"
)


def _described(net: nn.Module) -> nn.Module:
    net.pretrained_cfg = {  # type: ignore[assignment]
        "front_end": "cochleagram",
        "sample_rate": RATE,
        "classes": ("(no speech)", *words()),
    }
    return net


def cochcnn9(num_classes: int = OUTPUTS) -> nn.Module:
    """After Kell et al. (2018)."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    shape = [211, 390]

    def padded(name: str, layer: nn.Module, size: tuple[int, int], stride: int) -> None:
        """TensorFlow's "same": the odd cell goes last."""
        pads = [
            max((math.ceil(n / stride) - 1) * stride + k - n, 0)
            for n, k in zip(shape, size, strict=True)
        ]
        shape[:] = [math.ceil(n / stride) for n in shape]
        # Zeros serve a max-pool as minus infinity would, since each one follows a ReLU.
        sides = [side for pad in reversed(pads) for side in (pad // 2, pad - pad // 2)]
        layers[f"{name}_pad"], layers[name] = nn.ZeroPad2d(tuple(sides)), layer  # type: ignore[arg-type]

    widths, pool = (1, 96, 256, 512, 1024, 512), (2, 5)
    for index, (size, stride) in enumerate([((7, 14), 3), ((4, 8), 2), *[((2, 5), 1)] * 3]):
        if index < 3:
            layers[f"batchnorm{index}"] = nn.BatchNorm2d(widths[index])
        conv = nn.Conv2d(widths[index], widths[index + 1], size, stride, bias=False)
        padded(f"conv{index}", conv, size, stride)
        layers[f"relu{index}"] = nn.ReLU()
        if index < 2:
            padded(f"maxpool{index}", nn.MaxPool2d(pool, 2), pool, 2)
    padded("avgpool", nn.AvgPool2d(pool, 2), pool, 2)
    layers.update(
        flatten=nn.Flatten(),
        fullyconnected=nn.Linear(widths[-1] * math.prod(shape), 4096),
        relufc=nn.ReLU(),
        dropout=nn.Dropout(),
        classification=nn.Linear(4096, num_classes),
    )
    return _described(nn.Sequential(layers))


def cochresnet50(num_classes: int = OUTPUTS) -> nn.Module:
    from torchvision.models import resnet50

    net = resnet50(num_classes=num_classes)
    net.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    nn.init.kaiming_normal_(net.conv1.weight, mode="fan_out", nonlinearity="relu")
    return _described(net)
