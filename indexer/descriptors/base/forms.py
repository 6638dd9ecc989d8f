"""The forms that a descriptor's value can take: a vector, histograms or signatures.

Every form has `metrics`, the distances on offer with the default first; `encode` and `decode`,
between a value and its stored bytes; `embed`, from a value to the vector that facets read; and
`embed_stored`, from the stored bytes of one or more values to their (n, length) float32 embeddings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from graindex.core.arrays import Floats

Metric: TypeAlias = Literal["l2", "chi2", "emd"]


class Signature(NamedTuple):
    """A weighted point set: `weights` (n,) sum to one, `centres` are (n, dimensions)."""

    weights: Floats
    centres: Floats


class Quantised(NamedTuple):
    """One channel of n stored values, padded to one size with zero weights.

    Attributes:
        weights: (n, size); each row sums to one.
        levels: (n, size, dimensions). A centre is `levels * step + lowest`, in float32.
        step, lowest: (n,).
    """

    weights: Floats
    levels: NDArray[np.uint8]
    step: Floats
    lowest: Floats

    def decoded(self) -> Signature:
        centres = self.levels * self.step[:, None, None]
        centres += self.lowest[:, None, None]
        return Signature(self.weights, centres)


Value: TypeAlias = Any
"""An array or a sequence of `Signature`, as the descriptor's form says."""


@dataclass(frozen=True)
class Vector:
    """A fixed-length vector, compared by L2. It is stored as `bits`-bit integers and a scale."""

    length: int
    bits: Literal[8, 16] = 16

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return ("l2",)

    def encode(self, value: Floats) -> bytes:
        """The step as float32, then each entry as a signed number of steps."""
        vector = np.reshape(value, self.length)
        step = (float(np.abs(vector).max()) or 1.0) / (2 ** (self.bits - 1) - 1)
        levels: Floats = np.rint(vector / step)
        return np.array(step, "<f4").tobytes() + levels.astype(f"<i{self.bits // 8}").tobytes()

    def decode(self, stored: bytes) -> Floats:
        levels = np.frombuffer(stored, f"<i{self.bits // 8}", offset=4)
        return np.asarray(levels * np.frombuffer(stored, "<f4", 1), np.float32)

    def embed(self, value: Floats) -> Floats:
        return value

    def embed_stored(self, stored: Sequence[bytes]) -> Floats:
        layout = np.dtype(
            [("step", "<f4", (1,)), ("levels", f"<i{self.bits // 8}", (self.length,))]
        )
        records = np.frombuffer(b"".join(stored), layout)
        vectors = records["levels"].astype(np.float32)
        vectors *= records["step"]
        return vectors


@dataclass(frozen=True)
class Histograms:
    """Histograms that each sum to one: shape (bins,), or (count, bins) for marginals.

    Square roots are stored, which keeps precision in the rare bins that the metrics emphasise.

    Attributes:
        shape: of the value.
        bin_positions: gives the (bins, dimensions) points that the bins of a single histogram stand
            for; their distances are the ground distance of its EMD. Marginals need none: their bins
            lie one step apart on a line.
    """

    shape: tuple[int] | tuple[int, int]
    bin_positions: Callable[[], Floats] | None = None
    bits: Literal[8, 16] = 16

    @property
    def metrics(self) -> tuple[Metric, ...]:
        has_ground_distance = self.bin_positions is not None or len(self.shape) == 2
        return ("l2", "chi2", "emd") if has_ground_distance else ("l2", "chi2")

    def encode(self, value: Floats) -> bytes:
        """Each bin's square root as an unsigned integer, relative to its histogram's largest."""
        mass = np.reshape(value, self.shape)
        if mass.min() < 0 or not mass.any(axis=-1).all():
            raise ValueError("a histogram is empty or has a negative bin")
        roots: Floats = np.sqrt(mass / mass.max(axis=-1, keepdims=True))
        return np.asarray(np.rint(roots * (2**self.bits - 1)), f"<u{self.bits // 8}").tobytes()

    def decode(self, stored: bytes) -> Floats:
        roots = np.frombuffer(stored, f"<u{self.bits // 8}").reshape(self.shape)
        mass = np.square(roots, dtype=np.float32)
        histograms: Floats = mass / mass.sum(axis=-1, keepdims=True)
        return histograms

    def embed(self, value: Floats) -> Floats:
        """Square roots, between which L2 is the Hellinger distance."""
        roots: Floats = np.sqrt(value).ravel()
        return roots

    def embed_stored(self, stored: Sequence[bytes]) -> Floats:
        levels = np.frombuffer(b"".join(stored), f"<u{self.bits // 8}")
        roots = levels.reshape(-1, self.shape[-1]).astype(np.float32)
        roots /= np.sqrt(np.einsum("ij,ij->i", roots, roots))[:, None]
        return roots.reshape(len(stored), -1)


