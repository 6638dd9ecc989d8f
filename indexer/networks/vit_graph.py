"""Assembles DINOv2-small as an 8-bit ONNX graph from its published weights, without PyTorch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from graindex.core.arrays import Floats

_WIDTH, _HEADS = 384, 6
_RUNTIME = "com.microsoft"


class _Linear(NamedTuple):
    """`tokens @ weight + bias`."""

    weight: Floats
    bias: Floats


class _Graph:
    """Collects nodes. An input is the name of an earlier output, or a constant array."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[str]:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        results = [f"node{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def _constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, tokens: str, layer: _Linear) -> str:
        # Without VNNI, x86 sums the products of adjacent inputs in 16 bits. Keeping each such pair
        # of weights within 127 rules out saturation at less cost than giving up a whole bit.
        pairs = layer.weight[0::2] + layer.weight[1::2]
        step = np.abs(np.vstack([layer.weight, pairs])).max(axis=0) / np.float32(127)
        levels = np.rint(layer.weight / step).astype(np.int8)
        inputs = (tokens, levels, step, "", layer.bias)
        return self.add("DynamicQuantizeMatMul", *inputs, domain=_RUNTIME)[0]

    def normalised_linear(self, tokens: str, layer: _Linear) -> str:
        """Splits each channel's importance evenly between activation and weight, so that both
        round well (the idea of SmoothQuant, with no calibration images)."""
        balanced = layer.weight / np.linalg.norm(layer.weight, axis=0)
        importance = np.linalg.norm(balanced, axis=1)
        gain = np.sqrt(np.maximum(importance / np.median(importance), 0.02))
        [normalised] = self.add("LayerNormalization", tokens, gain, epsilon=1e-6)
        return self.linear(normalised, _Linear(layer.weight / gain[:, None], layer.bias))


def build_graph(weights: Mapping[str, Floats], blocks: range) -> ModelProto:
    """Some of the transformer's blocks, from `tokens` to tokens, both (1, count, 384)."""
    graph, tokens = _Graph(), "tokens"
    for depth in blocks:
        prefix = f"encoder.layer.{depth}."
        block = {name.removeprefix(prefix): weights[name] for name in weights if prefix in name}
        [tokens] = graph.add("Add", tokens, _attention(graph, tokens, block))
        [tokens] = graph.add("Add", tokens, _perceptron(graph, tokens, block))
    inputs, outputs = [_declare("tokens")], [_declare(tokens)]
    return helper.make_model(
        helper.make_graph(graph.nodes, "dinov2", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)],
        ir_version=10,
    )


def _declare(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "count", _WIDTH])


def _attention(graph: _Graph, tokens: str, block: Mapping[str, Floats]) -> str:
    names = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    weights, biases = zip(*(_after_norm(block, "norm1", name) for name in names), strict=True)
    joined = graph.normalised_linear(tokens, _Linear(np.hstack(weights), np.hstack(biases)))
    parts = graph.add("Split", joined, outputs=3, axis=2, num_outputs=3)
    [attended] = graph.add("MultiHeadAttention", *parts, num_heads=_HEADS, domain=_RUNTIME)
    return graph.linear(attended, _before_scale(block, "attention.output.dense", "layer_scale1"))


def _perceptron(graph: _Graph, tokens: str, block: Mapping[str, Floats]) -> str:
    widened = graph.normalised_linear(tokens, _after_norm(block, "norm2", "mlp.fc1"))
    [hidden] = graph.add("Gelu", widened)
    return graph.linear(hidden, _before_scale(block, "mlp.fc2", "layer_scale2"))


def _after_norm(block: Mapping[str, Floats], norm: str, linear: str) -> _Linear:
    """A linear layer with the gain and offset of the normalisation before it folded in."""
    weight = block[f"{linear}.weight"].T
    bias = block[f"{linear}.bias"] + block[f"{norm}.bias"] @ weight
    return _Linear(block[f"{norm}.weight"][:, None] * weight, bias)


def _before_scale(block: Mapping[str, Floats], linear: str, scale: str) -> _Linear:
    """A linear layer with the layer scale after it folded in."""
    gain = block[f"{scale}.lambda1"]
    return _Linear(block[f"{linear}.weight"].T * gain, block[f"{linear}.bias"] * gain)
