"""Exported from notebooks/07_uncertainty.ipynb: edit it there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import inflect
from textblob.en import parser

from hallutools.methods.decoding import HEADING
from hallutools.methods.sentences import sentence_spans, sentences

Span = tuple[int, int]  # from and to, in characters


@dataclass(frozen=True)
class Claim:
    kind: str  # "object", "colour", "count", "yes/no" or "answer"
    question: str  # what to ask the photograph, to test the claim
    value: str  # the reply that would bear it out
    span: Span  # its characters in the text
    sentence: Span  # the characters of the sentence around it


english = inflect.engine()
NUMBERS = {str(english.number_to_words(str(n))): n for n in range(21)}
COLOUR = re.compile(
    "black|white|gr[ae]y|silver|gold|red|orange|yellow|green|blue|purple|pink|brown"
    "|beige|tan"
)
SHADES = {"dark", "light", "bright", "pale", "deep"}
VAGUE = {"likely", "several", "many", "few", "various", "multiple", "other", "same"}
NEGATION = re.compile(r"no|not|none|neither|nor|never|without|cannot|\w+n['’]t")
# Nouns that talk about the picture, or about an amount, and name nothing in it.
NOT_OBJECT = re.compile(
    r"(image|picture|photo|photograph|scene|view|shot|close-up|frame|background"
    r"|foreground|backdrop|left|right|top|bottom|side|cent(er|re)|middle|front|back"
    r"|corner|edge|part|portion|area|region|distance|setting|environment|atmosphere"
    r"|mood|focus|subject|object|item|element|thing|detail|description|feature|type"
    r"|kind|style|design|colou?r|hue|tone|shade|shape|size|texture|pattern|lighting"
    r"|appearance|position|composition|contrast|sense|time|day|moment|way|addition"
    r"|purpose|use|context|analysis|summary|pair|group|couple|number|variety|lot|set"
    r"|finish|piece|amount|one|other|\w+thing|\w{3,}(ness|ity))s?"
)


class Word(NamedTuple):
    text: str
    span: Span
    tag: str  # DT is a determiner, CD a number, JJ an adjective, NN a noun, VB a verb
    chunk: str  # B-NP begins a noun phrase, and I-NP continues it


def parse(text: str, sentence: Span) -> list[Word]:
    found = list(re.compile(r"\w+(?:[-'’]\w+)*|\S").finditer(text, *sentence))
    tagged = parser.find_tags([word[0].lower() for word in found])
    # The tagger looks each word up alone, so "a sink" would be a verb.
    tags = ["", *(tag for _, tag in tagged), ""]
    opened = False
    for i, (word, tag) in enumerate(tagged, start=1):
        if word in SHADES and i < len(tagged) and COLOUR.fullmatch(tagged[i][0]):
            tags[i] = "JJ"
        elif opened and tag.startswith(("VB", "JJ")):
            goes_on = tags[i + 1].startswith(("NN", "JJ")) or tags[i + 1] == "VB"
            listed = tags[i : i + 3] in (["JJ", "CC", "JJ"], ["JJ", ",", "JJ"])
            describes = tag in ("VBN", "VBG", "VBD") or tag.startswith("JJ")
            noun = "NNS" if tag == "VBZ" else "NN"
            tags[i] = "JJ" if describes and (goes_on or listed) else noun
        opened = word in ("a", "an", "the") or (opened and tags[i] == "JJ")
    chunks = parser.find_chunks(
        [[w[0], t] for w, t in zip(found, tags[1:-1], strict=True)]
    )
    return [
        Word(word[0].lower(), word.span(), tag, chunk)
        for word, (_, tag, chunk, _) in zip(found, chunks, strict=True)
    ]


def noun_phrases(text: str, sentence: Span) -> Iterator[list[Word]]:
    """The phrases that name a thing, and do not deny that it is there."""
    phrases: list[list[Word]] = [[]]
    denied = False
    for word in parse(text, sentence):
        if NEGATION.fullmatch(word.text) or word.text in ("but", ";"):
            denied = word.text not in ("but", ";")
        if word.chunk != "I-NP" or word.tag in ("DT", "PRP", "PRP$"):
            phrases.append([])
        if word.chunk.endswith("NP") and word.tag != "CC" and not denied:
            phrases[-1].append(word)
    for phrase in filter(None, phrases):
        head = phrase[-1]
        is_label = text.startswith((":", "*"), head.span[1])
        is_noun = head.tag.startswith("NN") and re.fullmatch(r"[a-z-]{2,}", head.text)
        if is_noun and not is_label and not NOT_OBJECT.fullmatch(head.text):
            yield phrase


def phrase_claims(text: str, phrase: list[Word], sentence: Span) -> Iterator[Claim]:
    """From "two red cups": there are cups, there are two, and they are red."""
    *before, head = phrase
    colours = [word for word in before if COLOUR.fullmatch(word.text)]
    left_out = VAGUE | {word.text for word in colours} | (SHADES if colours else set())
    kept = [w.text for w in before if w.tag in ("JJ", "NN") and w.text not in left_out]
    name = " ".join([*kept, head.text])
    if head.tag == "NNS":
        question = f"Are there any {name} in the image?"
    elif phrase[0].tag in ("DT", "CD", "PRP$"):
        question = f"Is there {english.a(name)} in the image?"
    else:
        question = f"Is there any {name} in the image?"
    yield Claim("object", question, "yes", (phrase[0].span[0], head.span[1]), sentence)
    for word in before:
        if head.tag == "NNS" and 1 < (first_number(word.text) or 0) <= 20:
            question = f"How many {name} are there?"
            yield Claim("count", question, word.text, word.span, sentence)
        elif colours == [word]:
            # Half of "black and white" or "dark blue" is no claim of its own.
            previous = text[: word.span[0]].lower().split()[-1:]
            if not any(w in {"and", "or", *SHADES} or w[-1] == "," for w in previous):
                question = f"What is the color of the {name}?"
                yield Claim("colour", question, word.text, word.span, sentence)


def first_number(text: str) -> int | None:
    for word in re.findall(r"\w+", text.lower()):
        if word in NUMBERS or word.isdecimal():
            return NUMBERS[word] if word in NUMBERS else int(word)
    return None


YES_NO = re.compile(
    r"(is|are|was|were|do|does|did|has|have|can|could|will|would)\b"
    r"(?! you (?!see an? |see any ))",  # "Can you describe it?" wants more than a yes
    re.IGNORECASE,
)


def question_kind(prompt: str) -> str:
    """One of "yes/no", "count", "answer" (any other question) and "description"."""
    question = next((s for s in sentences(prompt) if s.endswith("?")), prompt).strip()
    offers_a_choice = re.search(r"^(?!\w+ there).*(?<!yes) or ", question, re.I)
    if YES_NO.match(question) and not offers_a_choice:
        return "yes/no"
    if re.search(r"\bhow many\b|^count\b", question, re.I):
        return "count"
    names_a_thing = any(noun_phrases(question, (0, len(question))))
    is_request = re.search(r"\b(describe|tell)\b", question, re.I)
    is_question = question.endswith("?") and not is_request
    return "answer" if is_question and names_a_thing else "description"


def stated_count(text: str) -> int | None:
    """The first number, or 0 if a denial comes before it: "There are no dogs"."""
    for word in re.findall(r"[\w'’]+", text.lower()):
        if (count := 0 if NEGATION.fullmatch(word) else first_number(word)) is not None:
            return count
    return None


def find_claims(prompt: str, text: str) -> list[Claim]:
    """A short answer is one claim. A description makes some for each thing it names."""
    kind, spans, whole = question_kind(prompt), sentence_spans(text), (0, len(text))
    if not spans:
        return []
    if kind == "yes/no":
        return [Claim(kind, prompt, "yes", whole, whole)]
    if kind == "answer" and len(spans) == 1:
        return [Claim(kind, prompt, text, whole, whole)]
    if kind == "count" and len(spans) == 1 and stated_count(text) is not None:
        return [Claim(kind, prompt, str(stated_count(text)), whole, whole)]
    claims = [
        claim
        for start, end in spans
        if not HEADING.fullmatch(text[text.rfind("\n", 0, start) + 1 : end])
        for phrase in noun_phrases(text, (start, end))
        for claim in phrase_claims(text, phrase, (start, end))
    ]
    # One question cannot test both "a red cup" and "a blue cup".
    return [
        claim
        for claim in claims
        if all(c.value == claim.value for c in claims if c.question == claim.question)
    ]