@dataclass(frozen=True)
class Signatures:
    """One signature per channel, compared by the sum of their EMDs.

    Attributes:
        dimensions: of the centres of each channel.
        embedding: maps the signatures to a fixed-length vector, so that a fused search can
            shortlist without EMD. Left out, it is the mean of each channel.
        batched: whether `embedding` also maps many values at once to (n, length). Each channel
            then has (n, size) weights and (n, size, dimensions) centres, padded with zero weights.
    """

    dimensions: tuple[int, ...]
    embedding: Callable[[Sequence[Signature]], Floats] | None = None
    batched: bool = False

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return ("emd", "l2")

    def encode(self, value: Sequence[Signature]) -> bytes:
        """Per channel: count, lowest value and step as float32; 16-bit weights; 8-bit centres."""
        parts = []
        for (weights, centres), dimensions in zip(value, self.dimensions, strict=True):
            if weights.min() < 0 or not weights.any():
                raise ValueError("a signature has no weight, or a negative one")
            points = np.reshape(centres, (len(weights), dimensions))
            lowest, step = points.min(), (float(np.ptp(points)) or 1.0) / 255
            parts += [
                np.array([len(weights), lowest, step], "<f4").tobytes(),
                np.ceil(weights / weights.max() * 65535).astype("<u2").tobytes(),
                np.rint((points - lowest) / step).astype(np.uint8).tobytes(),
            ]
        return b"".join(parts)

    def decode(self, stored: bytes) -> tuple[Signature, ...]:
        signatures, offset = [], 0
        for dimensions in self.dimensions:
            header = np.frombuffer(stored, "<f4", 3, offset)
            count, lowest, step = int(header[0]), header[1], header[2]
            weights = np.frombuffer(stored, "<u2", count, offset + 12).astype(np.float64)
            levels = np.frombuffer(stored, np.uint8, count * dimensions, offset + 12 + 2 * count)
            weights /= weights.sum()
            signatures.append(Signature(weights, levels.reshape(count, dimensions) * step + lowest))
            offset += 12 + count * (2 + dimensions)
        return tuple(signatures)

    def embed(self, value: Sequence[Signature]) -> Floats:
        """The result of `embedding`, or else the channels' weighted means, concatenated."""
        if self.embedding is not None:
            return self.embedding(value)
        return np.concatenate([weights @ centres for weights, centres in value])

    def embed_stored(self, stored: Sequence[bytes]) -> Floats:
        if self.embedding is not None and self.batched:
            channels = [channel.decoded() for channel in self.unpack_batch(stored)]
            return np.asarray(self.embedding(channels), np.float32)
        return np.array([self.embed(self.decode(one)) for one in stored], np.float32)

    def unpack_batch(self, stored: Sequence[bytes]) -> list[Quantised]:
        """The channels of many stored values, with their centres still in 8 bits."""
        lengths = np.fromiter(map(len, stored), np.int64, len(stored))
        # Every value is read as far as the longest, so the last one needs room behind it.
        joined = np.frombuffer(b"".join([*stored, bytes(int(lengths.max()))]), np.uint8)
        offsets, signatures = lengths.cumsum() - lengths, []
        for dimensions in self.dimensions:
            counts, lowest, step = sliding_window_view(joined, 12)[offsets].view("<f4").T
            counts, size = counts.astype(np.int64), int(counts.max())
            weights = sliding_window_view(joined, 2 * size)[offsets + 12].view("<u2")
            weights = weights * (np.arange(size) < counts[:, None])
            levels = sliding_window_view(joined, size * dimensions)[offsets + 12 + 2 * counts]
            shares = weights / weights.sum(axis=1, keepdims=True)
            signatures.append(Quantised(shares, levels.reshape(-1, size, dimensions), step, lowest))
            offsets += 12 + counts * (2 + dimensions)
        return signatures


Form: TypeAlias = Vector | Histograms | Signatures
