"""Rows of different images, prompts and adapters, run through the decoder together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from hallutools.models import attention
from hallutools.models.adapters import stack
from hallutools.models.interface import Grid, Query
from hallutools.models.projections import Updates, applied, use_projections


@dataclass(eq=False)
class Head:
    """A prompt up to the end of its image: the part that questions can share."""

    tokens: list[int]
    embeddings: Tensor  # (tokens, width), with the image's features in place
    positions: Tensor  # (tokens, axes): Qwen has three axes, the others one
    image: slice
    grid: Grid | None
    cache: Tensor | None = None  # its keys and values with no adapter, once needed


@dataclass(frozen=True, eq=False)
class Row:
    query: Query
    head: Head
    tail: list[int]

    def __len__(self) -> int:
        return len(self.head.tokens) + len(self.tail)


class Decoder:
    """The stock language model, with our attention and projections inside it."""

    def __init__(self, model: Any) -> None:
        self.layers = model.get_decoder()
        self.embedding = model.get_input_embeddings()
        self.output = model.get_output_embeddings()
        self.config = config = self.layers.config
        config._attn_implementation = attention.NAME
        use_projections(model)
        use_projections(self.layers, pack=True)
        use_projections(self.output, pack=True)
        self.head_size = self.layers.layers[0].self_attn.head_dim
        self.bytes_per_token = self.new_cache(1, 1).nbytes

    def new_cache(self, rows: int, columns: int) -> Tensor:
        depth, heads = self.config.num_hidden_layers, self.config.num_key_value_heads
        shape = (depth, 2, rows, heads, columns, self.head_size)
        return self.embedding.weight.new_empty(shape)

    def embed(self, tokens: Sequence[int]) -> Tensor:
        device = self.embedding.weight.device
        return self.embedding(torch.tensor(tokens, dtype=torch.long, device=device))

    def embed_tail(self, row: Row) -> tuple[Tensor, Tensor]:
        """Embeddings, and positions that go on from the head's largest."""
        head = row.head.positions
        first = int(head.max()) + 1 if len(head) else 0
        positions = torch.arange(first, first + len(row.tail), device=head.device)
        return self.embed(row.tail), positions[:, None].expand(-1, head.shape[1])

    def run(
        self, embeddings: Tensor, positions: Tensor, updates: Updates, **options: Any
    ) -> Tensor:
        with applied(updates), sdpa_kernel(attention.KERNELS):
            return self.layers(
                inputs_embeds=embeddings,
                position_ids=positions.movedim(-1, 0).squeeze(0),
                use_cache=False,
                **options,
            ).last_hidden_state

    def run_cached(
        self,
        embeddings: Tensor,
        positions: Tensor,
        updates: Updates,
        real: Tensor,
        step: attention.Step,
    ) -> Tensor:
        """`real` is False at each row's padding, which only ever sees itself."""
        columns = torch.arange(step.start + embeddings.shape[1], device=real.device)
        new = columns[step.start :, None]
        seen = (real[:, None, None, : len(columns)] & (columns < new)) | (
            columns == new
        )
        mask = embeddings.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
        return self.run(embeddings, positions, updates, attention_mask=mask, step=step)

    def cache_of(self, head: Head) -> Tensor:
        if head.cache is None:
            cache = self.new_cache(1, len(head.tokens))
            if head.tokens:
                real = torch.ones(1, len(head.tokens), dtype=torch.bool).to(
                    cache.device
                )
                step = attention.Step(cache, 0, {}, None)
                self.run_cached(
                    head.embeddings[None], head.positions[None], {}, real, step
                )
            head.cache = cache[:, :, 0]
        return head.cache


def _side_by_side(heads: list[Tensor], tails: Sequence[Tensor]) -> Tensor:
    """Head, padding, tail: images start where they would alone, and tails end level."""
    left = pad_sequence(heads, batch_first=True)
    right = pad_sequence(list(tails), batch_first=True, padding_side="left")
    return torch.cat([left, right], dim=1)


