"""Users' names inside a TOML file."""

import tomlkit


def quoted(text: str) -> str:
    return tomlkit.string(text).as_string()


def comment(text: str) -> str:
    return "# " + "".join(one if one.isprintable() else " " for one in text)


def inline(keys: dict[str, str | None]) -> str:
    """The values are TOML already."""
    return "{ " + ", ".join(f"{key} = {value}" for key, value in keys.items() if value) + " }"
