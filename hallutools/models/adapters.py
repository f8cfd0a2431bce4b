"""LoRA adapters as plain vectors, so that copying or averaging one is arithmetic."""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from hallutools.models.projections import Updates


@dataclass(frozen=True, eq=False)
class Adapter:
    weights: Tensor  # every A and B end to end, in float32
    layers: Mapping[str, nn.Linear] = field(repr=False)
    rank: int
    alpha: float
    adapts_vision: bool

    def with_weights(self, weights: Tensor) -> "Adapter":
        return replace(self, weights=weights)

    def copy(self) -> "Adapter":
        """The weights as they are now, cut off from further training."""
        return self.with_weights(self.weights.detach().clone())

    def identity(self) -> Hashable:
        """Equal for adapters that change the model alike, as their weights are now."""
        weights = hashlib.sha256(self.weights.detach().cpu().numpy().tobytes())
        return tuple(self.layers), self.rank, self.alpha, weights.digest()

    def matrices(self) -> dict[str, tuple[Tensor, Tensor]]:
        """Views of each layer's A (rank, in) and B (out, rank), as peft shapes them."""
        sizes = [
            self.rank * features
            for layer in self.layers.values()
            for features in (layer.in_features, layer.out_features)
        ]
        pieces = self.weights.split(sizes, dim=-1)
        return {
            name: (a.unflatten(-1, (self.rank, -1)), b.unflatten(-1, (-1, self.rank)))
            for name, a, b in zip(self.layers, pieces[::2], pieces[1::2], strict=True)
        }

    def updates(self) -> Updates:
        """For `applied`. Weights with a leading axis give each row its own adapter."""
        stacked = self.with_weights(torch.atleast_2d(self.weights))
        return {
            self.layers[name]: (a.mT, b.mT, self.alpha / self.rank)
            for name, (a, b) in stacked.matrices().items()
        }


def new_adapter(
    layers: Mapping[str, nn.Linear], rank: int, alpha: float, seed: int, vision: bool
) -> Adapter:
    """peft's start: A uniform within ±1/√in, and B zero, so nothing changes yet."""
    generator = torch.Generator().manual_seed(seed)
    pieces = []
    for layer in layers.values():
        a = torch.rand(rank * layer.in_features, generator=generator) * 2 - 1
        pieces += [a / layer.in_features**0.5, torch.zeros(rank * layer.out_features)]
    weights = torch.cat(pieces).to(layer.weight.device)
    return Adapter(weights, layers, rank, alpha, vision)


def stack(adapters: list[Adapter | None]) -> Adapter | None:
    """One adapter for a whole batch: shared if it can be, else with a row for each."""
    first = next(filter(None, adapters), None)
    if first is None or all(adapter is first for adapter in adapters):
        return first
    shapes = {(tuple(a.layers), a.rank, a.alpha) for a in adapters if a}
    if len(shapes) > 1:
        raise ValueError("Adapters in one call must share layers, rank and alpha.")
    nothing = torch.zeros_like(first.weights)
    rows = [adapter.weights if adapter else nothing for adapter in adapters]
    return first.with_weights(torch.stack(rows))