class Batch:
    """Rows over one cache, with `room` for that many more tokens.

    The rows move as the batch shrinks; `places` says where each was at the start.
    """

    def __init__(self, decoder: Decoder, rows: list[Row], room: int) -> None:
        first = {row: rows.index(row) for row in rows}
        repeats = [place for place, row in enumerate(rows) if first[row] != place]
        self.places = [*first.values(), *repeats]
        self.rows = rows = [rows[place] for place in self.places]
        self.distinct = len(first)
        self.decoder = decoder
        self.adapter = stack([row.query.adapter for row in rows])

        heads = [row.head for row in rows]
        embeddings, positions = zip(*map(decoder.embed_tail, rows), strict=True)
        self.embeddings = _side_by_side([h.embeddings for h in heads], embeddings)
        self.positions = _side_by_side([h.positions for h in heads], positions)
        real = _side_by_side(
            [torch.ones(len(head.tokens), dtype=torch.bool) for head in heads],
            [torch.ones(len(row.tail), dtype=torch.bool) for row in rows],
        )
        self.length = real.shape[1]
        self.cache = decoder.new_cache(len(rows), self.length + room)
        self.real = torch.nn.functional.pad(real, (0, room), value=True)
        self.real = self.real.to(self.cache.device)

    def prefill(
        self, keep: int = 1, watch: Callable[[slice, Tensor], None] | None = None
    ) -> Tensor:
        """Read the prompts, each distinct one once. Returns the last hidden states."""
        start = 0
        if self.adapter is None:
            start = max(len(row.head.tokens) for row in self.rows)
            for index, row in enumerate(self.rows[: self.distinct]):
                slot, used = self.cache[:, :, index], len(row.head.tokens)
                slot[..., :used, :] = self.decoder.cache_of(row.head)
                slot[..., used:start, :] = 0  # masked, but must not be NaN

        # A few rows at a time keeps the activations within the processor's cache.
        size = max(1, (512 if self.cache.is_cpu else 8192) // (self.length - start))
        states = []
        for first in range(0, self.distinct, size):
            part = slice(first, min(first + size, self.distinct))
            step = self._step(part, start)
            if watch:
                step.watch = partial(watch, part)
            hidden = self.decoder.run_cached(
                self.embeddings[part, start:],
                self.positions[part, start:],
                self._updates(part),
                self.real[part],
                step,
            )
            states.append(hidden[:, -keep:].clone())

        sources = [self.rows.index(row) for row in self.rows]
        for target in range(self.distinct, len(self.rows)):
            self._copy_cache(sources[target], target)
        self.positions = self.positions[:, -1:].clone()
        self.updates = self._updates(slice(None))
        return torch.cat(states)[sources]

    def prefill_watching(self, keep: int) -> tuple[Tensor, list[Tensor]]:
        """Also give each row's attention: (layers, last tokens, image tokens)."""
        seen: dict[Row, list[Tensor]] = {row: [] for row in self.rows}

        def watch(part: slice, weights: Tensor) -> None:
            for row, own in zip(self.rows[part], weights, strict=True):
                seen[row].append(own[:, -keep:, row.head.image].mean(0))

        return self.prefill(keep, watch), [torch.stack(seen[row]) for row in self.rows]

    def advance(self, tokens: Sequence[int]) -> Tensor:
        """Append a token to each row. Returns the hidden state after it."""
        self.positions += 1
        embeddings = self.decoder.embed(tokens)[:, None]
        step = self._step(slice(None), self.length)
        self.length += 1
        return self.decoder.run_cached(
            embeddings, self.positions, self.updates, self.real, step
        )

    def drop(self, place: int) -> None:
        """Remove a finished row, by moving the last row into its slot."""
        index, last = self.places.index(place), len(self.places) - 1
        if index != last:
            self._copy_cache(last, index)
        self.cache = self.cache[:, :, :last]

        def shrink(values: Any) -> Any:
            values[index] = values[last]
            return values[:last]

        self.places, self.rows = shrink(self.places), shrink(self.rows)
        self.real, self.positions = shrink(self.real), shrink(self.positions)
        if last and self.adapter and self.adapter.weights.ndim == 2:
            self.adapter = self.adapter.with_weights(shrink(self.adapter.weights))
            self.updates = self.adapter.updates()

    def _copy_cache(self, source: int, target: int) -> None:
        used = self.cache[..., : self.length, :]
        used[:, :, target] = used[:, :, source]

    def _updates(self, part: slice) -> Updates:
        if self.adapter is None:
            return {}
        weights = self.adapter.weights
        own = weights[part] if weights.ndim == 2 else weights
        return self.adapter.with_weights(own).updates()

    def _step(self, part: slice, start: int) -> attention.Step:
        edits = {
            index: (row.head.image, row.query.edit_attention)
            for index, row in enumerate(self.rows[part])
            if row.query.edit_attention
        }
        return attention.Step(self.cache[:, :, part], start, edits, None)
