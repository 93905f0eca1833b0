"""Expands a frame into a request, and writes down the plan as each slot is filled.

frames.toml describes the notation.
"""

import json
import re
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from parl.tables.plan import ITEM, THROUGH, Job, Plan
from parl.tasks.requests.wordings import (
    TYPES,
    Field,
    entries,
    everyday_fields,
    extended,
    fields,
    load,
    share,
)

_CHOICE = re.compile(r"\(([^()]*\|[^()]*)\)")
_SLOT = re.compile(r"<(\w+)>|\{([^{}]+)\}")
_HEADING = re.compile(r"\[(.+)\]")
_GROUPS = {
    "any": ("text", "name", "date", "number", "list"),
    "one": ("text", "name", "date", "number"),
    "word": ("text", "name"),
    "ordered": ("number", "date"),
}
_WIDER = 0.55  # of the frames and of the headings, where wider.toml is drawn from
_COMPOSED = 0.3  # more in effect, since a domain may have no field left of the wanted type


@dataclass(frozen=True)
class Request:
    text: str
    kind: str
    plan: Plan | None  # None where the orchestrator should decline


def draw_request(rng: Random, split: str, is_wider: bool = False) -> Request:
    """Validation and test have domains and frames that no other split has. `is_wider` adds the
    wordings of wider.toml."""
    domains, kinds = load("domains"), load("frames")["kinds"]
    wider = load("wider") if is_wider else {}
    draft = _Draft(rng, domains[rng.choice(share(domains, split))], wider)
    own = {name: kind | wider.get("kinds", {}).get(name, {}) for name, kind in kinds.items()}
    (kind,) = rng.choices(list(own), [k["weight"] for k in own.values()])
    spec = own[kind]
    if spec["frames"] != kinds[kind]["frames"] and rng.random() < _WIDER:
        text = draft.expand(rng.choice(entries(spec["frames"])))
    else:
        text = draft.expand(rng.choice(share(entries(kinds[kind]["frames"]), split)))
    text = text.replace("\\n", "\n")
    if not text.endswith("..."):
        text = re.sub(r"\.\.(?=\s|$)", ".", text)  # "Ltd." ends a sentence with one stop
    if rng.random() < 0.2 and not text.endswith(("Ltd.", "Inc.", "Co.")):
        text = re.sub(r"[.?]$", "", text)
    if rng.random() < 0.13:
        text = draft.expand("<lead>") + rng.choice("   \n") + text
    if rng.random() < 0.12:
        text += " " if text[-1] in ".?" else "\n"
        text += draft.expand("<table_tail>" if "answer" not in spec else "<tail>")
    if draft.lower:
        text = text.lower()
    if spec.get("rows") == "previous" or rng.random() < 0.008:
        text = draft.earlier() + text
    return Request(text, kind, None if kind == "decline" else draft.plan(spec))


