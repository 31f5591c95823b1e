"""Speech recognisers from Hugging Face as word classifiers.

A word's logit is the log probability that the recogniser gives to it as the whole transcript.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core.errors import SeealikeError, Unsupported, describe
from seealike.core.labels import fold
from seealike.models.spec import ModelSpec

NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
).split()
TENS = "thirty forty fifty sixty seventy eighty ninety".split()
NUMERALS = dict(zip(NUMBERS + TENS, map(str, [*range(21), *range(30, 100, 10)]), strict=True))


class Recogniser(nn.Module, ABC):
    def __init__(self, model: Any, tokenizer: Any, layers: str, **front: Any) -> None:
        super().__init__()
        self.model, self.tokenizer = model, tokenizer
        depth = len(model.get_submodule(layers))
        stages = {"stem": f"model.{layers}.0:input"} | {
            f"depth{n}": f"model.{layers}.{-(-n * depth // 4) - 1}" for n in range(1, 5)
        }
        self.pretrained_cfg = front | {"stages": stages}

    def listen_for(self, vocabulary: Sequence[str]) -> None:
        """Make these words the outputs."""
        self.pretrained_cfg["classes"] = tuple(vocabulary)
        for name, values in self._spell([fold(word) for word in vocabulary]).items():
            self.register_buffer(name, values, persistent=False)

    @abstractmethod
    def _spell(self, vocabulary: list[str]) -> dict[str, Tensor]: ...


class Letters(Recogniser):
    """A CTC model such as wav2vec 2.0. Pauses between letters count as blanks."""

    spellings: Tensor

    def _spell(self, vocabulary: list[str]) -> dict[str, Tensor]:
        known, spellings = self.tokenizer.get_vocab(), []
        said = {numeral: name for name, numeral in NUMERALS.items()}
        for word in vocabulary:
            letters = said.get(word, word).replace(" ", "")
            spellings.append([known.get(letter, known.get(letter.upper())) for letter in letters])
            if None in spellings[-1]:
                raise Unsupported(f"The model's alphabet cannot spell the word '{word}'.")
        self.lengths = list(map(len, spellings))
        self.pauses = [self.tokenizer.pad_token_id, self.tokenizer.word_delimiter_token_id]
        return {"spellings": nn.utils.rnn.pad_sequence(list(map(torch.tensor, spellings)), True)}

    def forward(self, clips: Tensor) -> Tensor:
        logits, (blank, pause) = self.model(clips).logits.float().transpose(0, 1), self.pauses
        merged = logits.clone()
        merged[..., blank] = torch.logaddexp(logits[..., blank], logits[..., pause])
        merged[..., pause] = -1e4
        frames, batch, count = len(logits), len(clips), len(self.lengths)
        losses = F.ctc_loss(
            merged.log_softmax(-1).repeat_interleave(count, 1),
            self.spellings.repeat(batch, 1),
            [frames] * (batch * count),  # type: ignore[arg-type]
            self.lengths * batch,  # type: ignore[arg-type]
            blank,
            reduction="none",
        )
        return -losses.view(batch, count)


class Whisper(Recogniser):
    """All spellings of all words form one tree of tokens, which the decoder reads in one pass.

    A word may be in lower case, capitalised or a numeral, and end in a stop or without one.
    """

    tokens: Tensor  # of each node
    parents: Tensor
    sees: Tensor  # nodes x nodes: itself and its ancestors
    paths: Tensor  # spellings x nodes: those whose token is predicted
    ends: Tensor  # each spelling's last node
    spelt: Tensor  # words x spellings
    stops: Tensor

    def _spell(self, vocabulary: list[str]) -> dict[str, Tensor]:
        def encode(text: str) -> list[int]:
            return self.tokenizer.encode(text, add_special_tokens=False)

        prompt = self.tokenizer.prefix_tokens
        spellings = [
            (index, (*prompt, *encode(f" {form}")))
            for index, word in enumerate(vocabulary)
            for form in dict.fromkeys([word, word.capitalize(), NUMERALS.get(word, word)])
        ]
        prefixes = (path[:n] for _, path in spellings for n in range(1, len(path) + 1))
        nodes = {prefix: index for index, prefix in enumerate(dict.fromkeys(prefixes))}
        sees = torch.eye(len(nodes), dtype=torch.bool)
        for prefix, index in list(nodes.items())[1:]:
            sees[index] |= sees[nodes[prefix[:-1]]]
        ends, owners = [nodes[path] for _, path in spellings], [index for index, _ in spellings]
        return {
            "tokens": torch.tensor([prefix[-1] for prefix in nodes]),
            "parents": torch.tensor([nodes.get(prefix[:-1], 0) for prefix in nodes]),
            "sees": sees,
            "paths": sees[ends] & (torch.arange(len(nodes)) >= len(prompt)),
            "ends": torch.tensor(ends),
            "spelt": torch.arange(len(vocabulary))[:, None] == torch.tensor(owners),
            "stops": torch.tensor([self.tokenizer.eos_token_id, *(encode(s)[0] for s in ".!?")]),
        }

    def forward(self, mel: Tensor) -> Tensor:
        heard, size = self.model.model.encoder(mel).last_hidden_state, (len(mel), -1)
        mask = heard.new_zeros(self.sees.shape).masked_fill(
            ~self.sees, torch.finfo(heard.dtype).min
        )
        states = self.model.model.decoder(
            input_ids=self.tokens.expand(size),
            position_ids=(self.sees.sum(1) - 1).expand(size),
            attention_mask=mask.expand(len(mel), 1, -1, -1),
            encoder_hidden_states=heard,
            use_cache=False,
        ).last_hidden_state
        return torch.stack(list(map(self._score, states)))  # one clip's logits can take 400 MB

    def _score(self, states: Tensor) -> Tensor:
        logs = F.linear(states, self.model.proj_out.weight).float().log_softmax(-1)
        spellings = self.paths.float() @ logs[self.parents, self.tokens]
        spellings = spellings + logs[self.ends[:, None], self.stops].logsumexp(1)
        return torch.where(self.spelt, spellings, -torch.inf).logsumexp(1)


def from_hub(spec: ModelSpec, download: bool) -> tuple[nn.Module, str]:
    """Whisper, or a CTC model that takes the waveform, by its hub id or its folder."""
    try:
        import transformers as hf
    except ImportError:
        raise SeealikeError('Speech models need the audio extra: pip install ".[audio]"') from None
    name = spec.origin
    hf.utils.logging.disable_progress_bar()
    try:
        config = hf.AutoConfig.from_pretrained(name)
        is_whisper = config.model_type == "whisper"
        if not is_whisper and not hasattr(config, "conv_stride"):
            raise SeealikeError(f"{name} is neither Whisper nor a model like wav2vec 2.0.")
        config.mask_time_prob = config.mask_feature_prob = 0  # or it adds an untrained tensor
        kind = hf.AutoModelForSpeechSeq2Seq if is_whisper else hf.AutoModelForCTC
        # Plain attention is the faster in half precision, and its gradients repeat exactly.
        options = {"config": config, "attn_implementation": "eager"}
        if download:
            model, report = kind.from_pretrained(name, output_loading_info=True, **options)
            if report["missing_keys"]:
                raise SeealikeError(f"{name} has no trained head that transcribes.")
        else:
            model = kind.from_config(**options)
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        extractor = hf.AutoFeatureExtractor.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SeealikeError(
            f"{name} is no trained model's folder, and no speech model could be had from "
            f"https://huggingface.co/{name}. ({describe(error).splitlines()[0]})"
        ) from None

    net: Recogniser
    if is_whisper:
        if config.vocab_size >= 51_865:  # the multilingual ones must be told
            tokenizer.set_prefix_tokens(language="en", task="transcribe")
        net = Whisper(
            model, tokenizer, "model.encoder.layers", front_end=f"mel{config.num_mel_bins}"
        )
    else:
        front_end = "standardized" if extractor.do_normalize else "waveform"
        net = Letters(
            model, tokenizer, f"{model.base_model_prefix}.encoder.layers", front_end=front_end
        )
    net.pretrained_cfg["sample_rate"] = extractor.sampling_rate
    return net, name if download else "untrained"
