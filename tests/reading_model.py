"""A scripted model at an endpoint that fills in tables from a corpus, a sub-agent for each row."""

import re

from servers import completion


def reading_model(route, body):
    _, question, *later = (message["content"] for message in body["messages"])
    table = re.fullmatch(r"Make a table of the (.*) for each \w+: (.*)\.", question)
    if table and later:
        return completion(f"name | {table[1].replace(' and ', ' | ')}\n--- | ---\n{{{{1}}}}")
    if table:
        prompt = " | ".join(f"{{item}} {field}" for field in table[1].split(" and "))
        call = {"agent": "reader", "prompt": prompt, "items": table[2].split(", ")}
        return completion(None, ("assign_each", call))
    if not later:
        return completion(None, ("search", {"query": question}))
    values = re.findall(r"(?m)^(?:Terms > )?(?:City|Lead time): (.*)", later[-1])
    return completion(" | ".join(values) or "not found")
