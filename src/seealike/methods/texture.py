"""The texture statistics of Gatys et al. (2015), as a model whose metamers are textures."""

import torch
from torch import Tensor, nn

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest
from seealike.models.model import Model
from seealike.models.spec import ModelSpec

POOLS = 4


class Grams(nn.Module):
    """The Gram matrix after each part, as its direction and the logarithm of its length.

    Near a target T, the distance between two such codes is |G - T| / |T|. So the layers weigh
    alike, without the rescaled weights that the paper needs.
    """

    def __init__(self, parts: list[nn.Sequential]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Tensor:
        codes = []
        for part in self.parts:
            x = part(x)
            features = x.permute(0, 2, 3, 1).flatten(1, 2)
            features = features * features.shape[1] ** -0.5  # first, or half precision overflows
            gram = (features.transpose(1, 2) @ features).flatten(1).float()
            length = torch.linalg.vector_norm(gram, dim=1, keepdim=True) + 1e-12
            codes += [gram / length, length.log()]
        return torch.cat(codes, 1)


def texture_model(vgg: Model) -> Model:
    """A VGG with average pooling, read after its first ReLU and after each of four pools."""
    parts: list[list[nn.Module]] = [[]]
    for layer in getattr(vgg.net, "features", vgg.net).children():
        if len(parts) > 1 + POOLS or not isinstance(layer, nn.Conv2d | nn.ReLU | nn.MaxPool2d):
            break
        pools = isinstance(layer, nn.MaxPool2d)
        parts[-1].append(nn.AvgPool2d(2) if pools else layer)
        if pools or (len(parts) == 1 and isinstance(layer, nn.ReLU)):
            parts.append([])
    if len(parts) <= 1 + POOLS:
        raise SeealikeError(
            f"{vgg.spec.name} cannot make textures. That takes a VGG without batch norm, such as "
            "vgg16.tv_in1k or vgg19.tv_in1k."
        )
    net = Grams([nn.Sequential(*layers) for layers in parts[:-1]])
    spec = ModelSpec(name=vgg.spec.name, **vgg.preprocess.recipe)
    model = Model.adopt(net, spec, vgg.weights_source, architecture="")
    model.subject = vgg.subject.model_copy(update={"key": digest(vgg.subject.key, "grams")})
    return model
