"""Small PyTorch models, and inputs for them at any size."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY = 97


def gpt2(layers=2, **options):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_embd": 32, "n_head": 4, "n_positions": 64, "vocab_size": VOCABULARY}
    tokens = {"bos_token_id": 1, "eos_token_id": 2}
    return GPT2LMHeadModel(GPT2Config(n_layer=layers, **sizes | tokens | options)).eval()


def _sizes(layers):
    return {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_attention_heads": 4,
        "num_hidden_layers": layers,
    }


def bert(layers=2, **options):
    from transformers import BertConfig, BertForMaskedLM

    sizes = _sizes(layers) | {"vocab_size": VOCABULARY, "max_position_embeddings": 64}
    return BertForMaskedLM(BertConfig(**sizes | options)).eval()


def llama(layers=2, **options):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = _sizes(layers) | {"vocab_size": VOCABULARY, "num_key_value_heads": 2}
    return LlamaForCausalLM(LlamaConfig(**sizes | options)).eval()


def t5(layers=2, **options):
    from transformers import T5Config, T5ForConditionalGeneration

    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_heads": 4, "vocab_size": VOCABULARY}
    config = T5Config(num_layers=layers, decoder_start_token_id=0, **sizes | options)
    return T5ForConditionalGeneration(config).eval()


def vit(layers=2, **options):
    from transformers import ViTConfig, ViTModel

    sizes = _sizes(layers) | {"image_size": 16, "patch_size": 4}
    return ViTModel(ViTConfig(**sizes | options)).eval()


def tokens(batch, length):
    """Token ids, and a mask that pads the end of the first row."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[:1, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(3, VOCABULARY, (batch, length)), "attention_mask": mask}


def tokens_and_targets(batch, length):
    targets = torch.randint(3, VOCABULARY, (batch, length + 4))
    return tokens(batch, length) | {"decoder_input_ids": targets}


class ResidualBlock(nn.Module):
    def __init__(self, taken, given, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(taken, given, 3, stride, 1, bias=False),
            nn.BatchNorm2d(given),
            nn.ReLU(inplace=True),
            nn.Conv2d(given, given, 3, 1, 1, bias=False),
            nn.BatchNorm2d(given),
        )
        self.shortcut = nn.Conv2d(taken, given, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        out = self.body(x)
        out += self.shortcut(x)
        return F.relu(out, inplace=True)


def resnet():
    return nn.Sequential(
        nn.Conv2d(3, 8, 7, 2, 3, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        ResidualBlock(8, 8, 1),
        ResidualBlock(8, 16, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 10),
    ).eval()


def _two_convolutions(taken, given):
    return nn.Sequential(
        nn.Conv2d(taken, given, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(given, given, 3, padding=1),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """Without `crop`, the height and width must be multiples of `2 ** depth`."""

    def __init__(self, depth=3, crop=False, width=4):
        super().__init__()
        widths = [width << level for level in range(depth + 1)]
        self.crop = crop
        self.down = nn.ModuleList(map(_two_convolutions, [3, *widths[:-1]], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.merge = nn.ModuleList(_two_convolutions(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x, skip = up(x), skips.pop()
            if self.crop:
                skip = skip[:, :, : x.shape[2], : x.shape[3]]
            x = merge(torch.cat([x, skip], 1))
        return self.head(x)


class WindowedAttention(nn.Module):
    """Attention in square windows of a [batch, height, width, channels] input, padded to fit."""

    def __init__(self, channels=16, window=4, heads=2):
        super().__init__()
        self.window, self.heads = window, heads
        self.norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.out = nn.Linear(channels, channels)

    def forward(self, x):
        from einops import rearrange

        _, height, width, _ = x.shape
        side = self.window
        padded = F.pad(self.norm(x), (0, 0, 0, -width % side, 0, -height % side))
        grid = {"h": padded.shape[1] // side, "w": padded.shape[2] // side, "p": side}
        windows = rearrange(padded, "b (h p) (w q) c -> (b h w) (p q) c", p=side, q=side)
        q, k, v = rearrange(self.qkv(windows), "n t (r a d) -> r n a t d", r=3, a=self.heads)
        weights = (q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5).softmax(-1)
        mixed = self.out(rearrange(weights @ v, "n a t d -> n t (a d)"))
        merged = rearrange(mixed, "(b h w) (p q) c -> b (h p) (w q) c", **grid)
        return x + merged[:, :height, :width]


class Rotary(nn.Module):
    def __init__(self, width=8, positions=64):
        super().__init__()
        angles = torch.outer(torch.arange(positions), 1e4 ** -(torch.arange(0, width, 2) / width))
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, x):
        length = x.shape[1]
        torch._check(length <= self.cos.shape[0])
        cos, sin = self.cos[:length, None], self.sin[:length, None]
        even, odd = x[..., 0::2], x[..., 1::2]
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


class MixtureOfExperts(nn.Module):
    """Splits its tokens among experts by their counts, and refines some that `nonzero` picks."""

    def __init__(self, width=8, experts=3):
        super().__init__()
        self.router = nn.Linear(width, experts)
        self.experts = nn.ModuleList(nn.Linear(width, width) for _ in range(experts))
        self.refiner = nn.Linear(width, width)

    def forward(self, x):
        confidence, choice = self.router(x).softmax(-1).max(-1)
        order = choice.argsort(stable=True)
        counts = F.one_hot(choice, len(self.experts)).sum(0)
        groups = x[order].split(counts.tolist())
        done = torch.cat([expert(g) for expert, g in zip(self.experts, groups, strict=True)])
        out = torch.zeros_like(x).index_copy(0, order, done) * confidence[:, None]
        unsure = (confidence < 0.5).nonzero().squeeze(1)
        return out.index_add(0, unsure, self.refiner(x[unsure]))


class Case(NamedTuple):
    """`inputs(batch, size)` gives keyword arguments, whose `axes` vary with those two."""

    build: Callable[[], nn.Module]
    inputs: Callable[[int, int], dict]
    axes: tuple[int, ...]


def _images(name, scale=1):
    return lambda b, n: {name: torch.randn(b, 3, scale * n + 16, scale * n + 24)}


TRANSFORMERS = {
    "gpt2": Case(gpt2, tokens, (0, 1)),
    "bert": Case(bert, tokens, (0, 1)),
    "llama": Case(llama, tokens, (0, 1)),
    "t5": Case(t5, tokens_and_targets, (0, 1)),
    "vit": Case(vit, lambda b, n: {"pixel_values": torch.randn(b, 3, 16, 16)}, (0,)),
}
OTHERS = {
    "resnet": Case(resnet, _images("input", 3), (0, 2, 3)),
    "unet": Case(UNet, _images("x", 8), (0, 2, 3)),
    "cropping_unet": Case(lambda: UNet(crop=True), _images("x"), (0, 2, 3)),
    "windowed_attention": Case(
        WindowedAttention, lambda b, n: {"x": torch.randn(b, n, n + 2, 16)}, (0, 1, 2)
    ),
    "rotary": Case(Rotary, lambda b, n: {"x": torch.randn(b, n, 4, 8)}, (0, 1)),
    "experts": Case(MixtureOfExperts, lambda b, n: {"x": torch.randn(b * n, 8)}, (0,)),
}
