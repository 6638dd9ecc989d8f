"""Pretrained vision transformers, run on ONNX Runtime."""
