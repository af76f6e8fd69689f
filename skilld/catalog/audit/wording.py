"""Checks of a description's words, and a shorter one made of them."""

import re
from collections.abc import Iterator
from typing import Final

from skilld.catalog.audit.findings import Finding
from skilld.catalog.warnings import quoted

# A trigger phrase says nothing until about two more words have followed it.
MIN_CONDITION_CHARS: Final = 10
MIN_SUGGESTED_WORDS: Final = 3
MAX_CHECKED_CHARS: Final = 4000

_FILLER = r"(?: (?:this|it|skill|only|proactively|automatically))*"
_TRIGGER = re.compile(
    rf"\b(?:use[ds]?|invoked?|activate[ds]?|apply|load|trigger(?:s|ed)?){_FILLER}"
    r" (?P<when>when(?:ever)?|if|before|after)\b"
    rf"|(?:(?:^|(?<=[.!;] ))use|\bshould be used){_FILLER} (?P<what>for|to|during)\b"
    r"|\btriggers?(?: phrases| words)?(?: on\b| include\b|:)"
    # Chinese: "suited to", "triggers", "when the user".
    r"|\u9002\u7528\u4e8e|\u89e6\u53d1|\u5f53\u7528\u6237",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)(?<!\bDr)(?<!\b[A-Z])[.!?][\"')\u201d]?(?= [^a-z])"
    r"|[\u3002\uff01\uff1f](?=.)"
)
_FULL_STOP = re.compile(r"[.\u3002\u0964][\"')\u201d]?$")
_MARKETING = re.compile(
    r"\b(powerful|comprehensive|seamless(?:ly)?|advanced|robust|ultimate|revolutionary|effortless(?:ly)?"
    r"|(?:cutting|bleeding)[- ]edge|state[- ]of[- ]the[- ]art|(?:world|best[- ]in)[- ]class"
    r"|blazing(?:ly)?|game[- ]changing|supercharged?|stunning|amazing)\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"[,;:] | [-\u2013\u2014(]| (?:or|and|with|that|which|using|including|across|for) "
)
_DANGLING = re.compile(
    r"\b(a|an|the|to|of|in|on|for|with|or|and|is|are|any|needs?|wants?|asks?|says|mentions)$",
    re.IGNORECASE,
)
_THE_USER = re.compile(r"(?:the |a )?users? (?:wants?|needs?|asks?)(?: you)? to ", re.IGNORECASE)


def lost_trigger(description: str, kept_chars: int) -> Finding | None:
    """The first phrase that says when to use the skill, if the cut takes it or what it says."""
    trigger = _TRIGGER.search(_flat(description))
    if trigger is None or trigger.end() + MIN_CONDITION_CHARS <= kept_chars:
        return None
    words = quoted(trigger.string[trigger.start() :])
    message = f"the model never sees {words}, which starts at character {trigger.start() + 1:,}"
    return Finding("lost-trigger", message, description)


def style(name: str, description: str) -> Iterator[Finding]:
    """One plain sentence that does not spend its room on the name."""
    text = _flat(description)
    if ends := len(_SENTENCE_END.findall(text)):
        yield Finding("many-sentences", f"{ends + 1} sentences, where one is wanted", description)
    if not _FULL_STOP.search(description[-2:]):
        yield Finding("no-full-stop", "it does not end with a full stop", description)
    if _repeats(name, text):
        yield Finding(
            "repeats-name", "it repeats the name, which the line already has", description
        )
    if words := dict.fromkeys(word.lower() for word in _MARKETING.findall(text)):
        yield Finding("marketing", f"marketing words: {', '.join(words)}", description)


def suggestion(description: str, max_chars: int) -> str | None:
    """The trigger alone, ended at a clause so that it fits; None if that leaves no sense."""
    text = _flat(description)
    trigger = _TRIGGER.search(text)
    word = trigger and (trigger["when"] or trigger["what"])
    if trigger is None or not word:
        return None
    opening = f"Use {word.lower().removesuffix('ever')} "
    condition = _SENTENCE_END.split(text[trigger.end() :].lstrip(" :"))[0].rstrip(".!? ")
    if request := _THE_USER.match(condition):
        opening, condition = "Use to ", condition[request.end() :]
    room = max_chars - len(opening) - 1
    fitting = (c for c in _openings(condition) if len(c) <= room and _stands_alone(c))
    return next((f"{opening}{clause}." for clause in fitting), None)


def _openings(condition: str) -> Iterator[str]:
    """Longest first. A list that is cut short gets an "or" before what is now its last item."""
    yield condition
    for end in reversed(list(_CLAUSE_END.finditer(condition))):
        clause = condition[: end.start()].rstrip(",")
        head, comma, last = clause.rpartition(", ")
        if clause.endswith("ing") and end[0] in (" with ", " for ", " and ", " or "):
            continue
        yield f"{head} or {last}" if comma and not last.startswith(("or ", "and ")) else clause


def _stands_alone(clause: str) -> bool:
    balanced = clause.count("(") == clause.count(")") and not any(clause.count(q) % 2 for q in '"`')
    return balanced and len(clause.split()) >= MIN_SUGGESTED_WORDS and not _DANGLING.search(clause)


def _repeats(name: str, text: str) -> bool:
    """A one-word name is often the subject itself, so it counts only as the opening word."""
    name_words, words = (" ".join(re.findall(r"[^\W_]+", part.lower())) for part in (name, text))
    if " " in name_words:
        return f" {name_words} " in f" {words} "
    return bool(name_words) and f"{words} ".removeprefix("the ").startswith(f"{name_words} ")


def _flat(description: str) -> str:
    return re.sub(r"\s", " ", description[:MAX_CHECKED_CHARS])
