"""Resolves a place name to coordinates with Open-Meteo's geocoding service."""

import re

from pydantic import BaseModel

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.clock.places import english_name, key, region_names
from handrail.tools.builtin.web.invisible import one_line
from handrail.tools.builtin.web.services import Service

DEFAULT_URL = "https://geocoding-api.open-meteo.com"
_COORDINATES = re.compile(r"([-+]?[0-9]{1,2}(?:\.[0-9]+)?)\s*[,; ]\s*([-+]?[0-9]{1,3}(?:\.[0-9]+)?)")
_MIN_POPULATION = 15_000
"""Below this, a match may only share its name with a large city whose English name differs."""


class Place(BaseModel):
    """The service leaves out a field that is zero or empty."""

    name: str
    latitude: float = 0
    longitude: float = 0
    population: int | None = None
    country: str | None = None
    country_code: str | None = None
    admin1: str | None = None
    admin2: str | None = None

    def __str__(self) -> str:
        return one_line(", ".join(dict.fromkeys(filter(None, [self.name, self.admin1, self.country]))))

    def lies_in(self, region: str) -> bool:
        own = {key(name) for name in (self.country, self.country_code, self.admin1, self.admin2) if name}
        return not own.isdisjoint(region_names(region))


class _SearchResults(BaseModel):
    results: list[Place] = []


def geocode(location: str, settings: Settings) -> Place:
    if point := _COORDINATES.fullmatch(location):
        latitude, longitude = map(float, point.groups())
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise ToolError("Give the latitude (-90 to 90) first, and then the longitude (-180 to 180).")
        return Place(name=f"latitude {point[1]}, longitude {point[2]}", latitude=latitude, longitude=longitude)
    address = settings.geocoding_url.get_secret_value() if settings.geocoding_url else DEFAULT_URL
    service = Service("The service that finds places", "HANDRAIL_GEOCODING_URL", address, "/v1/search")

    def search(name: str, regions: list[str]) -> list[Place]:
        places = service.get(
            _SearchResults, name=name, count=100 if regions else 10, language="en", format="json"
        ).results
        return [place for place in places if all(map(place.lies_in, regions))]

    def within(name: str, regions: list[str]) -> list[Place]:
        """Search within the regions. Else let the service match the region: it knows more names, such as Bayern."""
        return search(name, regions) or (search(f"{name}, {regions[0]}", []) if regions else [])

    name, *regions = [part.strip() for part in location.split(",") if part.strip()] or [""]
    places = within(name, regions)
    if not (places and (regions or (places[0].population or 0) >= _MIN_POPULATION)) and (other := english_name(name)):
        places = sorted([*places[:1], *within(other, regions)[:1]], key=lambda place: -(place.population or 0))
    words = name.split()
    for cut in range(len(words) - 1, max(len(words) - 3, 0), -1):  # as in "Paris Texas"
        places = places or search(" ".join(words[:cut]), [" ".join(words[cut:]), *regions])
    if not places:
        raise ToolError(f'No place called "{location}" was found. Check the spelling, or name a larger town nearby.')
    return places[0]
