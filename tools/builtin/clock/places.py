"""The names and time zones of cities, countries and US states, from GeoNames.

setup.py writes gazetteer.json into this folder when the package is built.
"""

import json
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta, tzinfo
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from handrail.base.errors import ToolError
from handrail.base.words import strip_accents

_DOMINANCE = 3
"""A name means its largest city if that is this many times as large as any namesake with another UTC offset."""
_MAJORITY = 0.9
"""A country has one time zone if this share of its city population has the same UTC offset."""


class Zone(NamedTuple):
    name: str
    info: tzinfo


class _City(NamedTuple):
    population: int
    name: str
    country: str
    zone: str
    regions: frozenset[str]


class _Gazetteer(NamedTuple):
    """Indexes of places. Each list of cities is sorted by population, the largest first."""

    by_name: dict[str, list[_City]]
    by_other_name: dict[str, list[_City]]
    by_region: dict[str, list[_City]]
    region_aliases: dict[str, set[str]]
    """For a state or country, the names that a geocoder gives it."""


def key(name: str) -> str:
    """Normalise a name for lookup: drop case, accents and punctuation."""
    return " ".join(re.findall(r"[^\W_]+|[+-](?=[0-9])", strip_accents(name).casefold().replace(".", "")))


def find_place(text: str) -> Zone | None:
    """Find the zone of "Munich", "Portland, Maine", "India", or a made-up zone such as Europe/Munich."""
    area, _, rest = text.rpartition("/")
    place, *regions = map(key, rest.split(","))
    regions = list(filter(None, [*regions, key(area.partition("/")[0])]))
    if regions:
        return _city(place, regions) or _region(place)
    return _region(place) or _city(place, regions)


def english_name(name: str) -> str | None:
    """Return the English name of a large city that is named in another language: Munich for München."""
    cities = _gazetteer().by_other_name.get(key(name), [])
    return cities[0].name if cities and key(cities[0].name) != key(name) else None


def region_names(name: str) -> set[str]:
    """Return the normalised names of a state or country: TX is also Texas, and USA also US."""
    return {key(name), *_gazetteer().region_aliases.get(key(name), ())}


def _region(place: str) -> Zone | None:
    known = _gazetteer()
    cities = known.by_region.get(place)
    if not cities or any(city.population > 500_000 for city in known.by_name.get(place, [])):
        return None
    people: Counter[timedelta | None] = Counter()
    for city in cities:
        people[_offset(city)] += city.population
    zone = cities[0].zone if people[_offset(cities[0])] >= _MAJORITY * people.total() else _unambiguous(cities).zone
    return Zone(zone, ZoneInfo(zone))


def _city(place: str, regions: list[str]) -> Zone | None:
    known = _gazetteer()
    # Other names include former and local ones, so they count for less than a city's own.
    weighted = [(city.population, city) for city in known.by_name.get(place, [])]
    weighted += [(city.population // 10, city) for city in known.by_other_name.get(place, [])]
    weighted.sort(key=lambda pair: -pair[0])
    if inside := [pair for pair in weighted if pair[1].regions.issuperset(regions)]:
        city = _unambiguous([city for weight, city in inside if weight * _DOMINANCE >= inside[0][0]])
    elif weighted and not any(region in known.by_region for region in regions):
        city = _unambiguous([city for _, city in weighted])  # "London, Ontario" must not pass for the largest London
    else:
        return None
    return Zone(f"{city.name}, {city.country}, {city.zone}", ZoneInfo(city.zone))


def _offset(city: _City) -> timedelta | None:
    return datetime.now(ZoneInfo(city.zone)).utcoffset()


def _unambiguous(cities: list[_City]) -> _City:
    """Return the first city if all have the same UTC offset. Otherwise raise an error that lists the choices."""
    firsts: dict[timedelta | None, _City] = {}
    for city in cities:
        firsts.setdefault(_offset(city), city)
    if len(firsts) > 1:
        listed = ", ".join(f"{city.zone} ({city.name}, {city.country})" for city in [*firsts.values()][:6])
        raise ToolError(f"That name fits several time zones. Choose from: {listed}.")
    return cities[0]


@cache
def _gazetteer() -> _Gazetteer:
    data = json.loads(Path(__file__).with_name("gazetteer.json").read_bytes())
    countries, states = data["countries"], data["us_states"]
    aliases = defaultdict(set, {"uk": {"gb"}, "united states of america": {"us"}})
    for code, state in states.items():
        aliases[key(code)].add(key(state))
    for code, spellings in countries.items():
        for spelling in spellings:
            aliases[key(spelling)].add(key(code))
    known = _Gazetteer(defaultdict(list), defaultdict(list), defaultdict(list), aliases)
    for name, code, state, zone, population, other_names in data["cities"]:
        country, long_code = countries[code]
        names, codes = [country], [code, long_code, zone.partition("/")[0]]
        if code == "US":
            names += ["USA", states.get(state, country)]
            codes.append(state)
        elif code == "GB":
            names += ["UK", "England", "Scotland", "Wales"]
        city = _City(population, name, country, zone, _keys(*names, *codes))
        known.by_name[key(name)].append(city)
        for region in _keys(*names):
            known.by_region[region].append(city)
        for other in set(map(key, other_names)) - {""}:
            known.by_other_name[other].append(city)
    return known


@cache
def _keys(*names: str) -> frozenset[str]:
    return frozenset(map(key, names))
