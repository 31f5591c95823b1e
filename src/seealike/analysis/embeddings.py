"""Embedding short texts with a sentence model from the hub, through ONNX and so without torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seealike.core.errors import SeealikeError, describe
from seealike.core.keys import digest_file

FILES = ("tokenizer.json", "onnx/model.onnx")
AT_ONCE = 256


def embed(texts: Sequence[str], model: str) -> tuple[np.ndarray, str]:
    """A unit vector for each text, and the model's key. `model` is a hub id or a folder.

    A text with no known word or part of a word gets NaN.
    """
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    try:
        local = Path(model).expanduser()
        paths = [str(local / f) if local.is_dir() else hf_hub_download(model, f) for f in FILES]
        tokenizer = Tokenizer.from_file(paths[0])
        session = onnxruntime.InferenceSession(paths[1], providers=["CPUExecutionProvider"])
    except Exception as error:
        raise SeealikeError(
            f"The text model {model} could not be loaded from huggingface.co, or as a folder with "
            f"{' and '.join(FILES)}. {describe(error).splitlines()[0]}"
        ) from None
    tokenizer.enable_padding()
    special = list(tokenizer.get_added_tokens_decoder())
    vectors = []
    for start in range(0, len(texts), AT_ONCE):
        batch = tokenizer.encode_batch(list(texts[start : start + AT_ONCE]))
        ids, mask = np.array([e.ids for e in batch]), np.array([e.attention_mask for e in batch])
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        tokens = session.run(None, {i.name: given[i.name] for i in session.get_inputs()})[0]
        pooled = (tokens * mask[..., None]).sum(1)
        pooled[(np.isin(ids, special) | (mask == 0)).all(1)] = np.nan
        vectors.append(pooled / np.linalg.norm(pooled, axis=1, keepdims=True))
    return np.concatenate(vectors), digest_file(Path(paths[1]))
