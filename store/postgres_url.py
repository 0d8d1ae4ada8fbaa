"""A postgresql:// URL: what libpq makes of it, and a form of it that is safe to print."""

import re
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from lahar.domain.errors import LaharError

_SECRET = re.compile("password|secret|scram")
_ADDRESS = ("user", "host", "port", "dbname")


def parse_url(url: str) -> dict[str, str]:
    """libpq's parameters. A URL that it would misread is refused unquoted, since any part of it may be the password."""
    try:
        parameters = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        parameters = None
    if parameters is None or _holds_stray_password(parameters):
        raise LaharError(
            "The log's URL cannot be read, and is not shown because it may hold a password. The form is "
            "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=require. Percent-encode any @ / ? & % or space "
            "in the password, or leave it out and set PGPASSWORD."
        )
    return parameters


def _holds_stray_password(parameters: dict[str, str]) -> bool:
    user, host, port, database = (parameters.get(key, "") for key in _ADDRESS)
    return "@" in host + database or "password=" in user + host + database or not re.fullmatch("[0-9,]*", port)


def printable(parameters: dict[str, str]) -> str:
    """A URL for the same log, without the secrets."""
    rest = {key: value for key, value in sorted(parameters.items()) if not _SECRET.search(key)}
    user = quote(rest.pop("user"), safe="") + "@" if "user" in rest else ""
    address = ""
    if re.fullmatch(r"[\w.-]+", rest.get("host", "")):
        address = rest.pop("host") + (f":{rest.pop('port')}" if "port" in rest else "")
    database = quote(rest.pop("dbname", ""), safe="")
    return f"postgresql://{user}{address}/{database}" + (f"?{urlencode(rest, quote_via=quote)}" if rest else "")
