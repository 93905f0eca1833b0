"""What the span reader learns from: columns' headings asked of short passages, half in vain."""

import json
import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from parl.cells import ColumnType
from parl.corpus.words import stems_of
from parl.tables.plan import Job
from parl.tables.values import typed_spans

# The fields that benchmarks/prose.py measures, in any wording. No lesson asks for one.
MEASURED = re.compile(
    r"(?i)\b(?:birth|born|foaled|death|die[ds]?\b|dead|kill|citizen|national|country for|origin$"
    r"|home ?town|educat|alma|stud(?:y|ied)|graduat|attend|publication|published|releas|perform"
    r"|artist|s[aiu]ng|label|direct|incept|found|establish|form(?:ed|ation)|start time|govern"
    r"|laws?\b|jurisdiction|agreement|contract\b|parties|renew|audit)"
)
# Their sentences seldom state them.
_UNSTATED = re.compile(
    "illustrator|editor|casualty|classification|synonym|parent peak|reservoir|competition|season"
    "|creator|tracklist|main subject|depicts|languages spoken|instrumentation|followed by"
    "|Member of|part of"
)
_PHRASES = tomllib.loads(Path(__file__).with_name("span_phrases.toml").read_text(encoding="utf-8"))
_MONTHS = "January February March April May June July August September October November December"
_SECTIONS = ["General", "Background", "Other Matters", "Overview", "Notes", "Scope", "Details"]
_KIN = {
    "person": ["brother", "father", "daughter", "rival", "teacher", "successor"],
    "thing": ["predecessor", "sister project", "rival", "replacement", "neighbour"],
}
_FUNCTION_WORDS = re.compile(
    r"(?i)wh\w+|how|many|much|d(?:o|id|oes)|w(?:as|ere)|is|are|ha[sdv]e?|been|be|the|an?|of|to|in"
    r"|on|for|by|with|at|from|as|and|or|that|this|it|its|his|her|their|name|kind|type|called|year"
)


@dataclass(frozen=True)
class Lesson:
    topic: str  # lessons are held out by it, so that they have new headings
    job: Job
    subject: str
    passage: str
    answer: str  # empty if the passage has none
    title: str = ""


@dataclass(frozen=True)
class Fact:
    """A sentence in which S and O stand for the subject, and the values that it gives."""

    topic: str
    sentence: str
    values: dict[str, str]  # by heading; empty where the sentence leaves that out


