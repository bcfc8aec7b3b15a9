"""Handing a traced graph to PyTorch's own tools: FX, `torch.export`, ONNX and Inductor."""
