"""Builds the ONNX graph of a stack of transformer blocks, with 8-bit matrix products."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

from graindex.indexer.networks.converted import Parts
from graindex.indexer.networks.layers import Block, Linear

_RUNTIME_OPERATORS = "com.microsoft"
_ROTATED_TOGETHER = 32
"""The number of adjacent channels that one Hadamard rotation mixes."""


def encoder_graph(name: str, blocks: Iterable[Block], *, epsilon: float, outliers: bool) -> Parts:
    """An ONNX model that applies `blocks` to tokens, (1, count, width), and its weights.

    Args:
        name: by which `Network.run` finds it.
        epsilon: is added to the variance in each layer normalisation.
        outliers: whether to guard the 8-bit products against a few very large activations.
    """
    graph, tokens = (_OutlierGraph if outliers else _Graph)(f"{name}.data", epsilon), "tokens"
    for block in blocks:
        [tokens] = graph.add("Add", tokens, _attention(graph, tokens, block))
        [tokens] = graph.add("Add", tokens, _mlp(graph, tokens, block))
    shape = (1, "count", len(block.attention_norm.gain))
    source, result = (
        helper.make_tensor_value_info(end, TensorProto.FLOAT, shape) for end in ("tokens", tokens)
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", [source], [result], graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME_OPERATORS, 1)],
        ir_version=10,
    )
    return {f"{name}.onnx": model.SerializeToString(), graph.data_file: graph.data}


class _Graph:
    """Collects ONNX nodes. Methods take and give the names of tensors.

    Attributes:
        data: the weight matrices. ONNX Runtime maps them from `data_file`, beside the model.
    """

    def __init__(self, data_file: str, epsilon: float) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.data_file, self.data = data_file, bytearray()
        self._epsilon = epsilon

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[str]:
        """Append a node. An input is the name of an earlier output, or a constant array."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        results = [f"node{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def linear(self, tokens: str, layer: Linear) -> str:
        """A linear layer with int8 weights, scaled per output, and dynamically quantised inputs."""
        # Without VNNI, x86 sums the products of adjacent inputs in 16 bits. Keeping each such pair
        # of weights within 127 rules out saturation at less cost than giving up a whole bit.
        pairs = layer.weight[0::2] + layer.weight[1::2]
        step = np.abs(np.vstack([layer.weight, pairs])).max(axis=0) / np.float32(127)
        levels = np.rint(layer.weight / step).astype(np.int8)
        inputs = (tokens, levels, step, "", layer.bias)
        return self.add("DynamicQuantizeMatMul", *inputs, domain=_RUNTIME_OPERATORS)[0]

    def normalised_linear(self, tokens: str, layer: Linear) -> str:
        """Layer normalisation, then `linear`.

        Each channel is scaled by the root of its importance and its weights by the inverse, so
        that both round well. This is SmoothQuant (Xiao et al., 2023) without calibration data.
        """
        balanced = layer.weight / np.linalg.norm(layer.weight, axis=0)
        importance = np.linalg.norm(balanced, axis=1)
        gain = np.sqrt(np.maximum(importance / np.median(importance), 0.02))
        [normalised] = self.add("LayerNormalization", tokens, gain, epsilon=self._epsilon)
        return self.linear(normalised, layer._replace(weight=layer.weight / gain[:, None]))

    def contraction(self, hidden: str, layer: Linear) -> str:
        """The second layer of an MLP."""
        return self.linear(hidden, layer)

    def _constant(self, array: Any) -> str:
        name = f"constant{len(self.constants)}"
        if array.dtype == np.int8:
            tensor = TensorProto(name=name, dims=array.shape, data_type=TensorProto.INT8)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": self.data_file, "offset": len(self.data), "length": array.size}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self.data += array.tobytes()
        else:
            tensor = numpy_helper.from_array(array, name)
        self.constants.append(tensor)
        return name


class _OutlierGraph(_Graph):
    """A graph whose linear layers stay accurate when some channels or tokens are very large."""

    def linear(self, tokens: str, layer: Linear) -> str:
        """A linear layer that quantises its inputs after `_rotated`."""
        return super().linear(*self._rotated(tokens, layer))

    def contraction(self, hidden: str, layer: Linear) -> str:
        """`linear` with a quantisation step for each token, as a few are far larger than most."""
        hidden, layer = self._rotated(hidden, layer)
        [peaks] = self.add("ReduceMax", *self.add("Abs", hidden), np.array([2], np.int64))
        [peaks] = self.add("Max", peaks, np.array(1e-6, np.float32))
        [levelled] = self.add("Div", hidden, peaks)
        product = super().linear(levelled, layer._replace(bias=np.zeros_like(layer.bias)))
        return self.add("Add", *self.add("Mul", product, peaks), layer.bias)[0]

    def _rotated(self, tokens: str, layer: Linear) -> tuple[str, Linear]:
        """Tokens and weights under a block-diagonal Hadamard rotation, which keeps their product.

        It spreads one large channel over many, as in QuaRot (Ashkboos et al., 2024).
        """
        size, (inputs, outputs) = _ROTATED_TOGETHER, layer.weight.shape
        rotation = (hadamard(size) / np.sqrt(size)).astype(np.float32)  # Its own inverse.
        [groups] = self.add("Reshape", tokens, np.array([-1, size], np.int64))
        [mixed] = self.add("MatMul", groups, rotation)
        [rotated] = self.add("Reshape", mixed, np.array([1, -1, inputs], np.int64))
        weight = rotation @ layer.weight.reshape(-1, size, outputs)
        return rotated, layer._replace(weight=weight.reshape(inputs, outputs))


def _attention(graph: _Graph, tokens: str, block: Block) -> str:
    """Multi-head self-attention, with queries, keys and values from one matrix product."""
    layers = [layer.after(block.attention_norm) for layer in (block.query, block.key, block.value)]
    weights, biases = [layer.weight for layer in layers], [layer.bias for layer in layers]
    joined = graph.normalised_linear(tokens, Linear(np.hstack(weights), np.hstack(biases)))
    parts = graph.add("Split", joined, outputs=3, axis=2, num_outputs=3)
    [attended] = graph.add(
        "MultiHeadAttention", *parts, num_heads=block.heads, domain=_RUNTIME_OPERATORS
    )
    return graph.linear(attended, block.projection)


def _mlp(graph: _Graph, tokens: str, block: Block) -> str:
    expanded = graph.normalised_linear(tokens, block.expansion.after(block.mlp_norm))
    [hidden] = graph.add("Gelu", expanded, approximate=block.gelu_approximation)
    return graph.contraction(hidden, block.contraction)
