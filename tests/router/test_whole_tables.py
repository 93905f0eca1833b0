"""What the router takes from a column's table: profiles, the table pass and self-labels."""

import math
import random

import pytest
import torch
from torch.nn.functional import one_hot

from parl import ParlError
from parl.router import Annotator, profiles
from parl.router.labels import Labels
from parl.router.neighbours import Neighbours
from parl.router.self_labels import with_hints

TINY = {
    "input": {"encoder": "", "size": 16},
    "model": {"heads": 1, "head_size": 16},
    "specialists": {"count": 2, "epochs": 1},
    "gates": {"epochs": 1},
    "train": {"epochs": 4, "batch_size": 32, "learning_rate": 0.01},
}


def test_statistics_worked_by_hand():
    found = profiles.statistics([["12", "Ab c"]])[0].tolist()
    three, five, thirteen = math.log(3), math.log(5), math.log(13)
    sizes = [(three + five) / 2, thirteen / 2, three / 2, (math.log(2) + three) / 2]
    # Digits, capitals, letters, signs, capitalised words, plain numbers, fractions.
    shares = [0.5, 0.125, 0.375, 0, 0.25, 0.5, 0]
    spread = [(five - three) / 2, thirteen / 2, three / 2, five, thirteen, three, 0]
    assert found == pytest.approx([*sizes, *shares, *spread, *[1] * 6], abs=1e-6)


@pytest.mark.parametrize("cell", ["9" * 10_000, "1e999", "nan", "²³", "٣٤", " ", "\ud800", "-"])
def test_a_profile_is_finite_whatever_the_cells(cell):
    assert profiles.statistics([[cell, "1"]]).isfinite().all()
    assert profiles.comparisons([[cell], ["1"]], torch.ones(2, 3)).isfinite().all()


def test_comparisons_worked_by_hand():
    columns = [["1990", "2001", "2010", "x"], ["a", "b", "c", "d"], ["1995", "2002", "2010", "7"]]
    contents = torch.tensor([[1.0, 0], [0, 1], [2, 0]])
    # The last is above the first in two rows of four.
    assert profiles.comparisons(columns, contents).tolist() == [
        [0, 1, 0, 0.5],
        [0, 0, 0, 0],
        [1, 0, 0.5, 0],
    ]


def test_the_table_pass_equals_a_plain_loop_and_keeps_tables_apart():
    torch.manual_seed(0)
    neighbours = Neighbours(Labels({"type": "abc"}))
    for weights in (neighbours.together, neighbours.order, neighbours.repeat):
        weights.normal_()
    logits, expected = torch.randn(6, 3), []
    for table in logits.split([3, 1, 2]):
        for n, own in enumerate(table):
            before, after = table[:n].softmax(1).sum(0), table[n + 1 :].softmax(1).sum(0)
            own = own.clone()
            for other in range(3):
                earlier, later = min(before[other], 1), min(after[other], 1)
                own += min(before[other] + after[other], 1) * neighbours.together[other]
                own += earlier * neighbours.order[other] - later * neighbours.order[:, other]
                own[other] += earlier * neighbours.repeat[0] + later * neighbours.repeat[1]
            expected.append(own)
    found = neighbours(logits, torch.tensor([0, 1, 2, 0, 0, 1]))
    torch.testing.assert_close(found, torch.stack(expected))


def test_the_table_pass_learns_which_of_two_look_alikes_comes_first():
    neighbours, places = Neighbours(Labels({"type": ["fax", "phone"]})), torch.arange(200) % 2
    neighbours.fit(torch.full((200, 2), 0.5), one_hot(1 - places).float(), places)
    assert neighbours(torch.zeros(2, 2), places[:2]).argmax(dim=1).tolist() == [1, 0]


def test_a_hint_settles_a_doubtful_column_and_leaves_others_alone():
    chances = torch.tensor([[1.0, 0], [0.5, 0.5], [0.5, 0.5]])
    # The group's prior is 3/4 in the first round, and (1 + 3/4) / 2 in the second.
    found = with_hints(chances, torch.tensor([[1.0], [1], [0]]))
    assert found[:, 0].tolist() == pytest.approx([1, 0.875, 0.5])


def periods(count, seed):
    """Both columns are drawn alike, and either may come first."""
    coins, tables = random.Random(seed), []
    for _ in range(count):
        starts = [coins.randrange(1000, 2000) for _ in range(5)]
        ends = [start + coins.randint(1, 5) for start in starts]
        pairs = coins.sample([(starts, "start"), (ends, "end")], 2)
        tables.append({"columns": [c for c, _ in pairs], "types": [name for _, name in pairs]})
    return tables


@pytest.mark.parametrize(("profile", "least", "most"), [(True, 0.9, 1), (False, 0, 0.7)])
def test_only_the_profile_tells_a_start_from_an_end(profile, least, most, tmp_path):
    settings = TINY | {"input.profile": profile}
    annotator = Annotator.train(periods(80, 0), periods(20, 1), tmp_path, settings)
    assert least <= annotator.evaluate(periods(50, 2))["macro_f1"] <= most


def test_self_labels_add_the_other_tasks_columns_and_only_one_task_is_learned(tmp_path):
    def table(year, **labels):
        return {"columns": [[f"Ann {year}a", "Bo Li"], [year, year + 1]], **labels}

    typed = [table(1990 + n, types=["person", "year"]) for n in range(4)]
    related = [table(1900 + n, relations=[None, "born in"]) for n in range(6)]
    settings = TINY | {"train.self_label": "type"}
    annotator = Annotator.train(typed + related, typed, tmp_path, settings)
    found = annotator.annotate([["Cy 1950a", "Di Wu"], [1950, 1951]])
    assert [(a.type, a.relation) for a in found] == [("person", None), ("year", None)]
    assert annotator._network.layout.capacities == [20, 20]
    with pytest.raises(ParlError, match="training needs 2 to 1,000 types, not 0"):
        Annotator.train(related, typed, tmp_path / "other", settings)
