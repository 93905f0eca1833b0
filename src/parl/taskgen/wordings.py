"""The ways in which a question is put. Each split has wordings that the others never see.

Training's vary much, `[this|that]` being a choice, or a model learns the wordings by heart.
"""

import re
from random import Random

Wordings = dict[str, list[str]]

NARROW: Wordings = {
    "train": [
        "What is the {field} [of|for|in] {entity}?",
        "[what's|what is] the {field} of {entity}",
        "What is {entity}'s {field}?",
        "{get} the {field} [of|for|in] {entity}.",
        "{get} {entity}'s {field}.",
        "{entity}[:|,| -] {field}[?|]",
        "[For|In|As for|About] {entity}, [what is|what's|how about] the {field}?",
        "{field} [of|for|in] {entity}",
        "What do the [documents|files|sources] [give as|say about] the {field} in {entity}?",
        "[Can|Would|Will] you [check|find|confirm|look up] the {field} for {entity}?",
        "[Regarding|For|On] {entity}, [report|give|find] the {field}.",
        "[I am reading about|We are looking at|This is about] {entity}. {get} the {field}.",
        "What {field} does {entity} have?",
    ],
    "validation": [
        "Do you know the {field} of {entity}?",
        "In the case of {entity}, which {field} is listed?",
        "Please state {entity}'s {field}.",
    ],
    "test": [
        "I was wondering about the {field} of {entity}.",
        "Which {field} is recorded for {entity}?",
        "Take {entity}. What is its {field}?",
        "Could you get me {entity}'s {field}?",
    ],
}
# Without the noun, the first column is headed "name". No held-out wording leaves that unsaid.
TABLE: Wordings = {
    "train": [
        "[Make|Build|Create|Prepare|Write] a table [of|with] the {fields} for each {noun}: "
        "{entities}.",
        "[Tabulate|Compare|Compile|Collect] the {fields} [of|for|in] {entities}.",
        "What is the {fields} of each {noun} here?[ |\n]{entities}",
        "For [each|every] {noun}, [give|find|list] the {fields}: {entities}",
        "{get} the {fields} for {entities}[ in a table| as a table|, by {noun}|].",
        "{entities}[:|.] {get} the {fields} of each {noun}.",
        "[Compare|Tabulate|Line up] {entities} by {fields}.",
        "Build a table with the columns {noun}, {fields}. Rows: {entities}.",
        "[give me|i need|make] a table of {fields} for {entities}",
        "{get} the {fields} for [each|every] {noun} in this list:[ |\n]{entities}.",
        "[Here is my list:|The names are|We cover] {entities}. {get} the {fields} per {noun}.",
        "What are the {fields} of {entities}?",
        "[Can|Would] you [show|list|find] the {fields} by {noun} for {entities}?",
        "[I am writing a report on|We are studying|This is about] {entities}. "
        "{get} their {fields}.",
        "Table, one row per {noun}, with {fields}:\n{entities}",
        "For {entities}, what is the {fields}? Answer as a table.",
        "{get} the {fields} in {entities}. One line for each {noun}.",
        "Fill in the {fields} for the following: {entities}",
        "[Go through|Look at|Check] {entities} and [note|give|list] each {noun}'s {fields}.",
        "{get} the {fields} of these: {entities}.",
        "How do {entities} [compare on|differ in] {fields}?",
        "{get} {fields} for {entities}",
    ],
    "validation": [
        "Put together an overview of the {fields} for {entities}, by {noun}.",
        "Which {fields} does each {noun} have? The list: {entities}.",
        "Consider {entities}. Report the {fields} in a table, per {noun}.",
    ],
    "test": [
        "Draw up a table showing the {fields} of each {noun} among {entities}.",
        "My analysts asked about {entities}. For every {noun}, they want the {fields}.",
        "Could you gather the {fields} for each {noun} below?\n{entities}",
        "Summarise the {fields} across {entities}, with a row for each {noun}.",
    ],
}
CHAIN: Wordings = {
    "train": [
        'What is the {field} of the {noun} [whose {clue} is|with the {clue}] "{value}"?',
        '[One|Some|A certain] {noun} has the {clue} "{value}". {get} its {field}.',
        '{get} the {field} [of|for] the {noun} [with {clue}|whose {clue} is] "{value}".',
        'Find the {noun} that has "{value}" as its {clue}, and [tell me|give|look up] its {field}.',
        '[Where|If|When] the {clue} is "{value}", what is the {field}?',
        '"{value}" is the {clue} of [one|which] {noun}[?|.] {get} its {field}.',
        '[Identify|Work out|Search for] the {noun} with {clue} "{value}". What is its {field}?',
        'The {clue} is "{value}". {get} the {field} of the same {noun}.',
    ],
    "validation": ['I know only the {clue}: "{value}". What is that {noun}\'s {field}?'],
    "test": [
        'Which {field} belongs to the {noun} whose {clue} reads "{value}"?',
        'A {noun} lists its {clue} as "{value}". I need its {field}.',
    ],
}
REVEALED: Wordings = {
    "train": [
        "For [each|every] {noun} [in|among|on] the {link} of {entity}, "
        "[give|find|list] the {fields}.",
        "[Look up|Find|First get] {entity}'s {link}, then [tabulate|list] the {fields} per {noun}.",
        "[Look up|Check|Open] the {link} of {entity} and [give|add] the {fields} of each {noun}.",
        "{get} the {fields} of [each|every] {noun} [listed|named] under {link} for {entity}.",
        "[Which|What] are the {link} of {entity}? [Give|List] each {noun} with its {fields}.",
        "{get} the {fields} [per|of each|by] {noun} [among|in|from] {entity}'s {link}.",
        "[Go through|Use|Read] the {link} of {entity}[.|:] {get} each {noun}'s {fields}.",
        "{entity} has [some|several|a list of] {link}. {get} the {fields} for each {noun}.",
        "[Make|Build] a table of {fields}, one row per {noun} in the {link} of {entity}.",
        "What is the {fields} of each {noun} [in|from] the {link} of {entity}?",
    ],
    "validation": ["Start from the {link} of {entity} and report each {noun}'s {fields}."],
    "test": [
        "Take the {link} of {entity}. Draw up a table with the {fields} of each {noun}.",
        "Show the {fields} for every {noun} that appears in {entity}'s {link}.",
    ],
}

