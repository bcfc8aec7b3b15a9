"""shapeguard's cache in front of a real compiler: each trace goes to PyTorch's Inductor.

Inductor needs a C++ compiler. `aot_eager` takes the same route without one:

    python examples/compile_backend.py aot_eager
"""

import sys

import torch

import shapeguard as sg


def bias_gelu(x, bias):
    return torch.nn.functional.gelu(x + bias) * x.shape[0] ** -0.5


def main(compiler="inductor"):
    compiled, bias = sg.compile(bias_gelu, backend=compiler), torch.randn(64)
    for rows in (8, 12, 20, 33):
        x = torch.randn(rows, 64)
        torch.testing.assert_close(compiled(x, bias), bias_gelu(x, bias))
    print(compiled.explain())


if __name__ == "__main__":
    main(*sys.argv[1:])