class Lessons:
    def __init__(self, data: Path, seed: int) -> None:
        self._random = random.Random(seed)
        files = sorted((data / "infotabs/data/tables/json").glob("*.json"))
        self._boxes = [_infobox(json.loads(file.read_text(encoding="utf-8"))) for file in files]
        self._people = self._values("Spouse(s)", "Starring", "Edited by", "Breeder")
        self._firms = self._values("Owner", "Manufacturer", "Operator", "Distributed by")
        self._places = self._values("Residence", "Location", "Headquarters", "Capital", "Venue")
        self._things = [box["title"][0] for box in self._boxes if not _is_person(box)]
        self._triples = defaultdict(list)
        for file in sorted(data.glob("Text2KGBench/data/wikidata_tekgen/train/*.jsonl")):
            self._triples[file.name] += map(json.loads, file.read_text("utf-8").splitlines())
        self._questions = list(_questions(data))

    def __iter__(self) -> Iterator[Lesson]:
        kinds = [
            self._event,
            self._opening,
            self._paper,
            self._infobox,
            self._triple,
            self._question,
        ]
        while True:
            lesson = self._random.choices(kinds, [20, 14, 5, 14, 32, 22])[0]()
            if not lesson or MEASURED.search(f"{lesson.job.question or lesson.job.name}"):
                continue
            # The worker never asks for a date or a number where there is none.
            if (
                lesson.answer in lesson.passage
                and typed_spans(lesson.passage, lesson.job.type) != []
            ):
                yield lesson

    def _values(self, *fields: str) -> list[str]:
        values = {value for box in self._boxes for field in fields for value in box.get(field, ())}
        return sorted(value for value in values if re.fullmatch(r"[A-Z][\w ,.&-]{3,32}", value))

    def _date(self) -> str:
        year, day = self._random.randint(1780, 2024), self._random.randint(1, 28)
        month = self._random.choice(_MONTHS.split())
        forms = [f"{day} {month} {year}", f"{month} {day}, {year}", f"{month} {year}", str(year)]
        return self._random.choice(forms)

    def _event(self) -> Lesson | None:
        kind = self._random.choice(["person", "thing"])
        subject = self._random.choice(self._people if kind == "person" else self._things)
        events = self._random.sample(_PHRASES["events"][kind], 4)
        return self._told(subject, kind, [self._happening(event) for event in events])

    def _happening(self, event: str) -> Fact:
        pick, chance = self._random.choice, self._random.random
        verbs, nouns, agents = ([w.strip() for w in part.split(",")] for part in event.split(";"))
        verb, noun, plain = pick(verbs), pick(nouns), pick(verbs).lstrip("*")
        date = self._date() if chance() < 0.65 else ""
        place = pick(self._places) if chance() < 0.55 else ""
        has_agent = agents[0] and not verb.startswith("*") and chance() < 0.6
        agent = pick(pick([self._people, self._firms])) if has_agent else ""
        when = date and ("on " if len(date.split()) == 3 else "in ") + date
        parts = [when, place and pick(["in ", "in ", "at "]) + place, agent and f"by {agent}"]
        self._random.shuffle(parts)
        tail = " ".join(filter(None, parts)) or pick(["soon afterwards", "in secret", "at last"])
        action = verb[1:] if verb.startswith("*") else f"{pick(['was'] * 4 + ['shall be'])} {verb}"
        forms = [f"S {action} {tail}"] * 3
        if when and tail != when:
            forms.append(f"{when.capitalize()[:3]}{date}, S {action} {tail.replace(when, '')}")
        if not verb.startswith("*"):
            forms.append(f"{verb.capitalize()} {tail}, S soon drew notice")
        if agent:
            forms.append(f"{agent} {verb} O {tail.replace(f'by {agent}', '')}")
        values = {
            pick([f"date of {noun}", f"{noun} date", f"{noun} date", noun, f"{plain} on"])
            + ":date": date,
            pick([f"place of {noun}"] * 3 + [f"{noun} location", f"{plain} at"]) + ":name": place,
        }
        if agents[0]:
            values[pick([*agents, *agents, f"{plain} by"]) + ":name"] = agent
        return Fact(nouns[0], " ".join(pick(forms).split()), values)

    def _opening(self) -> Lesson:
        """An article's first sentence gives facts without naming them."""
        pick, chance = self._random.choice, self._random.random
        kind, making, makers = pick(_PHRASES["things"]).split("; ")
        subject, adjective = pick(self._things), pick([*_PHRASES["countries"].values()])
        first, last = sorted((self._date(), self._date()), key=lambda date: date[-4:])
        start, end = pick(_PHRASES["lifetimes"]).split("; ")
        maker = pick(pick([self._people, self._firms])) if chance() < 0.6 else ""
        adjective = adjective if chance() < 0.7 else ""
        has_year, has_end = chance() < 0.45, chance() < 0.5
        first, last = first[-4:] if has_year else first, last * (has_end and not has_year)
        started, beginning = start.split(", ")[0], start.split(", ")[1:]
        aside = "" if has_year else f" ({first} – {last})" if last else f" ({started} {first})"
        words = [subject + aside, "was a" if last else "is a", first * has_year, adjective, kind]
        sentence = " ".join(filter(None, [*words, maker and f"by {maker}"]))
        noun, ending = pick(making.split(", ") if has_year else beginning), pick(end.split(", "))
        columns = [
            ([f"date of {noun}", f"{noun} date", noun], "date", first),
            ([f"date of {ending}", f"{ending} date"], "date", last),
            (["country", "country of manufacture", "source country"], "name", adjective),
            (makers.split(", "), "name", maker),
            ([f"place of {noun}", f"place of {ending}", "insurer", "translator"], "name", ""),
        ]
        headings, type, answer = pick(columns)
        heading = pick(headings)
        later = self._happening(pick(_PHRASES["events"]["thing"][-12:-2])).sentence
        later = re.sub(r"\b[SO]\b(?!\.)", "it", later)
        passage = f"{sentence}. {later[0].upper()}{later[1:]}."
        job = Job(name=heading, type=type if chance() < 0.8 else "text")
        return Lesson(kind, job, subject, passage, answer)

    def _paper(self) -> Lesson:
        """A paper's own date, among those of other papers and of what it announces."""
        pick = self._random.choice
        kind, other = self._random.sample(_PHRASES["papers"], 2)
        date, firm = self._date() if self._random.random() < 0.65 else "", pick(self._firms)
        own = pick(_PHRASES["own_dates"]) if date else "This K is from F."
        rest = self._random.sample(_PHRASES["other_dates"], 2)
        parts = [own.replace("@", date), *(part.replace("@", self._date()) for part in rest)]
        names = {"K": kind.title(), "J": other.title(), "F": firm}
        passage = re.sub(r"\b[KJF]\b", lambda found: names[found[0]], " ".join(parts))
        job = Job(name=pick([f"{kind} date", f"date of {kind}"]), type="date")
        return Lesson(kind, job, "", passage, date)

    def _infobox(self) -> Lesson | None:
        pick, box = self._random.choice, self._random.choice(self._boxes)
        facts, fields = [], [field for field in box if field != "title"]
        for field in self._random.sample(fields, len(fields)):
            items = box[field][: pick([1, 4])]
            value = " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
            if field in _PHRASES["fields"]:
                headings, sentences = _PHRASES["fields"][field].split("; ")
                heading, sentence = pick(headings.split(", ")), pick(sentences.split("|"))
            elif self._random.random() < 0.3:
                heading = field.replace("(s)", "").lower()
                sentence = pick(
                    [f"The {heading} of O is V", f"S has V as {heading}", f"{field}: V"]
                )
            else:
                continue
            type = "list" if len(items) > 1 else _type_of(value)
            if len(value) < 90 and not re.search(r"\b[SO]\b", value):
                facts.append(
                    Fact(field, sentence.replace("V", value), {f"{heading}:{type}": value})
                )
        kind = "person" if _is_person(box) else "thing"
        return self._told(box["title"][0], kind, facts[:4]) if len(facts) > 2 else None

    def _told(self, subject: str, kind: str, facts: list[Fact]) -> Lesson:
        """The first fact is asked for. It may be left out, or be said of someone else."""
        pick, chance = self._random.choice, self._random.random
        asked, *others = facts
        column, answer = pick(list(asked.values.items()))
        heading, _, type = column.rpartition(":")
        pronouns = pick([("he", "him", "His"), ("she", "her", "Her")])
        pronouns = pronouns if kind == "person" else ("it", "it", "Its")
        is_unnamed, has_sections = chance() < 0.25, chance() < 0.25

        def said(fact: Fact, name: str = "") -> str:
            names = {"S": name or pronouns[0], "O": name or pronouns[1]}
            text = re.sub(r"\b[SO]\b(?!\.)", lambda found: names[found[0]], fact.sentence)
            text = f"{text[0].upper()}{text[1:].rstrip('.')}."
            if not has_sections:
                return text
            own = heading if fact is asked else next(iter(fact.values)).rpartition(":")[0]
            label = pick([own, own, f"{own} and {pick(_SECTIONS)}", f"{pick(_SECTIONS)}. {own}"])
            number = f"{self._random.randint(1, 20)}.{pick(['', 1, 2, 3])}"
            return (
                f"{number} {pick([label.title(), label.upper()])}{pick(['.', '.', ':', ''])} {text}"
            )

        told, luck = others[: pick([1, 2, 2, 3])], chance()
        if luck < 0.72:
            told.append(asked)
        else:
            answer = ""
        self._random.shuffle(told)
        has_title = not is_unnamed and chance() < 0.3
        first = "" if is_unnamed or has_title else subject
        sentences = [said(told[0], first), *map(said, told[1:])]
        if luck > 0.9 and not is_unnamed:
            other = pick(self._people if kind == "person" else self._things)
            sentences.append(
                said(asked, pick([other, f"{pronouns[2].lower()} {pick(_KIN[kind])} {other}"]))
            )
        job = Job(name=heading, type=type if chance() < 0.8 else "text")
        passage = " ".join(sentences)
        return Lesson(
            asked.topic, job, "" if is_unnamed else subject, passage, answer, subject * has_title
        )

    def _triple(self) -> Lesson | None:
        pick = self._random.choice
        triples = self._triples[pick(list(self._triples)[1:] + list(self._triples)[1:3])]
        triple, other = pick(triples), pick(triples)
        subject, sentence, heading = (
            triple["sub_label"],
            triple["sent"],
            triple["rel_label"].strip(),
        )
        found = re.search(re.escape(triple["obj_label"]), sentence, re.IGNORECASE)
        if len(sentence) > 330 or not sentence.isascii():
            return None
        if (luck := self._random.random()) < 0.75:
            if heading == "country of origin" and not found:
                found = re.search(
                    _PHRASES["countries"].get(triple["obj_label"], "American"), sentence
                )
            if not found or found[0] in subject or _UNSTATED.search(heading):
                return None
            if heading == "country of origin":
                heading = pick(["country", "producing country"])
            job = Job(name=heading, type=pick([_type_of(found[0])] * 3 + ["text"]))
            lesson = Lesson(heading, job, subject, sentence, found[0])
            if luck < 0.08 and subject in sentence and other["sub_label"] not in sentence:
                return replace(lesson, subject=other["sub_label"], answer="")
            return lesson
        heading = other["rel_label"].strip()
        stated = [each["rel_label"].strip() for each in triples if each["sent"] == sentence]
        cues = {stem[:5] for stem in stems_of(f"{heading} {_CUES.get(heading, '')}")}
        if (
            heading in stated
            or _UNSTATED.search(heading)
            or heading in _IMPLIED
            or cues & {stem[:5] for stem in stems_of(sentence)}
        ):
            return None
        return Lesson(
            heading, Job(name=heading, type=pick(["name", "name", "text"])), subject, sentence, ""
        )

    def _question(self) -> Lesson | None:
        question, context, start, answer = self._random.choice(self._questions)
        if MEASURED.search(question) or len(answer) > 120:
            return None
        sentences = list(re.finditer(r"(?s).+?(?:(?<=\w{3}[.!?]) (?=[A-Z])|$)", context))
        index = next((i for i, each in enumerate(sentences) if each.end() > start), 0)
        first = max(index - self._random.randint(0, 1), 0)
        kept, is_absent = sentences[first : first + 2], self._random.random() < 0.3
        if is_absent:
            kept = [
                each for each in sentences[max(index - 1, 0) : index + 2] if answer not in each[0]
            ]
        passage = "".join(each[0] for each in kept).strip()
        if not 0 < len(passage) < 480:
            return None
        job, subject = Job(name="value", type=_type_of(answer), question=question), ""
        words = [w for w in re.findall(r"[\w'-]+", question) if not _FUNCTION_WORDS.fullmatch(w)]
        if (
            0 < len(lower := [word for word in words if word.islower()]) <= 3
            and self._random.random() < 0.8
        ):
            job = Job(name=" ".join(lower), type=job.type)
            subject = " ".join(word for word in words if not word.islower())
        return Lesson(context[:40], job, subject, passage, "" if is_absent else answer)


