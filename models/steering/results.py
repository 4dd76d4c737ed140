"""How a tool's result is shown to a model that reads slowly and is easily led astray."""

import json
import re
from contextlib import suppress

from handrail.models.steering import markup

_JSON = re.compile(r'[{\[][\s{]*"')
_MOMENT = re.compile(r"(\d)T(\d\d:\d\d)[:\d.]*[+-]\d\d:\d\d")


def is_data(result: str) -> bool:
    return bool(_JSON.match(result))


def gist(result: str) -> str:
    """JSON has no indentation, and a detector's result only its counts: the model would count the objects wrongly."""
    with suppress(ValueError, RecursionError):
        if result.startswith("{") and (data := json.loads(result)).keys() >= {"objects", "counts"}:
            return markup.dump({key: value for key, value in data.items() if key != "objects"})
    return re.sub(r"\n\s*", "", result.replace(",\n", ", \n")) if is_data(result) else result


def plain(result: str) -> str:
    """For an answer, where nothing has to be copied exactly: data without quotes, and times as a person writes them."""
    if not is_data(result):
        return result
    text = gist(result).replace('"', "")
    return _MOMENT.sub(r"\1 \2", text) if "timezone" in text else text
