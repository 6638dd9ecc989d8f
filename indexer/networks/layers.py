"""The parameters of a transformer's layers, independent of a checkpoint's names for them."""

from typing import Literal, NamedTuple, Self

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.networks.weights import Tensors


def standardised(tokens: Floats, epsilon: float) -> Floats:
    """Layer normalisation without gain and offset: zero mean and unit variance on the last axis."""
    normal: Floats = tokens - tokens.mean(axis=-1, keepdims=True)
    normal /= np.sqrt(np.square(normal).mean(axis=-1, keepdims=True) + epsilon)
    return normal


class LayerNorm(NamedTuple):
    """The `gain` and `offset`, each (width,), that follow a layer normalisation."""

    gain: Floats
    offset: Floats

    @classmethod
    def read(cls, tensors: Tensors, module: str) -> Self:
        """The parameters of a PyTorch `LayerNorm` module."""
        return cls(tensors[f"{module}.weight"], tensors[f"{module}.bias"])


class Linear(NamedTuple):
    """The layer `x @ weight + bias`, with `weight` (inputs, outputs) and `bias` (outputs,)."""

    weight: Floats
    bias: Floats

    @classmethod
    def read(cls, tensors: Tensors, module: str) -> Self:
        """The parameters of a PyTorch `Linear` module."""
        return cls(tensors[f"{module}.weight"].T, tensors[f"{module}.bias"])

    def __call__(self, inputs: Floats) -> Floats:
        return inputs @ self.weight + self.bias

    def after(self, norm: LayerNorm) -> Self:
        """This layer with the gain and offset of the normalisation before it folded in."""
        bias = self.bias + norm.offset @ self.weight
        return self._replace(weight=norm.gain[:, None] * self.weight, bias=bias)

    def scaled(self, gain: Floats) -> Self:
        """This layer with its outputs multiplied by `gain`, (outputs,)."""
        return self._replace(weight=self.weight * gain, bias=self.bias * gain)


class Block(NamedTuple):
    """A pre-norm transformer block (Dosovitskiy et al., 2021).

        x += projection(attention(query(n), key(n), value(n))),  n = attention_norm(x)
        x += contraction(gelu(expansion(mlp_norm(x))))

    Attributes:
        heads: of the attention.
        gelu_approximation: as ONNX's Gelu operator names it.
    """

    attention_norm: LayerNorm
    query: Linear
    key: Linear
    value: Linear
    projection: Linear
    mlp_norm: LayerNorm
    expansion: Linear
    contraction: Linear
    heads: int
    gelu_approximation: Literal["none", "tanh"] = "none"
