"""The language model's attention, over a cache that is allocated once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "hallutools"
# Not cuDNN's, which plans anew for every length, and so for every token of a reply.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass
class Step:
    """What one forward pass needs beyond its tokens."""

    cache: Tensor  # (layers, keys and values, rows, heads, columns, head size)
    start: int  # the column of the first new token
    # row -> its image's columns, and how to alter the last token's scores on them
    edits: Mapping[int, tuple[slice, Callable[[int, Tensor], Tensor]]]
    watch: Callable[[Tensor], None] | None  # sees each layer's attention weights


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    *,
    step: Step | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if step is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    rows, heads, tokens, _ = query.shape
    keys, values = step.cache[module.layer_idx, ..., : step.start + tokens, :]
    keys[:, :, step.start :] = key
    values[:, :, step.start :] = value

    # Heads that share keys are treated as extra tokens, so the cache is read once.
    grouped = query.reshape(rows, key.shape[1], -1, query.shape[-1])
    if step.edits or step.watch:
        scores = (grouped @ keys.mT * options["scaling"]).view(rows, heads, tokens, -1)
        for row, (image, edit) in step.edits.items():
            scores[row, :, -1, image] = edit(
                module.layer_idx, scores[row, :, -1, image]
            )
        weights = (scores + mask).softmax(-1, dtype=torch.float32)
        if step.watch:
            step.watch(weights)
        mixed = weights.to(values.dtype).view(*grouped.shape[:3], -1) @ values
    else:
        if tokens > 1:
            mask = mask.repeat(1, 1, heads // key.shape[1], 1)
        mixed = torch.nn.functional.scaled_dot_product_attention(
            grouped, keys, values, mask, scale=options["scaling"]
        )
    return mixed.reshape(query.shape).transpose(1, 2), None


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
