"""A small decoder-only transformer with rotary embeddings, in plain NumPy."""

import numpy as np

import shapeguard as sg

MAX_SEQUENCE = 512


def make_weights(vocabulary=256, width=64, layers=2, seed=0):
    rng = np.random.default_rng(seed)

    def matrix(rows, columns):
        return (rng.standard_normal((rows, columns)) / np.sqrt(rows)).astype(np.float32)

    def block():
        return {
            "qkv": matrix(width, 3 * width),
            "project": matrix(width, width),
            "expand": matrix(width, 4 * width),
            "shrink": matrix(4 * width, width),
        }

    return {"embedding": matrix(vocabulary, width), "blocks": [block() for _ in range(layers)]}


def normalise(x):
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def rotate(x):
    sequence, half = x.shape[-2], x.shape[-1] // 2
    frequencies = 10_000 ** (-np.arange(half, dtype=np.float32) / half)
    angles = np.arange(sequence, dtype=np.float32)[:, None] * frequencies
    cos, sin = np.cos(angles), np.sin(angles)
    first, second = x[..., :half], x[..., half:]
    return np.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


def attend(x, block, heads):
    batch, sequence, width = x.shape
    sg.check(width % (2 * heads) == 0, "each head needs an even width")
    q, k, v = (
        part.reshape(batch, sequence, heads, -1).transpose(0, 2, 1, 3)
        for part in np.split(x @ block["qkv"], 3, axis=-1)
    )
    scores = rotate(q) @ rotate(k).transpose(0, 1, 3, 2) * (width // heads) ** -0.5
    scores = np.where(np.tri(sequence, dtype=bool), scores, -np.inf)
    mixed = (softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(batch, sequence, width)
    return mixed @ block["project"]


def forward(weights, tokens, heads=4):
    """The logits at every position."""
    sg.check(tokens.shape[1] <= MAX_SEQUENCE, "the sequence is longer than the model's context")
    x = weights["embedding"][tokens]
    for block in weights["blocks"]:
        x = x + attend(normalise(x), block, heads)
        x = x + gelu(normalise(x) @ block["expand"]) @ block["shrink"]
    return normalise(x) @ weights["embedding"].T


def loss(logits, tokens, padding=0):
    """The mean loss of predicting each next token that is not padding."""
    targets = tokens[:, 1:]
    counted = targets != padding
    targets, scores = targets[counted], softmax(logits[:, :-1][counted])
    sg.check(len(targets) > 0, "the batch is all padding")
    return -np.log(scores[np.arange(len(targets)), targets]).mean()
