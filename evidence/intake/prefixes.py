"""Text that a tool puts around each line, in a form that need not be known."""

import re

from lahar.evidence.intake.json_values import load_json

_VARIABLE_PART = re.compile(r"(\w+(?:[-.:]\w+)*)|( +(?=\S))|(.)")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"(?=$|[\s,}\]])')
_CSV_STRING = re.compile(r'"((?:[^"]|"")*+)"(?=$|[,;\t])')
_UNESCAPED_STRING = re.compile(r'"(.*?)"(?:, "[\w.@-]+"=>|\}\]?$)')
_LAST_CELL = re.compile(r"\t\d{13}$")


def shape_of(prefix: str) -> re.Pattern[str]:
    """Words that hold a digit may change from line to line, and so may padding. The rest must stay as it is."""

    def generalised(part: re.Match[str]) -> str:
        if part[1] and any(map(str.isdigit, part[1])):
            return r"\w++(?:[-.:]\w++)*+"
        return " ++" if part[2] else re.escape(part[0])

    words = prefix.rstrip(" ")
    padding = len(prefix) - len(words)
    return re.compile(_VARIABLE_PART.sub(generalised, words) + (f"(?: {{1,{padding}}}|$)" if padding else ""))


def without_suffix(prefix: str, text: str) -> str:
    """The line may be inline code, a row of a Markdown table, or a row of the AWS command's text output."""
    if prefix.endswith("`"):
        return text.partition("`")[0]
    if prefix.startswith("|"):
        return text.partition(" | ")[0].removesuffix("|")
    return _LAST_CELL.sub("", text) if "\t" in prefix else text


def unquoted(text: str, start: int) -> str | None:
    """The string that opens at `start`, quoted as in JSON, logfmt, CSV or Fluent Bit's plain output."""
    if '"=>' in text and (string := _UNESCAPED_STRING.match(text, start)):
        return string[1]
    if string := _JSON_STRING.match(text, start):
        try:
            return str(load_json(string[0]))
        except ValueError:
            return string[0][1:-1]
    string = _CSV_STRING.match(text, start)
    return string[1].replace('""', '"') if string else None
