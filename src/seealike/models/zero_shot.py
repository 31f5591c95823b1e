"""CLIP as a classifier: its image encoder, and a vector from its text encoder for each class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core import labels
from seealike.core.errors import SeealikeError, describe, suggest
from seealike.core.keys import digest
from seealike.core.progress import progress
from seealike.models import identity
from seealike.models.model import read_classes
from seealike.models.spec import ModelSpec


class UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1)


class ZeroShot(nn.Module):
    def __init__(self, visual: nn.Module, vectors: Tensor) -> None:
        super().__init__()
        self.visual, self.embedding = visual, UnitLength()
        self.fc = nn.Linear(vectors.shape[1], len(vectors), bias=False)
        self.fc.weight.data.copy_(vectors)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.fc(self.embedding(self.visual(inputs)))


def class_names(classes: Sequence[str], imagenet_names: Sequence[str]) -> list[str]:
    """The words for the prompts. A wnid takes the name that CLIP's authors chose for it."""
    by_wnid = dict(zip(labels.imagenet(), imagenet_names, strict=True))
    return [by_wnid.get(label, label.replace("_", " ")) for label in classes or by_wnid]


@torch.no_grad()
def class_vectors(clip: Any, tokenize: Any, prompts: Sequence[Sequence[str]]) -> Tensor:
    """Each class's mean unit-length prompt embedding, at unit length. Kept on disk once made."""
    key = digest(identity.tensor_keys(clip.text), prompts)
    path = Path(torch.hub.get_dir(), "seealike", f"zero-shot-{key}.safetensors")
    if path.is_file():
        return safetensors.torch.load_file(path)["vectors"]
    # Causal attention read at the end mark never sees the padding, which is most of the work.
    trim = getattr(clip.text, "pool_type", "") == "argmax" and clip.text.attn_mask is not None
    vectors = []
    with progress("zero-shot classes, made once", len(prompts), 0, "class") as bar:
        for texts in prompts:
            tokens = tokenize(texts)
            tokens = tokens[:, : tokens.argmax(1).max() + 1] if trim else tokens
            vectors.append(clip.encode_text(tokens, normalize=True).mean(0))
            bar.update()
    result = F.normalize(torch.stack(vectors))
    path.parent.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file({"vectors": result}, part := path.with_suffix(f".{uuid4().hex}"))
    part.replace(path)  # whole or absent, also for another process
    return result


def from_open_clip(spec: ModelSpec, download: bool) -> tuple[nn.Module, str]:
    """`open_clip:ARCHITECTURE.TAG`. A checkpoint holds both encoders, in open_clip's layout."""
    try:
        import open_clip  # type: ignore
    except ImportError:
        raise SeealikeError(f"{spec.name} needs open_clip: pip install 'seealike[clip]'") from None

    name, _, tag = spec.origin.removeprefix("open_clip:").partition(".")
    if name not in (names := open_clip.list_models()):
        raise SeealikeError(f"open_clip has no model '{name}'.{suggest(name, names)}")
    if (tag or download) and tag not in (tags := open_clip.list_pretrained_tags_by_model(name)):
        raise SeealikeError(f"Write open_clip:{name}.TAG, with one of: {', '.join(tags)}.")
    published = open_clip.get_pretrained_cfg(name, tag)
    repository = published.get("hf_hub", "").rstrip("/")
    file = spec.checkpoint and spec.checkpoint.expanduser()
    if file and not file.is_file():
        raise SeealikeError(f"There is no checkpoint file {file}.")
    weights = str(file) if file else tag if download else None
    try:
        clip = open_clip.create_model(
            name,
            weights,
            force_custom_text=True,
            force_quick_gelu=published.get("quick_gelu", False),
            require_pretrained=bool(weights),
        ).eval()
    except Exception as error:
        address = f"https://huggingface.co/{repository}" if repository else published.get("url")
        advice = "" if file else f" If you have them as a file, write {spec.name}@FILE."
        raise SeealikeError(
            f"Cannot get the weights of {spec.name} from {file or address}.{advice} "
            f"({describe(error).splitlines()[0]})"
        ) from None

    words = class_names(read_classes(spec), open_clip.IMAGENET_CLASSNAMES)
    if weights:
        prompts = [[form(word) for form in open_clip.OPENAI_IMAGENET_TEMPLATES] for word in words]
        vectors = class_vectors(clip, open_clip.get_tokenizer(name), prompts)
    else:
        vectors = F.normalize(
            torch.randn(len(words), open_clip.get_model_config(name)["embed_dim"])
        )
    net: Any = ZeroShot(clip.visual, clip.logit_scale.exp() * vectors)
    recipe = open_clip.get_model_preprocess_cfg(clip) | published
    size = recipe["size"] if isinstance(recipe["size"], Sequence) else [recipe["size"]]
    net.pretrained_cfg = {"mean": recipe["mean"], "std": recipe["std"], "input_size": size}
    return net, file.name if file else f"open_clip {name}.{tag}" if download else "untrained"
