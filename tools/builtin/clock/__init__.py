"""`get_time`, and finding the time zone of a place.

It takes a zone's name, an offset (`UTC+2` is east of Greenwich), a city (`Mumbai`, `Moskau`, `Paris, TX`), or the
English name of a country or US state. EST, PST and MST mean the US regions, with their summer time. Among cities of
one name, one that is three times as large as the others wins. Otherwise the error lists their zones.

Places of 15,000 people or more come from GeoNames (https://www.geonames.org, CC BY 4.0), and are part of the package.
"""
