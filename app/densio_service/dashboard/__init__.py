"""Serves the dashboard: the files in static/, and plotly.js out of the plotly package.

None of them holds data, so they need no token. The page itself uses the public API.
"""

import gzip
import hashlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response

from densio_service.api.service import TheService
from densio_service.errors import Problem

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
EMPTY_TEXT = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    # Plotly makes an empty <style> and empty style attributes, which it then fills by script.
    f"style-src 'self' 'unsafe-hashes' {EMPTY_TEXT}",
    "img-src 'self' data:",  # A heat map is an image that Plotly paints.
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "content-security-policy": "; ".join(POLICY),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # Kept, but checked against its ETag: an upgrade shows at once.
    "vary": "accept-encoding",
}


@router.get("/dashboard/role")
async def role(service: TheService, request: Request, response: Response) -> str:
    """What the caller's token allows, so that the page offers only that."""
    response.headers["cache-control"] = "no-store"
    return service.access.role(dict(request.scope["headers"])).name.lower()


# FastAPI runs these two in threads, so compressing the chart library holds up no write.
@router.get("/")
def page(request: Request) -> Response:
    return file("index.html", request)


@router.get("/dashboard/{name:path}")
def file(name: str, request: Request) -> Response:
    if (path := _files().get(name)) is None:
        raise Problem(404, "The dashboard has no such file. It starts at /.")
    body, tag = _compressed(path)
    headers = HEADERS | {"etag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["content-encoding"] = "gzip"
    else:
        body = gzip.decompress(body)
    return Response(body, headers=headers, media_type=MEDIA_TYPES[path.suffix])


@cache
def _files() -> dict[str, Path]:
    own = (path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES)
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    return {path.relative_to(STATIC).as_posix(): path for path in own} | {"plotly.js": plotly}


@cache
def _compressed(path: Path) -> tuple[bytes, str]:
    """The file gzipped, and an ETag from its content, on which all replicas agree."""
    content = path.read_bytes()
    return gzip.compress(content, compresslevel=6), f'W/"{hashlib.sha256(content).hexdigest()}"'
