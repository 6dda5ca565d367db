"""Reading an alert's URL or a source's token from an Airflow Connection, inside a task."""

from urllib.parse import urlsplit

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret


def connection_url(connection_id: str) -> str | None:
    """The URL that the Connection holds, or None if there is none."""
    try:
        url = _url_of(Connection.get(connection_id))
    except AirflowNotFoundException:
        return None
    if url:
        mask_secret(url)
    return url


def connection_token(connection_id: str) -> str | None:
    """The Connection's password, which Airflow encrypts and hides, or None if there is none."""
    try:
        token: str | None = Connection.get(connection_id).password
    except AirflowNotFoundException:
        return None
    return token


def _url_of(connection: Connection) -> str | None:
    # The password is the place for it, since Airflow encrypts and hides that field.
    for whole in (connection.password, connection.host):
        if whole and "://" in whole:
            return whole
    # An HTTP Connection keeps its protocol in `schema`. Its URI would go unencrypted, to the path /https.
    if not connection.host or connection.schema in ("http", "https"):
        return None
    # The Connection was given as a URI. Airflow escapes the slashes of its path when it puts it together.
    parts = urlsplit(connection.get_uri())
    return parts._replace(path=parts.path.replace("%2F", "/")).geturl()
