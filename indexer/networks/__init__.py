"""Pretrained networks: `dinov2`, `siglip` and `vgg`. The first two run on ONNX Runtime.

`weights` finds published files, or downloads them from the `hub`. A `network` converts them once,
through `layers` and `encoder`, into a cache (`converted`). `vit` is the shared vision transformer.
"""
