"""A column's heading as a question for a reader, and as a claim for a checker."""

import re

from parl.tables.plan import ITEM, Job

_PASSIVE = re.compile(r"\w+(?:ed|en|wn|de|lt|ld|orn|un) (?:at|in|by|on|to|for|from|with|as)")
_OF_PLACE = re.compile(r"^(?:place|site)\b|\b(?:place|site|location|at|in)$")
_SITE = re.compile(r"city|town|location")  # alone, of the row itself
_OF_AGENT = re.compile(r"\b(?:by|\w{3,}(?:er|or|ist))$")
AUXILIARY = r"(?i)^(is|are|was|were|do|does|did|has|have|can|may|must|will|shall) "
_PRONOUN = rf"(?:{re.escape(ITEM)}|it|they|he|she|there|(?:the|this) \w+)"


def asks_where(job: Job) -> bool:
    return job.type in ("name", "text") and bool(_OF_PLACE.search(_heading(job)))


def question_of(job: Job, subject: str) -> str:
    if ITEM in job.question:
        return job.question.replace(ITEM, subject or "it")
    if question := _own_question(job):
        return f"{subject}: {question}" if subject else question
    if _SITE.fullmatch(heading := _heading(job)):
        return f"Where is {subject or 'it'}?"
    word = "When" if job.type == "date" else "What"
    word = "Where" if asks_where(job) else word
    word = "Who" if job.type == "name" and _OF_AGENT.search(heading) else word
    if _PASSIVE.fullmatch(heading):
        verb = heading.rpartition(" ")[0] if word in ("When", "Where") else heading
        return f"{word} was {subject or 'it'} {verb}?"
    opening = "What are" if job.type == "list" else f"{word} is"
    return f"{opening} the {heading} of {subject}?" if subject else f"{opening} the {heading}?"


def claim_of(job: Job, subject: str, value: str) -> str:
    """That the cell has this value. Empty if the heading is a question, which makes no claim."""
    if job.name.strip().endswith("?"):
        return ""
    if _SITE.fullmatch(heading := _heading(job)):
        return f"{subject or 'It'} is in {value}."
    if _PASSIVE.fullmatch(heading):
        return f"{subject or 'It'} was {heading} {value}."
    verb = "are" if job.type == "list" else "is"
    return f"The {heading}{f' of {subject}' * bool(subject)} {verb} {value}."


def affirmation_of(job: Job, subject: str) -> str:
    """That a yes/no cell is yes."""
    question = _own_question(job)
    is_open = question != job.name.strip() and not re.match(AUXILIARY, question)  # "What are…?"
    text, name = (_heading(job) if is_open else question).rstrip("? "), subject or "It"
    if asked := re.fullmatch(rf"{AUXILIARY}(?:({_PRONOUN}) )?(.+)", text):
        verb, who, rest = asked.groups()
        who = name if not who or who.casefold() in (ITEM, "it", "he", "she") else who.capitalize()
        return f"{who} {verb.lower()} {rest}.".replace(ITEM, name)
    if re.search(r"(?:ed|ble|ant|free)(?: |$)", text):
        return f"{name} is {text}."
    return f"There {'are' if text.endswith('s') else 'is'} {text}."


def _own_question(job: Job) -> str:
    return job.question or job.name.strip() * job.name.strip().endswith("?")


def _heading(job: Job) -> str:
    """Without the capitals of a title, but with those of an abbreviation."""
    heading = " ".join(job.name.replace("_", " ").split())
    return re.sub(r"\b[A-Z][a-z]+\b", lambda word: word[0].lower(), heading)
