"""shapeguard's cache in front of a real compiler: each trace is handed to TorchScript."""

import torch

import shapeguard as sg


def torchscript(traced, example_inputs):
    print(f"compiling {traced}")
    return torch.jit.script(traced.to_fx())


@sg.compile(backend=torchscript)
def attention(q, k, v):
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    return scores.softmax(-1) @ v


for length in (8, 12, 20, 33):
    q, k, v = torch.randn(3, 2, length, 16)
    torch.testing.assert_close(attention(q, k, v), attention.__wrapped__(q, k, v))

print(attention.explain())
