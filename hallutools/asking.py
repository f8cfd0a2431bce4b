"""Ask about one photograph, with any method."""

import importlib
import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from hallutools.models.profiles import PROFILES

if TYPE_CHECKING:
    from PIL.Image import Image

    from hallutools.models.loading import Models

    Source = str | PathLike[str] | Image

DESCRIBE = "Please describe the image in detail."


@dataclass(frozen=True)
class Method:
    function: str  # under hallutools.methods
    version: int  # raised whenever the method's output changes
    needs: tuple[str, ...] = ("vlm",)
    batch: str = ""  # its function in hallutools.batches, if it has one
    pictures: int = 1  # how many are worth giving that function at once


METHODS = {
    # More than 32 photographs hold more memory, and gain little.
    "greedy": Method("decoding.greedy", 1, batch="greedy", pictures=32),
    "clipttt": Method("clipttt.clipttt", 1, ("vlm", "clip")),
    "reattention": Method(
        "reattention.reattention", 2, ("vlm", "encoder"), batch="reattention"
    ),
    "second-look": Method(
        "second_look.second_look", 1, ("vlm", "clip"), batch="second_look", pictures=16
    ),
    "vcd": Method("vcd.vcd", 1),
    "pai": Method("pai.pai", 1),
    "cgd": Method("cgd.cgd", 1, ("vlm", "clip")),
    "vap": Method("vap.vap", 1, ("vlm", "clip")),
    "nl-means": Method("denoise.nl_means", 1),
    "restormer": Method("denoise.restormer", 1),
    "best-of-16": Method("controls.best_of_n", 1, ("vlm", "clip")),
    "matched-length": Method("controls.matched_length", 1),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise ValueError(f"no method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]


def find_method(name: str) -> Callable[..., Any]:
    module, function = method_named(name).function.split(".")
    return getattr(importlib.import_module(f"hallutools.methods.{module}"), function)


class Question(NamedTuple):
    image: "Image"
    prompt: str
    seed: int


def answer_each(
    method: str | Callable[..., Any],
    models: "Models",
    questions: Sequence[Question],
    settings: Any = None,
) -> list[Any]:
    """The answers of a method or a function: in one batch, if the method has one."""
    function = find_method(method) if isinstance(method, str) else method
    options = {} if settings is None else {"settings": settings}
    if options and "settings" not in inspect.signature(function).parameters:
        raise ValueError(f"{method} has no settings: name the method these are for")
    if isinstance(method, str) and (batch := METHODS[method].batch):
        from hallutools import batches

        return getattr(batches, batch)(models, questions, **options)
    return [
        function(models, image, prompt, seed=seed, **options)
        for image, prompt, seed in questions
    ]


@dataclass(frozen=True)
class Result:
    text: str
    seconds: float  # the method's own, without loading or corrupting
    method: str
    prompt: str
    image: "Image" = field(repr=False)  # as the model saw it, after any corruption
    answer: Any = field(repr=False)  # what the method returned, with its trace

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        from hallutools.display.results import result_html

        return result_html(self)._repr_html_()


def default_method(profile: str = "laptop", model: str | None = None) -> str:
    """second-look on the models that its weights were fitted to, and else greedy."""
    fitted = profile == "laptop" and model in (None, PROFILES[profile].vlm)
    return "second-look" if fitted else "greedy"


def ask(
    image: "Source", prompt: str = DESCRIBE, method: str | None = None, **options: Any
) -> Result:
    """Answer `prompt` about a file or a PIL image. The options are `ask_each`'s."""
    [outcome] = ask_each([image], prompt, method, **options)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def ask_each(
    images: Iterable["Source"],
    prompt: str = DESCRIBE,
    method: str | None = None,
    *,
    corruption: str | None = None,
    severity: int | None = None,
    profile: str = "laptop",
    model: str | None = None,
    seed: int = 0,
    settings: Any = None,
) -> Iterator[Result | Exception]:
    """For each image in turn, its result, or the error that made it unreadable.

    With no method named, it is `default_method`'s. A corruption has severity 5 unless
    another is given. `settings` is the method's own dataclass. Answers that are decoded
    together share their seconds.
    """
    from hallutools.data.photos import load_image
    from hallutools.methods.corruptions import corrupt

    if severity and corruption is None:
        raise ValueError("a severity needs a corruption to go with it")
    if settings is not None and method is None:
        raise ValueError("name the method that these settings are for")
    method = method or default_method(profile, model)
    chosen = method_named(method)

    def prepare(source: "Source") -> "Image | Exception":
        try:
            image = load_image(source)
        except (OSError, ValueError) as error:
            return error
        if corruption is None:
            return image
        try:
            return corrupt(image, corruption, 5 if severity is None else severity, seed)
        except ValueError as error:
            return ValueError(f"{source}: {error}")

    def answer(seen: list["Image"]) -> Iterator[Result]:
        # Only now pay for torch, so that a bad file is refused at once.
        find_method(method)  # its imports, before the clock starts
        from hallutools.models.loading import load_models

        models = load_models(profile, model, reattention=method == "reattention")
        models.load(chosen.needs)
        questions = [Question(image, prompt, seed) for image in seen]
        started = time.perf_counter()
        answers = answer_each(method, models, questions, settings)
        seconds = (time.perf_counter() - started) / len(seen)
        for image, each in zip(seen, answers, strict=True):
            yield Result(each.text, seconds, method, prompt, image, each)

    prepared = map(prepare, images)
    while lot := list(islice(prepared, chosen.pictures)):
        results = answer([image for image in lot if not isinstance(image, Exception)])
        for image in lot:
            yield image if isinstance(image, Exception) else next(results)
