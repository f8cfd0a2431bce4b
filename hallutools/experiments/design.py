"""What an experiment is made of. It imports no torch, so that tables need none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hallutools.data import coco
from hallutools.experiments.records import FORMAT, Record, RecordFile, digest
from hallutools.models.profiles import PROFILES

if TYPE_CHECKING:
    from PIL.Image import Image

    from hallutools.experiments.trials import Trial
    from hallutools.models.loading import Models


@dataclass(frozen=True)
class Setup:
    """The choices that hold for a whole run."""

    profile: str = "laptop"
    model: str | None = None
    seed: int = 0
    reattention: bool = False  # the profiles name a model for each paper
    out: Path = field(default=Path("runs"), compare=False)
    workers: int = field(default=1, compare=False)

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            known = ", ".join(PROFILES)
            raise ValueError(f"no profile {self.profile!r}; choose from {known}")

    @property
    def model_name(self) -> str:
        profile = PROFILES[self.profile]
        default = profile.reattention_vlm if self.reattention else profile.vlm
        return public_name(self.model or default)

    def models(self) -> "Models":
        from hallutools.models.loading import load_models

        return load_models(self.profile, self.model, self.reattention)

    def provenance(self) -> Record:
        """Models, revisions, device, dtype and library versions. It loads no model."""
        about = self.models().provenance()
        models = {key: about.pop(key) for key in ("vlm", "clip", "encoder")}
        for model in models.values():
            model["name"] = public_name(model["name"])
        return {"models": models, **about}


def public_name(model: str) -> str:
    """A folder goes by its last name and a hash, so that no record holds a path."""
    folder = Path(model).resolve()
    return f"{folder.name}@{digest(str(folder))}" if folder.is_dir() else model


@cache
def places() -> dict[Any, int]:
    ids = coco.split_ids("test") + coco.split_ids("tune")
    return {image: place for place, image in enumerate(ids)}


def image_order(image: int | str) -> tuple[int, int | str]:
    """Our shuffled splits first, then other images by id. "The first n" means this."""
    return places().get(image, len(places())), image


@dataclass(frozen=True)
class Example:
    """One prompt about one photograph, under one corruption."""

    image: int | str
    prompt: str
    truth: Any = None  # for the task's judge alone
    corruption: str | None = None
    severity: int = 0
    # What a table can be split by. A list counts the example under each entry.
    tags: Mapping[str, Any] = field(default_factory=dict)

    @property
    def picture(self) -> str:
        """Examples that agree on this see the same pixels."""
        damage = f"{self.corruption}-{self.severity}" if self.corruption else "clean"
        return f"{self.image}/{damage}"

    @property
    def id(self) -> str:
        return f"{self.picture}/{self.prompt}"

    def fields(self) -> Record:
        names = ("image", "prompt", "corruption", "severity")
        return {**{name: getattr(self, name) for name in names}, **self.tags}


@dataclass(frozen=True)
class Task:
    """How answers are judged, and how verdicts add up to a table's figures."""

    name: str
    load: Callable[[Any], "Image"]
    judge: Callable[["Trial", Any, Any], Record]  # (trial, answer, truth) -> verdict
    # (verdicts, how often each is drawn) -> scores, as in `hallutools.pooling`
    scores: Callable[[Sequence[Record], Any], dict[str, Any]]
    shown: Mapping[str, str]  # the scores that every table shows, and their headings
    uses: tuple[str, ...] = ()  # the models that its judge needs
    version: int = 1  # raise it when verdicts change
    split_by: str | None = None  # the tag that divides its tables


@dataclass(frozen=True)
class Batched:
    """A variant's `answer` that takes many trials at once, and is quicker for it.

    It gets the trials of up to `pictures` pictures. No answer may affect another.
    """

    answers: Callable[[Sequence["Trial"], Any], Sequence[Any]]  # (trials, settings)
    pictures: int = 1

    def __call__(self, trial: "Trial", settings: Any) -> Any:
        return self.answers([trial], settings)[0]


@dataclass(frozen=True, eq=False)
class Variant:
    """One row of a table: a way to answer. `variants.py` has the usual kinds."""

    name: str
    answer: Callable[["Trial", Any], Any]  # (trial, settings) -> Answer; or `Batched`
    # Whatever decides its output, as JSON data: method, version, changed settings.
    recipe: Mapping[str, Any] = field(default_factory=dict)
    needs: tuple["Variant", ...] = ()  # those whose answers it reads
    # Its settings in full, worked out once a run before any job starts.
    settings: Callable[[Setup], Any] = lambda setup: None
    trace: Callable[[Any], Any] = lambda answer: answer  # what to keep of an answer
    uses: tuple[str, ...] = ("vlm",)  # loaded before the clock starts
    optional: bool = False  # run only when asked for by name

    @property
    def pictures(self) -> int:
        return self.answer.pictures if isinstance(self.answer, Batched) else 1

    def at_version(self, version: int) -> "Variant":
        """Under another version's recipe, and so with that version's records."""
        return replace(self, recipe={**self.recipe, "version": version})

    def identity(self) -> Record:
        needs = {variant.name: digest(variant.identity()) for variant in self.needs}
        return {**self.recipe, **({"needs": needs} if needs else {})}


@dataclass(frozen=True)
class Experiment:
    """A named set of variants over a list of examples. The first is the baseline."""

    name: str
    title: str
    task: Task
    images: Callable[[str], Sequence[Any]]  # profile -> ids, in `image_order`
    examples: Callable[[str, Any], Sequence[Example]]  # (profile, id) -> its examples
    variants: tuple[Variant, ...]
    n: int  # images, in the book
    paper_n: int = 500
    reattention: bool = False  # use the re-attention paper's model
    model: str | None = None  # in place of the profile's, unless the reader names one
    # The paper's own figures: {variant or (group, variant): {measure: value}}
    paper: Mapping[str | tuple[str, str], Mapping[str, float]] = field(
        default_factory=dict
    )
    paper_source: str = ""

    def size(self, profile: str) -> int:
        return self.paper_n if profile == "paper" else self.n

    def setup(
        self, profile: str = "laptop", model: str | None = None, seed: int = 0
    ) -> Setup:
        return Setup(profile, model or self.model, seed, self.reattention)

    def recipe(self, variant: Variant, setup: Setup) -> Record:
        """Records are comparable, and share a file, when they agree on all of this."""
        return {
            "format": FORMAT,
            "task": f"{self.task.name} {self.task.version}",
            "variant": variant.name,
            "method": variant.identity(),
            "profile": setup.profile,
            "model": setup.model_name,
            "max_new_tokens": PROFILES[setup.profile].max_new_tokens,
            "seed": setup.seed,
        }

    def file(self, variant: Variant, setup: Setup, out: Path) -> RecordFile:
        key = digest(self.recipe(variant, setup))
        return RecordFile(out / self.name / f"{variant.name}.{key}.jsonl")
