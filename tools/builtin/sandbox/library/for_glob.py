"""`glob`, through `pathlib`."""

from pathlib import Path


def glob(pathname: str, recursive: bool = False) -> list[str]:
    pattern = pathname if recursive else pathname.replace("**", "*")
    parts = pattern.split("/")
    fixed = next(iter([index for index, part in enumerate(parts) if set(part) & set("*?[")]), len(parts) - 1)
    folder = Path("/".join([*parts[:fixed], ""]) or ".")
    return sorted(str(path) for path in folder.glob("/".join(parts[fixed:])))
