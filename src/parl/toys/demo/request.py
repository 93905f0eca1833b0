"""What a question of the demo asks for, and the facts that answer it."""

from dataclasses import dataclass

from parl.cells import NOT_FOUND
from parl.toys.geo.atlas import CITY_FIELDS, COUNTRY_FIELDS, load_atlas

CITY, COUNTRY = "city", "country"
FIELDS = (*CITY_FIELDS, *COUNTRY_FIELDS)
DECLINED = (
    "I cannot answer that. I know only the country, population, timezone, capital, currency and "
    "continent of named cities and countries."
)


@dataclass(frozen=True)
class Request:
    noun: str
    names: tuple[str, ...]
    fields: tuple[str, ...]  # in the order of `FIELDS`

    @property
    def of_country(self) -> list[str]:
        """The fields that take a second look-up, once a city's country is known."""
        return [field for field in self.fields if field in COUNTRY_FIELDS and self.noun == CITY]

    @property
    def of_place(self) -> list[str]:
        """The fields of the first look-up."""
        needed = {*self.fields, *[COUNTRY] * bool(self.of_country)}
        return [field for field in FIELDS if field in needed and field not in self.of_country]

    @property
    def is_one_fact(self) -> bool:
        return len(self.names) == len(self.fields) == 1

    def row(self, name: str) -> dict[str, str]:
        country = fact(name, COUNTRY)
        values = {
            field: fact(country if field in self.of_country else name, field)
            for field in self.fields
        }
        return {self.noun: name} | values


def fact(name: str, field: str) -> str:
    atlas = load_atlas()
    return atlas.facts.get((name, field)) or atlas.further_facts.get((name, field), NOT_FOUND)
