"""A vision-language model, as the methods see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import torch
from PIL.Image import Image
from torch import Tensor, nn

from hallutools.models.adapters import Adapter, new_adapter
from hallutools.models.decoder import Batch, Decoder, Row
from hallutools.models.devices import batch_bytes
from hallutools.models.families import family_of
from hallutools.models.interface import Choose, Grid, Query, Reading, Reply
from hallutools.models.prompts import Prompts

Placement = Literal["language", "vision", "both"]


def _likeliest(logits: Tensor, places: list[int]) -> Tensor:
    return logits.max(-1).indices


class VLM:
    """Wraps a stock transformers model, which it freezes and speeds up in place.

    Decoding ignores the model's generation config, except for its end markers.
    """

    def __init__(
        self, model: Any, processor: Any, max_new_tokens: int = 128, name: str = ""
    ) -> None:
        self.name = name or type(model).__name__
        self.model, self.processor = model, processor
        self.tokenizer = processor.tokenizer
        self.max_new_tokens = max_new_tokens
        self.family = family_of(self.name, model.config.to_dict())(model, processor)
        self.decoder = Decoder(model)
        self.prompts = Prompts(self.family, self.decoder)
        self.device: torch.device = model.device
        self.depth: int = self.decoder.config.num_hidden_layers
        self.end_token = self.family.end_token()
        ends = model.generation_config.eos_token_id
        self.end_tokens = {
            self.end_token,
            *(ends if isinstance(ends, list) else [ends]),
        }

    def forget(self) -> None:
        """Drop the encoded images, so that a timing reuses nothing."""
        self.prompts.heads.clear()
        self.prompts.adapted_heads.clear()

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True).strip()

    def prompt_tokens(self, query: Query) -> list[int]:
        row = self.prompts.row(query)
        return row.head.tokens + row.tail

    def reply_tokens(self, text: str) -> list[int]:
        """The tokens with which the model would write `text`, less the end marker."""
        return self._tokenize(text)[0]

    def _tokenize(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        # A reply's first token depends on what it follows: a new line, or "Assistant:".
        lead = "\n" if self.family.render("", True).endswith("\n") else ": "
        encoded = self.tokenizer(
            lead + text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
        )
        spans = [(a - len(lead), b - len(lead)) for a, b in encoded["offset_mapping"]]
        first = sum(end <= 0 for _, end in spans)
        return encoded["input_ids"][first:], [(max(a, 0), b) for a, b in spans[first:]]

    def grid(self, image: Image) -> Grid | None:
        return self.prompts.row(Query(image)).head.grid

    def new_adapter(
        self,
        rank: int = 8,
        alpha: float = 16,
        seed: int = 0,
        where: Placement = "language",
    ) -> Adapter:
        """LoRA on the query and value projections (or on the fused qkv one)."""
        language, vision = self.decoder.layers, self.model.get_encoder("image")
        towers = {
            "language": [language],
            "vision": [vision],
            "both": [language, vision],
        }
        if where not in towers:
            raise ValueError(f"LoRA goes on {', '.join(towers)}; not on {where!r}.")
        inside = {layer for tower in towers[where] for layer in tower.modules()}
        layers = {
            name: layer
            for name, layer in self.model.named_modules()
            if layer in inside
            and isinstance(layer, nn.Linear)
            and name.endswith((".q_proj", ".v_proj", ".qkv"))
        }
        return new_adapter(layers, rank, alpha, seed, vision=where != "language")

    def logits(self, query: Query, tokens: Sequence[int]) -> Tensor:
        """The logits that predict each of `tokens`, with gradients to the adapter."""
        row = self.prompts.row(query, list(tokens[:-1]))
        embeddings, positions = self.decoder.embed_tail(row)
        hidden = self.decoder.run(
            torch.cat([row.head.embeddings, embeddings])[None],
            torch.cat([row.head.positions, positions])[None],
            query.adapter.updates() if query.adapter else {},
        )[0]
        return self.decoder.output(hidden[len(hidden) - len(tokens) :]).float()

    @torch.no_grad()
    def next_logits(self, queries: Sequence[Query]) -> Tensor:
        """Raw logits for the next token of each query's reply."""
        found: dict[int, Tensor] = {}
        for first, batch in self._batches(self._rows(queries), room=0):
            logits = self.decoder.output(batch.prefill()[:, 0]).float()
            found |= {
                first + p: row for p, row in zip(batch.places, logits, strict=True)
            }
            del batch
        return torch.stack([found[place] for place in range(len(queries))])

    @torch.no_grad()
    def generate(
        self,
        queries: Sequence[Query],
        max_new_tokens: int | None = None,
        choose: Choose | None = None,
        together: int = 1,
        stop: Callable[[str], bool] | None = None,
    ) -> list[Reply]:
        """Answer every query: greedily, unless `choose` picks the tokens.

        Each run of `together` queries stays in one batch, so that `choose` can compare
        them. `stop` sees a reply's new text after each token, and may end it.
        """
        limit = self.max_new_tokens if max_new_tokens is None else max_new_tokens
        tokens: list[list[int]] = [[] for _ in queries]
        log_probs: list[list[float]] = [[] for _ in queries]
        finished = set()
        for first, batch in self._batches(self._rows(queries), limit, together):
            hidden = batch.prefill()
            while batch.places and limit > 0:
                order = sorted(range(len(hidden)), key=batch.places.__getitem__)
                places = [first + batch.places[index] for index in order]
                logits = self.decoder.output(hidden[order, 0]).float()
                normalised = logits.log_softmax(-1)
                chosen = (choose or _likeliest)(logits, places).to(self.device)
                scores = normalised.gather(1, chosen[:, None])[:, 0].tolist()
                for place, token, score in zip(
                    places, chosen.tolist(), scores, strict=True
                ):
                    if token in self.end_tokens:
                        finished.add(place)
                    else:
                        tokens[place].append(token)
                        log_probs[place].append(score)
                    if (
                        place in finished
                        or len(tokens[place]) == limit
                        or (stop and stop(self.decode(tokens[place])))
                    ):
                        batch.drop(place - first)
                if batch.places:
                    hidden = batch.advance(
                        [tokens[first + p][-1] for p in batch.places]
                    )
            del batch
        return [
            Reply(
                self.decode([*query.written, *tokens[place]]),
                tuple(tokens[place]),
                tuple(log_probs[place]),
                place in finished,
            )
            for place, query in enumerate(queries)
        ]

    @torch.no_grad()
    def read(self, queries: Sequence[Query], texts: Sequence[str]) -> list[Reading]:
        """Make the model write each text, and note its logits and its attention."""
        tokenized = [self._tokenize(text) for text in texts]
        rows = (
            self.prompts.row(query, tokens[:-1])
            for query, (tokens, _) in zip(queries, tokenized, strict=True)
        )
        readings = []
        for first, batch in self._batches(rows, room=0):
            own = tokenized[first : first + len(batch.rows)]
            keep = max(1, *(len(tokens) for tokens, _ in own))
            hidden, attention = batch.prefill_watching(keep)
            for index, (tokens, spans) in enumerate(own):
                last = slice(keep - len(tokens), None)
                reading = Reading(
                    texts[first + index],
                    tuple(tokens),
                    tuple(spans),
                    self.decoder.output(hidden[index, last]).float().cpu(),
                    attention[index][:, last].cpu(),
                    batch.rows[index].head.grid,
                )
                readings.append(reading)
            del batch
        return readings

    def _rows(self, queries: Sequence[Query]) -> Iterator[Row]:
        """A query that is given twice running becomes one row, which is read once."""
        row = None
        for query in queries:
            if row is None or row.query is not query:
                row = self.prompts.row(query)
            yield row

    def _batches(
        self, rows: Iterable[Row], room: int, together: int = 1
    ) -> Iterator[tuple[int, Batch]]:
        """As many rows at a time as fit in memory, each lot with its first place.

        Delete a batch before asking for the next, or two caches are held at once.
        """
        budget = batch_bytes(self.device) // self.decoder.bytes_per_token
        first, waiting = 0, list[Row]()
        for group in zip(*[iter(rows)] * together, strict=True):
            joined = [*waiting, *group]
            if waiting and len(joined) * (max(map(len, joined)) + room) > budget:
                yield first, Batch(self.decoder, waiting, room)
                first, joined = first + len(waiting), list(group)
            waiting = joined
        if waiting:
            yield first, Batch(self.decoder, waiting, room)
