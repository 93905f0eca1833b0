"""A program written against a release keeps working: nothing that it could use may go."""

import json
from pathlib import Path

import pytest
from surface import parameters_of, surface

RELEASES = sorted(Path(__file__).parent.glob("release-*.json"))


@pytest.fixture(scope="module")
def today():
    return surface()


def takes_the_same_calls(then, now):
    """Parameters keep their names, places and defaults, and any new one has a default."""
    then, now = (text.split(", ") if text else [] for text in (then, now))
    placed = then[: then.index("*")] if "*" in then else then
    is_in_place = [it.rstrip("=") for it in placed] == [it.rstrip("=") for it in now[: len(placed)]]
    are_kept = all(it in now or f"{it}=" in now for it in then if it != "*")
    return is_in_place and are_kept and all(it in then for it in now if it.isidentifier())


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, d=3, c=2, **more: 0, True),
        (lambda b=1, a=0, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_what_counts_as_a_break(now, fits):
    assert takes_the_same_calls("a, b=, *, c=", ", ".join(parameters_of(now))) == fits


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
@pytest.mark.parametrize("part", ["flags", "settings", "json"])
def test_commands_settings_keys_and_routes_stay(release, part, today):
    assert set(json.loads(release.read_text())[part]) - set(today[part]) == set()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_python_names_stay_with_their_parameters(release, today):
    released, now = json.loads(release.read_text())["python"], today["python"]
    assert released.keys() - now.keys() == set()
    assert [name for name in released if not takes_the_same_calls(released[name], now[name])] == []
