"""These run on a real GPU where there is one. `tests/pytorch/test_torch_cuda.py` runs them on the
stand-in, as does `pytest -p fake_cuda tests/cuda`."""

import pytest

torch = pytest.importorskip("torch")
collect_ignore_glob = [] if torch.cuda.is_available() else ["test_*.py"]
