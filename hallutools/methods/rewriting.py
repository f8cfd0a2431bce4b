"""Exported from notebooks/16_second_look.ipynb: edit it there."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from hallutools.methods.claims import (
    NEGATION,
    english,
)
from hallutools.methods.revision import remove_sentences
from hallutools.methods.sentences import sentence_spans
from hallutools.methods.things import Thing, things_in
from hallutools.methods.witnesses import (
    Evidence,
)

ASIDE = re.compile(
    r",\s+(?=(which|who|with|likely|possibly|perhaps|specifically|such as|but|while"
    r"|and (it|they|he|she|there)|and the [\w ]+ (is|are|has|have)|\w{3,}ing)\b)"
)
# "There are three sections:" may not hold for what is left of them.
COUNTS_PARTS = re.compile(r"\b(two|three|four|five|six)\b.*:$")
VERB = re.compile(r"\b(is|are|has|have|depicts|shows|features|captures|appears?)\b")


def sound_part(sentence: str, doubted: Collection[Thing]) -> str:
    """The sentence, cut before the aside in which it goes wrong. Empty if none does."""
    faults = [thing.span[0] for thing in things_in(sentence) if thing in doubted]
    words = re.finditer(r"[\w'’]+", sentence.lower())
    faults += [word.start() for word in words if NEGATION.fullmatch(word[0])]
    if COUNTS_PARTS.search(sentence):
        return ""
    if not faults:
        return sentence
    cuts = [aside.start() for aside in ASIDE.finditer(sentence, 0, min(faults) + 12)]
    cuts = [cut for cut in cuts if cut < min(faults)]
    stands_alone = cuts and VERB.search(sentence[: cuts[0]])
    return f"{sentence[: cuts[-1]]}." if stands_alone else ""


POINTER = re.compile(
    r"\b(this|these|those|both|each|another|others?|second|third|also|additionally"
    r"|however|them|him|her)\b(?! (image|picture|photo|photograph|scene)\b)",
    re.IGNORECASE,
)
PRONOUN = re.compile(r"\b(it|its|they|their|he|his|she)\b", re.IGNORECASE)


def leans_back(sentence: str) -> bool:
    """Does it need the sentence before it?"""
    first = min((thing.span[0] for thing in things_in(sentence)), default=len(sentence))
    bare = re.search(
        r"(?<!and)(?<!but)(?<!that)(?<! as) it\b|, (its|their)\b", sentence
    )
    return bool(POINTER.search(sentence) or PRONOUN.search(sentence[:first]) or bare)


def renumber(text: str) -> str:
    """Close the gaps that removed items leave in a numbered list."""
    lines, count = text.split("\n"), 0
    for i, line in enumerate(lines):
        if item := re.match(r"(\d{1,2})\. ", line):
            count = 1 if item[1] == "1" else count + 1
            lines[i] = f"{count}. {line[item.end() :]}"
    return "\n".join(lines)


def prune(draft: str, doubted: Collection[Thing]) -> str:
    text, gone, done, broken = "", set(), 0, False
    for start, end in sentence_spans(draft):
        sentence = draft[start:end]
        kept = "" if broken and leans_back(sentence) else sound_part(sentence, doubted)
        kept = "" if kept in text else kept  # small models repeat themselves
        text, done, broken = text + draft[done:start], end, kept != sentence
        if not kept:
            gone.add(len(text))
        text += kept or sentence
    left = remove_sentences(text + draft[done:], gone)
    return "" if len(gone) == len(sentence_spans(text)) else renumber(left)


UNCOUNTED = re.compile(
    "grass|water|sand|snow|food|text|hair|furniture|equipment|clothing|meat"
    "|paper|bread|cheese|rice|sauce|coffee|dirt|wood|smoke|foliage|vegetation|traffic"
)
PLACES = {
    (0,): "At the top left",
    (1,): "At the top right",
    (2,): "At the bottom left",
    (3,): "At the bottom right",
    (0, 1): "Towards the top",
    (2, 3): "Towards the bottom",
    (0, 2): "On the left",
    (1, 3): "On the right",
}


def place_of(evidence: Evidence, margin: float = 4) -> str:
    """Where it is, if one quarter or one side matches it far better than the rest."""
    quarters = evidence.seen[1:]
    best = tuple(i for i, s in enumerate(quarters) if s > max(quarters) - margin)
    return PLACES.get(best, "")


def listed(things: Sequence[Thing]) -> str:
    def phrase(thing: Thing) -> str:
        if thing.plural or UNCOUNTED.fullmatch(thing.noun):
            return thing.name
        if thing.noun in ("sky", "ground", "floor", "ceiling", "sun", "sea", "ocean"):
            return f"the {thing.name}"
        return english.a(thing.name)

    return english.join([phrase(thing) for thing in things])


def tell(missed: Mapping[Thing, Evidence]) -> str:
    """A sentence for each place, then one for the things with no clear place."""
    by_place = defaultdict(list)
    for thing, evidence in missed.items():
        by_place[place_of(evidence)].append(thing)
    told = []
    for i, place in enumerate(sorted(by_place, key=lambda place: not place)):
        here = by_place[place]
        there_is = "there are" if here[0].plural else "there is"
        verb = "you can see" if i % 2 or listed(here).startswith("the ") else there_is
        start = f"{place} {verb}" if place else "You can also see"
        told.append(f"{start} {listed(here)}.")
    return " ".join(told)
