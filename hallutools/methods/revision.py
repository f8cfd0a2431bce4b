"""Exported from notebooks/08_looking_again.ipynb: edit it there."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hallutools.methods.claims import (
    Claim,
    Span,
    english,
    first_number,
)
from hallutools.methods.decoding import HEADING
from hallutools.methods.sentences import LINE, sentence_spans
from hallutools.methods.verification import Check, content_words


@dataclass(frozen=True)
class Edit:
    about: str
    belief: float
    rule: str  # "keep", "remove", "modify", "add detail" or "hedge"
    value: str = ""  # the new words, where the rule brings any


def decide(claim: Claim, p: float, crops: Sequence[Check], confident: float) -> Edit:
    """The paper's rules, given the belief p in a claim and what the crops replied."""
    ranked = sorted(crops, key=lambda check: check.support)
    against, best = ranked[0], ranked[-1]
    if p >= confident:
        says_more = content_words(claim, claim.value) < content_words(claim, best.reply)
        if claim.kind != "count" and says_more and best.support >= confident:
            return Edit(claim.question, p, "add detail", best.reply)
        return Edit(claim.question, p, "keep")
    if p <= 1 - confident and claim.kind == "object":
        return Edit(claim.question, p, "remove")
    if p <= 1 - confident and against.support < 0.5:
        return Edit(claim.question, p, "modify", against.reply)
    return Edit(claim.question, p, "hedge")


def decide_yes_no(claim: Claim, p: float, draft: str, confident: float) -> Edit:
    """Here p is the belief in yes, whichever the draft said."""
    if 1 - confident < p < confident:
        hedged = "Yes, probably." if p > 0.5 else "No, probably not."
        return Edit(claim.question, p, "hedge", hedged)
    denies = re.search(r"^([^.]* )?(No|no|not),?([. ]|$)", draft)
    if (re.match(r"[Yy]es\b", draft) and not denies) if p > 0.5 else denies:
        return Edit(claim.question, p, "keep")
    return Edit(claim.question, p, "modify", "Yes." if p > 0.5 else "No.")


def continuing(words: str) -> str:
    """The words as they would be written in the middle of a sentence."""
    return re.sub(r"^(?!I\b)[A-Z](?![A-Z])", lambda first: first[0].lower(), words)


def reword(claim: Claim, edit: Edit, draft: str) -> tuple[Span, str]:
    """Which characters of the draft to replace, and with what."""
    (start, end), words = claim.span, draft[slice(*claim.span)]
    if claim.kind == "yes/no":
        new = edit.value
    elif edit.rule != "hedge":
        new = continuing(edit.value).rstrip(".")
        if claim.kind == "count":
            new = str(english.number_to_words(str(first_number(new))))
        new += "." if claim.span == claim.sentence else ""
    elif claim.kind != "object":
        new = f"possibly {continuing(words)}"
    elif article := re.match(r"(an?|the)\b", words, re.I):
        end, new = start + article.end(), f"what appears to be {article[0].lower()}"
    else:
        start, new = end, " (possibly)"
    opens_sentence = start == claim.sentence[0]
    return (start, end), new[:1].upper() + new[1:] if opens_sentence else new


UNSURE = "I could not confirm what the image shows."


def remove_sentences(text: str, starts: set[int]) -> str:
    """Drop the sentences that start there, and what would be left dangling."""
    spans, gone = sentence_spans(text), []
    for i, (start, _) in enumerate(spans):
        refers_back = re.match(r"(It|Its|They|Their|He|His|She|Her)\b", text[start:])
        if start in starts or (refers_back and i - 1 in gone):
            gone.append(i)
    for start, end in (spans[i] for i in reversed(gone)):
        text = text[:start] + text[end:].lstrip(" ")
    lines: list[str] = []
    for line in reversed(text.splitlines()):
        below = next(filter(None, lines), "#")
        is_bare_marker = line.strip() and not LINE.sub(r"\1", line)
        heads_nothing = HEADING.fullmatch(line.strip()) and below.startswith("#")
        if not is_bare_marker and not heads_nothing:
            lines.insert(0, line.rstrip())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def revise(draft: str, claims: Sequence[Claim], edits: Mapping[str, Edit]) -> str:
    """Apply the latest edit of each claim. `edits` goes by the claim's question."""
    rules = {c: edits[c.question].rule for c in claims if c.question in edits}
    doomed = {claim.sentence[0] for claim, rule in rules.items() if rule == "remove"}
    changes: dict[object, tuple[Span, str]] = {}
    for claim, rule in rules.items():
        if rule != "keep" and claim.sentence[0] not in doomed:
            key = claim.question if rule == "hedge" else claim  # one hedge is enough
            changes.setdefault(key, reword(claim, edits[claim.question], draft))
    text = draft
    for (start, end), new in sorted(changes.values(), reverse=True):
        text = text[:start] + new + text[end:]
        doomed = {at + (len(new) - end + start) * (at > start) for at in doomed}
    text = (remove_sentences(text, doomed) or UNSURE) if doomed else text
    for _, new in changes.values():  # "a red cup" may now be "a orange cup"
        if word := re.match("[a-z]+", new):
            text = re.sub(
                rf"\b([Aa])n? {word[0]}\b", rf"\1{english.a(word[0])[1:]}", text
            )
    return text