_GET = "[Give|Give me|Find|Get|List|Look up|Tell me|I need|I want|We need|Check|Please find|Fetch]"
_BEFORE = "[Hi! |Quick question. |Using the documents: |This is for a slide. |Next one: |OK. ]"
_AFTER = "[ Thanks.| Thank you!| Keep it short.| Use the documents.| It is for a report.]"
_PADDED_SHARE = 0.15


def draw(kind: Wordings, split: str, rng: Random) -> str:
    """One wording, with its choices made and its fields still to fill."""
    text = rng.choice(kind[split]).replace("{get}", _GET)
    if split == "train":
        text = _BEFORE * (rng.random() < _PADDED_SHARE) + text
        text += _AFTER * (text[-1] in ".?" and rng.random() < _PADDED_SHARE)
    return re.sub(r"\[(.*?)]", lambda choices: rng.choice(choices[1].split("|")), text, flags=re.S)


def field_phrase(field: str, rng: Random) -> str:
    """`Area > total` as "area total" or "total area", mostly in lower case."""
    parts = [part.strip().replace("_", " ") for part in field.replace("|", " ").split(">")]
    if len(parts[-1].split()) <= 2 and rng.random() < 0.5:
        parts.reverse()
    # A label may repeat the one above it.
    parts = [part for part in parts if not any(part != other and part in other for other in parts)]
    words = " ".join(dict.fromkeys(parts)).replace(":", "").replace(",", "").split()
    if rng.random() < 0.85:
        words = [word.lower() if word.istitle() else word for word in words]
    return " ".join(words).replace(" and ", " & ")  # or it would read as two fields


def listed(names: list[str], rng: Random, is_long: bool = False) -> str:
    """With semicolons wherever commas would be ambiguous."""
    if any("," in name for name in names) or (is_long and rng.random() < 0.2):
        return "; ".join(names)
    if is_long and rng.random() < 0.4:
        return ", ".join(names)
    *most, last = names
    joint = ", and " if any(" and " in name for name in names[-2:]) else " and "
    return ", ".join(most) + joint + last if most else last
