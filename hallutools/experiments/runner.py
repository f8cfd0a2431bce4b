"""Run an experiment, or read back the book's run of it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hallutools.asking import METHODS
from hallutools.experiments import judging
from hallutools.experiments.design import (
    Example,
    Experiment,
    Setup,
    Variant,
    image_order,
)
from hallutools.experiments.records import BOOK, Record, RecordFile
from hallutools.experiments.registry import EXPERIMENTS, find_experiment
from hallutools.experiments.results import Results
from hallutools.experiments.variants import own

Extra = Variant | Callable[..., Any]


def recorded(
    experiment: str | Experiment,
    n: int | None = None,
    *,
    rerun: int = 0,
    only: Sequence[str] | None = None,
    add: Sequence[Extra] = (),
    folder: str | Path | None = None,
    profile: str = "laptop",
    model: str | None = None,
    seed: int = 0,
    judge: judging.NamedJudge | None = None,
) -> Results:
    """The table of the first `n` recorded images, with no data set and no model.

    With `rerun`, run that many images now and show them beside the book's.
    """
    if rerun:
        options: dict[str, Any] = {"profile": profile, "model": model, "seed": seed}
        return run(experiment, rerun, only=only, add=add, judge=judge, **options)
    experiment = find_experiment(experiment)
    setup = experiment.setup(profile, model, seed)
    variants = _chosen(experiment, only, add, optional=True)
    folder = Path(folder or BOOK)
    earlier = _earlier_files(experiment, variants, setup, judge, folder)
    experiment, variants = judging.to_read(experiment, variants, judge, folder)
    files = {v.name: experiment.file(v, setup, folder) for v in variants}
    for name, suffix, file in earlier:
        files[name + suffix if files[name].records else name] = file
    optional = {v.name for v in variants if v.optional}
    images = {r["example"]["image"] for f in files.values() for r in f.records.values()}
    first = set(_first(sorted(images, key=image_order), n))
    records = {
        name: [r for r in file.records.values() if r["example"]["image"] in first]
        for name, file in files.items()
        if file.records or name not in optional
    }
    return _results(experiment, setup, records)


def _earlier_files(
    experiment: Experiment,
    variants: Sequence[Variant],
    setup: Setup,
    judge: judging.NamedJudge | None,
    folder: Path,
) -> Iterator[tuple[str, str, RecordFile]]:
    """Records of earlier methods or scoring, newest first: variant, suffix, file."""
    task = experiment.task
    # Only ours count up from 1. A reader's may be a checksum of their labels.
    newest = task.version if EXPERIMENTS.get(experiment.name) is experiment else 1
    for variant in variants:
        recipes = {"": variant}
        if variant.recipe.get("name") in METHODS:
            older = range(variant.recipe.get("version", 1) - 1, 0, -1)
            recipes |= {f"-v{number}": variant.at_version(number) for number in older}
        tasks = {"": task} | {
            f"-task{number}": replace(task, version=number)
            for number in range(newest - 1, 0, -1)
        }
        for method_mark, task_mark in list(product(recipes, tasks))[1:]:
            then = replace(experiment, task=tasks[task_mark])
            _, [marked] = judging.to_read(then, [recipes[method_mark]], judge, folder)
            if (file := then.file(marked, setup, folder)).records:
                yield variant.name, method_mark + task_mark, file


def run(
    experiment: str | Experiment,
    n: int | None = None,
    *,
    ids: Sequence[int] | None = None,
    only: Sequence[str] | None = None,
    add: Sequence[Extra] = (),
    out: str | Path = "runs",
    workers: int = 1,
    profile: str = "laptop",
    model: str | None = None,
    seed: int = 0,
    judge: judging.NamedJudge | None = None,
) -> Results:
    """Record whatever `out` lacks for the first `n` images, and return their table.

    `only` picks registered variants, and `add` brings the reader's own functions.
    """
    if workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    experiment, out = find_experiment(experiment), Path(out).expanduser()
    setup = replace(experiment.setup(profile, model, seed), out=out, workers=workers)
    variants = _chosen(experiment, only, add)
    experiment, variants = judging.to_run(experiment, variants, judge)
    examples = examples_of(experiment, profile, n, ids)
    # Only now pay for torch, so that a bad option is refused at once.
    from hallutools.experiments.recording import locked, record_missing

    with locked(out / experiment.name):
        files = record_missing(experiment, setup, variants, examples)
    records = {
        v.name: [files[v.name].records[e.id] for e in examples] for v in variants
    }
    results = _results(experiment, setup, records)
    return (
        results
        if out.resolve() == BOOK.resolve()
        else replace(results, book=recorded(experiment))
    )


def costs(profile: str = "laptop", model: str | None = None) -> list[Record]:
    """Every experiment, with the seconds an image that the book's records took."""
    listed = []
    for experiment in EXPERIMENTS.values():
        usual = [v.name for v in experiment.variants if not v.optional]
        book = recorded(experiment, only=usual, profile=profile, model=model)
        seconds = [s for name in usual if (s := book.seconds(name)) is not None]
        devices = {record["device"] for name in usual for record in book.finished(name)}
        listed.append(
            {
                "name": experiment.name,
                "title": experiment.title,
                "n": experiment.size(profile),
                "variants": usual,
                "optional": [v.name for v in experiment.variants if v.optional],
                "seconds_an_image": sum(seconds)
                if len(seconds) == len(usual)
                else None,
                "devices": sorted(devices),
            }
        )
    return listed