class _Draft:
    def __init__(self, rng: Random, domain: dict[str, str], wider: dict[str, Any]) -> None:
        self.rng, self.domain, self.wider = rng, domain, wider
        self.words = extended(load("words")["lists"], wider.get("lists", {}))
        phrases = load("frames")["phrases"] | load("words")[domain["sort"]]
        self.phrases = extended(phrases, wider.get("phrases", {}))
        self.lower = rng.random() < 0.1
        self.title = rng.random() < 0.12
        self.names = rng.choice([domain["names"], "<row>"])
        nouns = rng.choices([domain["nouns"], "<noun>"], [3, 2])[0]
        singular, _, plural = self.expand(rng.choice(entries(nouns))).partition("/")
        self.nouns = {"n": singular, "N": plural or singular + "s"}
        self.parts: dict[str, Any] = {}
        self.columns: list[tuple[Field, dict[str, Any]]] = []
        self.current = -1

    def plan(self, spec: dict[str, Any]) -> Plan:
        copied = [(replace(f, name=self.copy(f.name)), use) for f, use in self.columns]
        columns = [
            Job(name=f.name, type=f.type, query=_query(f), question=_question(f), **use)
            for f, use in copied
        ]
        parts = {"rows": spec.get("rows", "all"), "answer": spec.get("answer", "table")}
        plan = Plan(columns=columns, **(parts | self.parts))
        # One cell is a value however it was asked for, so that like wordings get like plans.
        one_row = len(plan.rows) == 1 and THROUGH not in plan.rows[0] and not plan.via
        if one_row and len(columns) == 1:
            return plan.model_copy(update={"answer": "value"})
        return plan

    def copy(self, text: str) -> str:
        return text.lower() if self.lower else text

    def expand(self, template: str) -> str:
        while (chosen := _CHOICE.sub(self.choose, template)) != template:
            template = chosen
        # A clause reads badly before "of": "where it is based of Acme".
        return _SLOT.sub(self.fill, re.sub(r"\{(FF?)\}(?= of| per| by)", r"{\1:plain}", template))

    def choose(self, match: re.Match[str]) -> str:
        return self.rng.choice(match[1].split("|"))

    def fill(self, match: re.Match[str]) -> str:
        if name := match[1]:
            return self.expand(self.rng.choice(entries(self.phrases.get(name) or self.words[name])))
        slot, *args = match[2].split(":")
        return self.slot(slot, args)

    def slot(self, slot: str, args: list[str]) -> str:
        rng = self.rng
        match slot, args:
            case "int", [least, most]:
                return str(rng.randint(int(least), int(most)))
            case "lower", [name]:
                return self.expand(f"<{name}>").lower()
            case "n" | "N", []:
                self.parts.setdefault("key", self.copy(self.nouns[slot]))
                return self.nouns[slot]
            case "key", [noun]:
                self.parts.setdefault("key", self.copy(noun))
                return noun
            case "via", []:
                via = self.expand("<via>")
                self.parts["via"] = self.copy(via)
                return via
            case "vias", []:
                via = self.expand("<via>") + "s"
                self.parts["via"] = self.copy(via)
                return via
            case "X", []:
                return self.rows(1, block=False)
            case "XY", [joint]:
                return self.rows(2, block=False, joint=f" {joint} ")
            case "R" | "RR" | "RB", []:
                weights = [24 * (slot == "R"), 30, 28, 12, 4, 2, 1, 1, 0.5, 0.5, 0.3, 0.3]
                count = rng.choices([*range(1, 13), rng.randint(13, 36)], [*weights, 3.5])[0]
                return self.rows(count, block=slot == "RB")
            case "RL", []:
                return self.rows(rng.randint(6, 24), block=False)
            case "F" | "FB" | "FF" | "G", _:
                return self.headings(slot, clauses=not args)
            case "f" | "a" | "pick", [group]:
                name = self.add(self.field(group))
                article = "an " if re.match("[aeio]|u[^ns]|hour", name.lower()) else "a "
                if re.search("[^su]s$", name):
                    article = ""
                return {"f": name, "a": article + name, "pick": ""}[slot]
            case "old", [group]:
                types = _GROUPS.get(group, (group,))
                for at, (field, _) in enumerate(self.columns):
                    if field.type in types and not field.question:
                        self.current = at
                        return field.name
                return self.add(self.field(group))
            case "it", []:
                return self.columns[self.current][0].name
            case "v", [comparison, *given]:
                value = given[0] if given else self.value(self.columns[self.current][0])
                self.where(comparison, value)
                return "" if given else value
            case "range", [joint]:
                field = self.columns[self.current][0]
                dated = field.type == "date"
                low = rng.randint(1950, 2020) if dated else rng.randint(1, 200)
                high = self.amount(str(low + rng.randint(1, 40)), field.values)
                self.where("at least", str(low))
                self.where("at most", high)
                return f"{low} {joint} {high}"
            case "sort", [order]:
                self.columns[self.current][1]["sort"] = order
                return ""
            case "one", []:
                self.parts["limit"] = 1
                return ""
            case "k", []:
                limit = self.parts["limit"] = rng.choice([2, 3, 3, 3, 4, 5, 5, 6, 7, 8, 10, 10, 20])
                spelled = entries(self.words["spelled"])
                return spelled[limit] if limit <= 10 and rng.random() < 0.5 else str(limit)
            case "say", [block, *item]:
                return self.natural(block, self.expand("{X}") if item == ["X"] else "".join(item))
            case "can", [form]:
                return self.ability(form)
        raise ValueError(f"a frame has the unknown slot {slot!r} with {args}")

    def where(self, comparison: str, value: str) -> None:
        self.columns[self.current][1].setdefault("where", {})[comparison] = self.copy(value)

    def add(self, field: Field) -> str:
        self.columns.append((field, {}))
        self.current = -1
        return field.name

    def unused(self, pool: tuple[Field, ...]) -> list[Field]:
        names = [field.name.lower() for field, _ in self.columns]
        queries = [field.query for field, _ in self.columns if field.query]
        return [f for f in pool if _heading(f).lower() not in names and f.query not in queries]

    def field(self, group: str) -> Field:
        types = _GROUPS.get(group, (group,))
        own = [f for f in self.unused(fields(self.domain["fields"])) if f.type in types]
        if self.wider and self.rng.random() < _WIDER:
            field = self.rng.choice([f for f in self.unused(everyday_fields()) if f.type in types])
        elif own and self.rng.random() > _COMPOSED:
            field = self.rng.choice(own)
        else:
            heads = [f for f in self.unused(fields(self.words["heads"])) if f.type in types]
            field = self.rng.choice(heads)
            name = self.expand("<heading>").replace("@", field.name)
            first, *rest = parts = name.split()
            camel = first + "".join(part.title() for part in rest)
            shapes = [name, camel, "_".join(parts), "-".join(parts), name.capitalize()]
            field = replace(field, name=self.rng.choices(shapes, [30, 2, 2, 1, 2])[0])
        if self.title and field.name.islower():
            return replace(field, name=field.name.title().replace(" Of ", " of "))
        return field

    def headings(self, slot: str, clauses: bool) -> str:
        """F may follow "the". G stands alone, so it may also be a clause. FF has two or more."""
        weights = [36 * (slot in ("F", "G")), 38, 18, 5, 2, 1]
        if self.columns:
            weights = [80, 17, 3, 0, 0, 0]
        written = []
        for at in range(self.rng.choices(range(1, 7), weights)[0]):
            luck = self.rng.random()
            if clauses and luck < 0.22 and (at or slot == "G"):
                written.append(self.expand("<clause_column>"))
            elif luck > 0.95:
                field = self.field("any")
                if self.rng.random() < 0.4:  # a stated type wins over the heading's own
                    field = replace(field, type=TYPES[self.rng.choice("tt#l")])
                written.append(f"{self.add(field)} ({field.type})")
            else:
                written.append(self.add(self.field("any")))
        return self.join(written, block=slot == "FB")

    def natural(self, block: str, item: str) -> str:
        """A phrasing such as "where {item} is [based]", which heads its column with "based"."""
        pool = fields(self.phrases["ask" if block == "direct" else block])
        field = self.rng.choice(self.unused(pool) or pool)
        name = self.add(replace(field, name=_heading(field)))
        phrase = field.question if block == "direct" else _HEADING.sub(name, field.name)
        if block == "direct":  # "how much X costs" is asked as "How much does X cost?"
            if not re.search(rf"\b{name}\b", phrase):
                self.columns[-1] = (replace(field, name=re.sub(r"s\b", "", name)), {})
            phrase = phrase.removesuffix("?")
        return self.expand(phrase.replace(ITEM, "\0")).replace("\0", item)

    def ability(self, form: str) -> str:
        """A yes/no column: "ship abroad" (do), "ships abroad" (does) or "insured" (be)."""
        be = form == "be"
        taken = [field.query for field, _ in self.columns]
        pool = [entry.split("/") for entry in entries(self.phrases["be" if be else "do"])]
        if form == "filter":  # there "have a warranty" asks for any value, as with other headings
            pool = [p for p in pool if not p[0].startswith("have ")]
        name, query = self.rng.choice([p for p in pool if p[1] not in taken] or pool)
        question = f"{'Is' if be else 'Does'} {ITEM} {name}?"
        if form == "does":
            verb, space, rest = name.partition(" ")
            ending = "es" if verb.endswith(("s", "sh", "ch")) else "s"
            name = ("has" if verb == "have" else verb + ending) + space + rest
        if found := re.fullmatch(r"(?:has|have) (?:an? )?(.+)", name):
            self.add(Field(found[1], "yes/no", query, question=question))
            return name
        return self.add(Field(name, "yes/no", query, question=question))

    def value(self, field: Field) -> str:
        if field.type == "number":
            if field.values == "%":
                return self.amount(str(self.rng.randint(1, 99)), "%")
            whole = field.values in ("", "people")  # mostly counts
            return self.amount(self.expand("<whole>" if whole else "<number>"), field.values)
        return self.expand(field.values or f"<{field.type}>")

    def amount(self, number: str, unit: str) -> str:
        if not unit or self.rng.random() < 0.3:
            return number
        if unit == "$":
            return self.expand("($@|$@|€@|£@|@ euros|@ USD|@ dollars)").replace("@", number)
        return number + unit if unit == "%" else f"{number} {unit}"

    def rows(self, count: int, block: bool, joint: str = "") -> str:
        names: list[str] = []
        while len(names) < count:
            shapes = self.names if self.rng.random() < 0.75 else "<row>"
            name = self.expand(shapes)
            # Next to a list's own "and", nobody could tell where such a name ends.
            unclear = " and " in name and count > 1 and len(names) >= count - 2
            if not unclear and name.lower() not in map(str.lower, names):
                names.append(name)
        listed = names if count < 3 else [names[0] + THROUGH + names[-1]]
        self.parts["rows"] = [self.copy(name) for name in listed]
        return joint.join(names) if joint else self.join(names, block)

    def join(self, items: list[str], block: bool) -> str:
        if block:
            mark = self.rng.choice(["- ", "- ", "* ", "• ", "", ""])
            return "".join(f"\n{mark}{item}" for item in items)
        if len(items) == 1:
            return items[0]
        joints = [(", ", " and "), (", ", ", and " if items[2:] else " and "), (", ", ", ")]
        between, last = self.rng.choices([*joints, ("; ", "; ")], [45, 20, 29, 6])[0]
        return between.join(items[:-1]) + last + items[-1]

    def earlier(self) -> str:
        """An earlier turn as the server quotes it. It may hold the column now computed on."""
        other = _Draft(self.rng, self.domain, self.wider)
        used = [f for f, use in self.columns if use and not f.question]
        field = used[0] if used and self.rng.random() < 0.6 else other.field("one")
        names = [other.expand(other.names) for _ in range(2)]
        asked = other.expand("<earlier>").replace("@", field.name).replace("%", " and ".join(names))
        table = [f"| name | {field.name} |", "|---|---|"]
        table += [f"| {name} | {other.value(field)} |" for name in names]
        user, reply = (json.dumps(t, ensure_ascii=False) for t in (asked, "\n".join(table)))
        return f"Earlier in this conversation:\nuser: {user}\nassistant: {reply}\n\n"


def _heading(field: Field) -> str:
    return found[1] if (found := _HEADING.search(field.name)) else field.name


def _query(field: Field) -> str:
    """The heading is searched for anyway, so the query adds other words where it has them."""
    own = re.findall(r"[a-z]+", field.name.lower())
    others = [word for word in field.query.split() if word not in own]
    return " ".join(others) if len(others) >= 2 else field.query


def _question(field: Field) -> str:
    plural = field.type == "list" and field.name.endswith("s") and len(field.name.split()) < 4
    return field.question or (f"What are the {field.name} of {ITEM}?" if plural else "")
