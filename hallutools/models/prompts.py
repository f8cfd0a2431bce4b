"""From a query to the decoder's input. An image is encoded once, and then kept."""

import hashlib
import re
from collections.abc import Hashable
from dataclasses import replace

import torch
from cachetools import LRUCache
from PIL.Image import Image

from hallutools.models.decoder import Decoder, Head, Row
from hallutools.models.devices import batch_bytes
from hallutools.models.families import Family
from hallutools.models.interface import Query
from hallutools.models.projections import applied


def pixel_hash(image: Image) -> str:
    pixels = image.convert("RGB").tobytes()
    return hashlib.sha256(str(image.size).encode() + pixels).hexdigest()[:16]


def _keep(store: LRUCache[Hashable, Head], key: Hashable, head: Head) -> None:
    if store.getsizeof(head) <= store.maxsize:
        store[key] = head


class Prompts:
    def __init__(self, family: Family, decoder: Decoder) -> None:
        self.family, self.decoder = family, decoder
        budget = batch_bytes(family.model.device) // 8
        self.heads: LRUCache[Hashable, Head] = LRUCache(
            budget // decoder.bytes_per_token, getsizeof=lambda head: len(head.tokens)
        )
        # Apart, since these never gain keys and values, and so many more of them fit.
        self.adapted_heads: LRUCache[Hashable, Head] = LRUCache(
            budget, getsizeof=lambda head: head.embeddings.nbytes
        )
        added = family.processor.tokenizer.added_tokens_decoder.values()
        markers = [token.content for token in added if token.content.startswith("<")]
        self.markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")

    def row(self, query: Query, more: list[int] | None = None) -> Row:
        """The query, followed by what it has written and by `more` tokens."""
        # A space after the bracket makes a reader's "<image>" ordinary text.
        prompt = self.markers.sub(lambda marker: "< " + marker[0][1:], query.prompt)
        tail = self.family.tail(prompt, with_image=query.image is not None)
        self._check_length(len(tail))
        row = Row(
            query, self._head(query, prompt), [*tail, *query.written, *(more or [])]
        )
        self._check_length(len(row))
        return row

    def _check_length(self, tokens: int) -> None:
        limit = self.decoder.config.max_position_embeddings
        if tokens > limit:
            raise ValueError(
                f"The prompt takes {tokens:,} tokens; the model's limit is {limit:,}."
            )

    def _head(self, query: Query, prompt: str) -> Head:
        if query.image is None:
            nothing = self.decoder.embed([])
            positions = nothing.new_zeros(0, self.family.position_axes).long()
            return Head([], nothing, positions, slice(0), None)
        if not self.family.features_depend_on_prompt:
            prompt = ""
        if query.edit_pixels:
            return self._encode(query.image, prompt, query)
        key: Hashable = (pixel_hash(query.image), prompt)
        if not (query.adapter and query.adapter.adapts_vision):
            head = self.heads.get(key) or self._encode(query.image, prompt, query)
            _keep(self.heads, key, head)
            return head

        # A training step must encode, for its gradient. Its checkpoint then need not.
        key = (key, query.adapter.identity())
        training = torch.is_grad_enabled() and query.adapter.weights.requires_grad
        kept = None if training else self.adapted_heads.get(key)
        head = kept or self._encode(query.image, prompt, query)
        detached = replace(head, embeddings=head.embeddings.detach())
        _keep(self.adapted_heads, key, detached)
        return head

    def _encode(self, image: Image, prompt: str, query: Query) -> Head:
        inputs = self.family.inputs(image.convert("RGB"), prompt)
        if query.edit_pixels:
            pixels = inputs["pixel_values"]
            inputs["pixel_values"] = query.edit_pixels(pixels).to(pixels)
        with applied(query.adapter.updates() if query.adapter else {}):
            features = self.family.features(inputs)

        tail = self.family.tail(prompt, with_image=True)
        tokens = inputs["input_ids"][0, : -len(tail)].tolist()
        first = tokens.index(self.family.model.config.image_token_id)
        place = slice(first, first + len(features))
        text = self.decoder.embed(tokens)
        parts = [text[: place.start], features.to(text), text[place.stop :]]
        return Head(
            tokens,
            torch.cat(parts),
            self.family.positions(inputs)[: len(tokens)],
            place,
            self.family.grid(image, inputs, len(features)),
        )