def examples_of(
    experiment: Experiment,
    profile: str,
    n: int | None = None,
    ids: Sequence[int] | None = None,
) -> list[Example]:
    if ids is not None and not ids:
        raise ValueError("the list of image ids is empty")
    images = list(dict.fromkeys(ids or experiment.images(profile)))
    if n is None and ids is None:
        n = min(experiment.size(profile), len(images))
    if n is not None and n > len(images):
        raise ValueError(f"{experiment.name} has {len(images)} images here, not {n}")
    return [
        e for image in _first(images, n) for e in experiment.examples(profile, image)
    ]


def _first(images: list[Any], n: int | None) -> list[Any]:
    if n is not None and n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    return images[:n]


def _results(
    experiment: Experiment, setup: Setup, records: Mapping[str, Any]
) -> Results:
    # In one order, so that the intervals do not depend on which worker was quickest.
    ordered = {
        name: sorted(rows, key=lambda r: (image_order(r["example"]["image"]), r["id"]))
        for name, rows in records.items()
    }
    return Results(experiment, setup, ordered, split_by=experiment.task.split_by)


def _chosen(
    experiment: Experiment,
    only: Sequence[str] | None,
    add: Iterable[Extra],
    optional: bool = False,
) -> list[Variant]:
    known = {variant.name: variant for variant in experiment.variants}
    if isinstance(only, str):
        only = [name.strip() for name in only.split(",") if name.strip()]
    if only is None:
        only = [name for name, v in known.items() if optional or not v.optional]
    if unknown := [name for name in only if name not in known]:
        choices = ", ".join(known)
        raise ValueError(
            f"{experiment.name} has no variant {unknown[0]!r}; choose from {choices}"
        )
    chosen = [variant for name, variant in known.items() if name in only]
    for extra in add:
        variant = extra if isinstance(extra, Variant) else own(extra)
        taken = variant.name in known  # an edited copy of one of ours
        chosen.append(replace(variant, name=f"my-{variant.name}") if taken else variant)
    for name, count in Counter(variant.name for variant in chosen).items():
        if count > 1 or not re.fullmatch(r"\w[\w.+-]{0,79}", name):
            rule = "its own name, of letters, digits and . _ + -"
            raise ValueError(f"each variant needs {rule}: not {name!r}")
    if not chosen:
        raise ValueError("no variant was chosen")
    return chosen
