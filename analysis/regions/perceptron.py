"""A small multilayer perceptron that corrects the top-down class of a pixel, given its cues."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, batches, softmax

_HIDDEN = (48, 24)
_STEPS, _BATCH, _WARM_UP = 800, 512, 20
_RATE, _DECAY = 0.01, 0.1
_PRIOR_WEIGHT = 4.0
_PIXELS_AT_ONCE = 4096  # So that the activations stay in the processor's cache.


class Perceptron(NamedTuple):
    """Layers with rectified linear units between them, and a skip connection.

    The first cues, one for each class, are added to the logits. So where the examples say nothing,
    as between strokes, the top-down probabilities stand.

    Attributes:
        weights: for each layer, (outputs, inputs).
        biases: for each layer, (outputs, 1).
    """

    weights: list[Floats]
    biases: list[Floats]

    @property
    def inputs(self) -> int:
        """How many of the cues it reads, from the first on."""
        return int(self.weights[0].shape[1])

    def logits(self, cues: Floats) -> Floats:
        """Map (cues, ...) to (classes, ...)."""
        flat = cues[: self.inputs].reshape(self.inputs, -1)
        parts = (flat[:, part] for part in batches(flat.shape[1], _PIXELS_AT_ONCE))
        logits = np.hstack([self._layers(part)[-1] + self._prior(part) for part in parts])
        return logits.reshape(-1, *cues.shape[1:])

    def _prior(self, cues: Floats) -> Floats:
        return _PRIOR_WEIGHT * cues[: len(self.biases[-1])]

    def _layers(self, inputs: Floats) -> list[Floats]:
        """The (inputs, pixels) themselves, and then what each layer makes of them."""
        layers = [inputs]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            layers.append(weight @ layers[-1])
            layers[-1] += bias
            if weight is not self.weights[-1]:
                np.maximum(layers[-1], 0, out=layers[-1])
        return layers

    def _gradients(self, inputs: Floats, prior: Floats, labels: Integers) -> list[Floats]:
        """Of the mean cross-entropy, by back-propagation: for the weights, then the biases."""
        *layers, logits = self._layers(inputs)
        error = softmax((logits + prior).T).T
        error[labels, np.arange(len(labels))] -= 1
        error /= len(labels)
        of_weights, of_biases = list[Floats](), list[Floats]()
        for weight, layer in zip(self.weights[::-1], layers[::-1], strict=True):
            of_weights.insert(0, error @ layer.T)
            of_biases.insert(0, error.sum(axis=1, keepdims=True))
            if layer is not inputs:
                error = (weight.T @ error) * (layer > 0)
        return of_weights + of_biases


def train(samples: Floats, labels: Integers, classes: int) -> Perceptron:
    """Fit to (samples, cues) and their classes, from 0, by AdamW (Loshchilov and Hutter, 2019).

    The number of steps is fixed, so the time does not grow with the examples.
    """
    rng = np.random.default_rng(0)
    mean, deviation = samples.mean(axis=0), samples.std(axis=0) + 1e-2
    standard = (samples - mean) / deviation
    shapes = list(pairwise([samples.shape[1], *_HIDDEN, classes]))
    weights: list[Floats] = [rng.normal(0, n**-0.5, (m, n)).astype("f4") for n, m in shapes]
    weights[-1][:] = 0
    network = Perceptron(weights, [np.zeros((m, 1), np.float32) for _, m in shapes])
    parameters = [*network.weights, *network.biases]
    moments = [np.zeros((2, *one.shape), np.float32) for one in parameters]
    for step in range(1, _STEPS + 1):
        batch = rng.integers(len(samples), size=_BATCH)
        prior = network._prior(samples[batch].T)
        gradients = network._gradients(standard[batch].T, prior, labels[batch])
        rate = _RATE * min(step / _WARM_UP, 1) * (1 - step / (_STEPS + 1))
        for value, gradient, (first, second) in zip(parameters, gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            value -= rate * (first / np.sqrt(second / (1 - 0.99**step) + 1e-16) + _DECAY * value)
    # The standardisation becomes part of the first layer.
    network.weights[0] /= deviation
    network.biases[0] -= network.weights[0] @ mean[:, None]
    return network
