"""A table's worker in one file outside the package."""

import json
import shutil
from pathlib import Path

import pytest
from servers import completion, in_turn, serving

from parl import ParlError
from parl.config.recipes import load_settings
from parl.serving.manifest import kept_settings

EXAMPLE = Path(__file__).parents[2] / "examples/extensions/worker.py"
WORKERS = ["worker.labels.kind=lookup", "worker.mail.kind=function"]
OWN = "worker.mail.function=worker.py:mail_worker"
DOCUMENTS = {
    "acme.md": "# Acme\n\nCity: Graz\n\nOrders go to sales@acme.example. We answer in a day.\n",
    "bolt.md": "# Bolt\n\nEmail: desk@bolt.example\n\nIts founder is at jo@bolt.example.\n",
    "cog.md": "# Cog\n\nWrite to a@cog.example or to b@cog.example.\n",
}


@pytest.fixture
def ask(parl):
    shutil.copy(EXAMPLE, ".")
    Path("documents").mkdir()
    for name, text in DOCUMENTS.items():
        Path("documents", name).write_text(text)
    plan = {"rows": ["Acme", "Bolt", "Cog"], "columns": [{"name": "email"}, {"name": "city"}]}

    def ask(*settings):
        with serving(in_turn(completion(None, ("fill_table", plan)))) as server:
            options = "--corpus=documents", f"--endpoint={server.url}", "--model=m", "--json"
            sets = (f"--set={setting}" for setting in (*WORKERS, *settings))
            return parl("run", "Email and city of Acme, Bolt and Cog", *options, *sets)

    return ask


def test_it_reads_the_cells_that_the_look_up_left_empty(ask):
    code, out, err = ask(OWN)
    assert code == 0, err
    result = json.loads(out)
    assert result["table"]["rows"] == [
        ["Acme", "sales@acme.example", "Graz"],
        ["Bolt", "desk@bolt.example", "not found"],
        ["Cog", "not found", "not found"],
    ]
    acme, bolt, cog = result["cells"][::2]
    assert (acme["worker"], acme["source"]["line"], bolt["worker"]) == ("mail", 5, "labels")
    assert (cog["why_empty"], cog["note"]) == ("doubtful", "the documents have several addresses")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("", "--set worker.mail.function="),
        ("worker.py:absent", "worker.mail.function: cannot load"),
        ("builtins:repr", "must return a parl.tables.workers.Worker"),
    ],
)
def test_a_wrong_function_is_named(ask, function, message):
    code, _, err = ask(f"worker.mail.function={function}")
    assert code == 1
    assert message in err


def test_a_function_is_never_ignored():
    with pytest.raises(ParlError, match='set kind to "function"'):
        load_settings(None, [OWN])


def test_an_export_keeps_its_kind_and_names_no_code():
    kept = kept_settings(load_settings(None, [*WORKERS, OWN]))
    assert kept["worker.mail.kind"] == "function"
    assert "worker.mail.function" not in kept
