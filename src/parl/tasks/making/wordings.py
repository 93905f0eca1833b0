"""The ways in which a question is put. Each split has wordings that the others never see."""

from random import Random

Wordings = dict[str, list[str]]

NARROW: Wordings = {
    "train": [
        "What is the {field} of {entity}?",
        "what's the {field} of {entity}",
        "What is {entity}'s {field}?",
        "Find the {field} of {entity}.",
        "Give me the {field} for {entity}.",
        "{entity}: {field}?",
        "Look up the {field} of {entity}, please.",
        "I need the {field} of {entity}.",
        "For {entity}, what is the {field}?",
        "Tell me {entity}'s {field}.",
        "{field} of {entity}",
        "What do the documents give as the {field} in {entity}?",
        "Can you check the {field} for {entity}?",
        "Regarding {entity}, report the {field}.",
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
        "Make a table of the {fields} for each {noun}: {entities}.",
        "Tabulate the {fields} of {entities}.",
        "What is the {fields} of each {noun} here? {entities}",
        "For each {noun}, give the {fields}: {entities}",
        "List the {fields} for {entities} in a table.",
        "{entities}: I need the {fields} of each {noun}.",
        "Compare {entities} by {fields}.",
        "Build a table with the columns {noun}, {fields}. Rows: {entities}.",
        "give me a table of {fields} for {entities}",
        "Find the {fields} for every {noun} in this list: {entities}.",
        "Here is my list: {entities}. Look up the {fields} per {noun}.",
        "What are the {fields} of {entities}?",
        "Can you show the {fields} by {noun} for {entities}?",
        "I am writing a report on {entities}. Please collect their {fields}.",
        "Table, one row per {noun}, with {fields}:\n{entities}",
        "For {entities}, what is the {fields}? Answer as a table.",
        "I want to know the {fields} in {entities}. One line for each {noun}, thanks.",
        "Fill in the {fields} for the following: {entities}",
        "Go through {entities} and note each {noun}'s {fields}.",
        "Using the documents, get the {fields} of these: {entities}.",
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
        'What is the {field} of the {noun} whose {clue} is "{value}"?',
        'One {noun} has the {clue} "{value}". Find its {field}.',
        'Give the {field} for the {noun} with {clue} "{value}".',
        'Find the {noun} that has "{value}" as its {clue}, and tell me its {field}.',
        'Where the {clue} is "{value}", what is the {field}?',
    ],
    "validation": ['I know only the {clue}: "{value}". What is that {noun}\'s {field}?'],
    "test": [
        'Which {field} belongs to the {noun} whose {clue} reads "{value}"?',
        'A {noun} lists its {clue} as "{value}". I need its {field}.',
    ],
}
REVEALED: Wordings = {
    "train": [
        "For each {noun} in the {link} of {entity}, give the {fields}.",
        "Look up {entity}'s {link}, then make a table of the {fields} for each {noun} there.",
        "Tabulate the {fields} of every {noun} listed under {link} for {entity}.",
        "Which are the {link} of {entity}? Give each {noun} with its {fields}.",
        "I need the {fields} per {noun} among {entity}'s {link}.",
    ],
    "validation": ["Start from the {link} of {entity} and report each {noun}'s {fields}."],
    "test": [
        "Take the {link} of {entity}. Draw up a table with the {fields} of each {noun}.",
        "Show the {fields} for every {noun} that appears in {entity}'s {link}.",
    ],
}


def field_phrase(field: str, rng: Random) -> str:
    """`Area > total` as "area total" or "total area", mostly in lower case."""
    parts = [part.strip().replace("_", " ") for part in field.replace("|", " ").split(">")]
    if len(parts[-1].split()) <= 2 and rng.random() < 0.5:
        parts.reverse()
    # A label may repeat the one above it.
    parts = [part for part in parts if not any(part != it and part in it for it in parts)]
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