# A sentence may give these without a label, so they are never asked in vain.
_IMPLIED = {
    "genre",
    "occupation",
    "sport",
    "country of origin",
    "part of",
    "parent taxon",
    "creator",
}
_IMPLIED |= {
    "position held",
    "Member of",
    "league",
    "military rank",
    "military branch",
    "main subject",
}
_CUES = {
    "screenwriter": "written wrote screenplay",
    "cast member": "star starring",
    "author": "written wrote by",
    "lyrics by": "written wrote",
    "composer": "written wrote music",
    "award received": "won",
    "filming location": "shot",
    "narrative location": "set",
    "based on": "adapted",
}


def _questions(data: Path) -> Iterator[tuple[str, str, int, str]]:
    """Each with its paragraph, and its answer's start and words."""
    for file in ("squad/data/dev-v2.0.json", "squad-du-split/test-v1.1.json"):
        for article in json.loads((data / file).read_text(encoding="utf-8"))["data"]:
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    for answer in asked["answers"][:1]:
                        yield (
                            asked["question"],
                            paragraph["context"],
                            answer["answer_start"],
                            answer["text"],
                        )
    for file in sorted(data.glob("TAT-QA/dataset_raw/*.json")):
        for report in json.loads(file.read_text(encoding="utf-8")):
            for asked in report["questions"]:
                if asked["answer_from"] == "text" and asked["answer_type"] == "span":
                    answer = asked["answer"][0]
                    for text in [p["text"] for p in report["paragraphs"] if answer in p["text"]][
                        :1
                    ]:
                        yield from [(asked["question"], text, text.index(answer), answer)] * 4


def _infobox(record: dict[str, Any]) -> dict[str, list[str]]:
    box = {}
    for field, items in record.items():
        values = [" ".join(re.sub(r"\(.*", "", item).split()).strip(",; ") for item in items]
        if (
            (values := list(filter(None, values)))
            and not MEASURED.search(field)
            and field != "Website"
        ):
            box[field.strip()] = values
    return {"title": record["title"]} | box


def _is_person(box: dict[str, list[str]]) -> bool:
    return bool(box.keys() & {"Occupation", "Occupation(s)", "Spouse(s)", "Known for", "Children"})


def _type_of(value: str) -> ColumnType:
    if typed_spans(value, "date") == [(0, len(value))]:
        return "date"
    if re.match(r"\W?\d", value):
        return "number"
    return "name" if value[0].isupper() and len(value.split()) < 7 else "text"
