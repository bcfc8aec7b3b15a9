"""Shape rules that NumPy and PyTorch share, over plain and symbolic sizes.

A rule records what its operation needs with `need`. Where that fails it raises `ShapeMismatch`,
which a front end turns into the error that its library raises.
"""
