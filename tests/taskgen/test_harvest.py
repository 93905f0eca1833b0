"""Tasks from documents alone."""

import json
import re
from pathlib import Path

from servers import completion, serving

from parl.corpus.documents import Document
from parl.taskgen.harvest import harvest

NAMES = ["Acme", "Borealis", "Corvo", "Dunlin", "Elva", "Fjord"]


def test_shared_fields_are_kept_and_rare_or_disputed_ones_are_not():
    sheet = "# Supplier sheet\n\n## Contact\n**Phone:** 55{0}\n"
    documents = [Document(name, name, sheet.format(n)) for n, name in enumerate(NAMES)]
    documents[0] = Document("Acme", "Acme", sheet.format(0) + "Motto: Go")
    documents.append(Document("later", "Fjord", "Phone: 999"))
    assert harvest(documents) == {name: {"Phone": f"55{n}"} for n, name in enumerate(NAMES[:5])}


def test_sections_and_table_rows_are_subjects_too():
    sections = "".join(f"## {name}\nDefault: {n}\n" for n, name in enumerate(NAMES))
    rows = "".join(f"| P{n} | {n}.50 | Box {n} |\n" for n in range(5))
    text = f"# Manual\n{sections}# Parts\n| part | price | place |\n|-|-|-|\n{rows}"
    found = harvest([Document("m", "m", text)])
    assert (found["Corvo"], found["P3"]) == ({"Default": "2"}, {"price": "3.50", "place": "Box 3"})
    assert len(found) == 11


def test_a_label_that_common_sections_repeat_is_named_after_its_section():
    text = "## Sales\nPhone: 1{0}\n## Support\nPhone: 2{0}"
    found = harvest([Document(name, name, text.format(n)) for n, name in enumerate(NAMES)])
    assert found["Corvo"] == {"Sales > Phone": "12", "Support > Phone": "22"}


def write_stories(count=30):
    Path("documents").mkdir()
    for n in range(count):
        story = f"The founder of Firm{n} was Person{n}. " + "It grew for many long years. " * 4
        Path(f"documents/Firm{n}.md").write_text(f"Staff: {n + 100}\n\n{story}")


def writer(route, body):
    """Invents Firm1's answer, gives Firm2's away, garbles Firm3's and misreads Firm4's."""
    case = json.loads(body["messages"][1]["content"])
    if "passages" in case:
        form = r"Person\d+" if "founder" in case["question"] else r"(?<=Staff: )\d+"
        word = re.findall(form, case["passages"])[0]
        return completion(json.dumps({"answer": word.replace("Person4", "Nobody")}))
    if "name" in case:
        return completion(json.dumps({"question": f"How many work at {case['name']}?"}))
    firm, n = case["subject"], case["subject"][4:]
    reply = {"question": f"Who is the founder of {firm}?", "answer": f"Person{n}"}
    reply |= {"1": {"answer": "Ada"}, "2": {"question": "Was it Person2?"}}.get(n, {})
    return completion("[" if n == "3" else f"```json\n{json.dumps(reply)}\n```")


def test_a_model_writes_questions_that_are_checked_within_a_cap_and_never_paid_twice(parl):
    write_stories()
    with serving(writer) as chat:
        command = ["make-tasks", "--corpus=documents", "--out=tasks", "--questions=30"]
        command += [f"--endpoint={chat.url}", "--model=m", "--set=teacher.input_price=10000"]
        command += ["--set=endpoints.concurrency=1"]
        code, _, err = parl(*command, "--set=spending.cap=10")
        assert (code, Path("tasks").exists()) == (1, False)
        assert "goes on from them" in err
        assert len(chat.seen) == 10  # at 1 each
        code, out, _ = parl(*command, "--set=spending.cap=1000")
    prompts = [json.dumps(body["messages"]) for _, _, body in chat.seen]
    assert (code, len(set(prompts))) == (0, len(prompts))
    lines = [line for path in Path("tasks").glob("*.jsonl") for line in path.open()]
    written = [task for task in map(json.loads, lines) if "label" in task]
    prose = {task["answer"] for task in written if task["kind"] == "prose"}
    assert prose == {f"Person{n}" for n in (0, *range(5, 30))}
    assert {task["label"] for task in written} == {"model-labelled by m"}
    reworded = [task for task in written if task["kind"] == "paraphrase"]
    assert {int(task["answer"]) - int(task["item"][4:]) for task in reworded} == {100}
    for fate in ("not in the passage", "gives its answer away", "second reading differs"):
        assert fate in out
    assert "Who is the founder of" in out


def test_documents_without_fields_or_an_out_among_them_get_a_message(parl):
    write_stories(3)
    assert "--endpoint" in parl("make-tasks", "--corpus=documents", "--out=tasks")[2]
    inside = parl("make-tasks", "--corpus=documents", "--out=documents/tasks")
    assert "would find the answers" in inside[2]


def test_a_usual_value_is_kept_and_code_samples_give_no_fields():
    code = "```\ntry:\n    f({0})\nelse:\n    g({0})\nport: {0}\n```"
    texts = (f"Licence: {'MIT' if n else 'BSD'}\n\n{code.format(n)}" for n in range(10))
    found = harvest([Document(str(n), f"Tool{n}", text) for n, text in enumerate(texts)])
    assert found == {f"Tool{n}": {"Licence": "MIT" if n else "BSD"} for n in range(10)}
