"""Incidents, and maintenance windows."""

from urllib.parse import quote

from densio_service.client.calls import Api, Call, Steps, to_json
from densio_service.client.inputs import Moment, span_query
from densio_service.schema.events import Severity
from densio_service.schema.incidents import Incident, IncidentPage, IncidentStatus, Window, Windows


def incidents(
    api: Api,
    status: IncidentStatus | None = None,
    *,
    prefix: str = "",
    stream: str | None = None,
    severity: Severity | None = None,
    start: Moment = None,
    end: Moment = None,
) -> Steps[list[Incident]]:
    """All that match, oldest first. `severity` is the least, and a span takes those open in it."""
    query = {"status": status, "prefix": prefix, "stream": stream, "severity": severity}
    call = Call("GET", "/v1/incidents", {**query, **span_query(start, end)})
    found: list[Incident] = []
    while True:
        page = yield from api.json(call, IncidentPage)
        found[:0] = page.incidents
        if page.next is None:
            return found
        call = Call("GET", page.next)


def add_maintenance(api: Api, prefix: str, *, end: Moment, start: Moment = None) -> Steps[Window]:
    """Stop watching the streams under a prefix from `start`, or now, until `end`, such as "2h"."""
    body = to_json({"prefix": prefix, **span_query(start, end)})
    return (yield from api.json(Call("POST", "/v1/maintenance", body=body), Window))


def maintenance(api: Api, *, ended: bool = False) -> Steps[list[Window]]:
    """The maintenance windows that have not ended or, with `ended`, all that are kept."""
    return (yield from api.json(Call("GET", "/v1/maintenance", {"ended": ended}), Windows)).windows


def delete_maintenance(api: Api, window_id: str) -> Steps[None]:
    """End a maintenance window that is under way, or remove any other."""
    yield from api.send(Call("DELETE", f"/v1/maintenance/{quote(window_id, safe='')}"))
