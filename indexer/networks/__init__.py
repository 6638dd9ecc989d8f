"""Pretrained networks, one module each. The transformers run on ONNX Runtime, without PyTorch."""
