"""Pretrained transformers, run on ONNX Runtime without PyTorch. A model is one module here."""
