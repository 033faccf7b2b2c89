"""`nodules review`: the worklist and the reports, served to one reader on this machine."""

import logging
import secrets
import webbrowser
from collections.abc import Callable
from pathlib import Path
from threading import Thread
from urllib.parse import quote

from flask import Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.serving import make_server

from custom_nets.errors import InputError
from custom_nets.reports.page import render
from custom_nets.reports.pictures import PAGE, THUMBNAIL, read_pictures
from custom_nets.workflows.review import Review
from custom_nets.workflows.scan_files import page_content

HOST = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(folder: Path, port: int, browser: bool, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the address, which holds the token. Port 0 is any free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # each request's line would show the token
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    with Review(folder) as review:
        server = make_server(HOST, port, review_app(review, token, ticket), threaded=True)
        announce(f"http://{HOST}:{server.port}/{token}/index.html")
        if browser:
            Thread(target=webbrowser.open, args=[f"http://{HOST}:{server.port}/{ticket}"], daemon=True).start()
        server.serve_forever()


def review_app(review: Review, token: str, ticket: str | None = None) -> Flask:
    """The saved pages' own paths under /TOKEN/, so that their links hold. A cookie would reach other ports too.

    Args:
        ticket: a path that leads to the token, once. Other users can read a browser's command line.
    """
    app = Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=100_000)
    by_folder, tickets = {saved.path.name: key for key, saved in review.scans.items()}, [ticket] if ticket else []

    def seriesuid_of(folder: str) -> str:
        return by_folder.get(folder) or abort(404)

    def live_parts(seriesuid: str, finding: int | None) -> ResponseReturnValue:
        saved = review.scans[seriesuid]
        page = render("scan.html", **page_content(saved, read_pictures(saved.path)), served=True, bare=True)
        return {"finding": finding, "page": page.decode()}

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        given = request.path.split("/")[1].encode()
        if request.origin not in (None, f"http://{request.host}"):
            abort(403)
        if tickets and secrets.compare_digest(given, tickets[0].encode()):
            tickets.clear()
            return redirect(f"/{token}/index.html")
        if not secrets.compare_digest(given, token.encode()):
            return Response("Open the address that `nodules review` printed.", 403, mimetype="text/plain")
        return None

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> ResponseReturnValue:
        return Response(str(error), 400 if isinstance(error, InputError) else 500, mimetype="text/plain")

    @app.get(f"/{token}/")
    @app.get(f"/{token}/index.html")
    def worklist() -> ResponseReturnValue:
        return render("index.html", scans=review.worklist(), model=review.manifest["model"], served=True)

    @app.get(f"/{token}/<folder>/{PAGE}")
    def report(folder: str) -> ResponseReturnValue:
        saved = review.scans[seriesuid_of(folder)]
        return render("scan.html", **page_content(saved, read_pictures(saved.path)), served=True)

    @app.get(f"/{token}/<folder>/{THUMBNAIL}")
    def thumbnail(folder: str) -> ResponseReturnValue:
        return Response((review.scans[seriesuid_of(folder)].path / THUMBNAIL).read_bytes(), mimetype="image/jpeg")

    @app.get(f"/{token}/<folder>/next")
    def next_scan(folder: str) -> ResponseReturnValue:
        following = review.next_after(seriesuid_of(folder))
        return redirect(f"../{quote(review.scans[following].path.name)}/{PAGE}" if following else "../index.html")

    @app.post(f"/{token}/<folder>/decide")
    def decide(folder: str) -> ResponseReturnValue:
        changes = request.json if isinstance(request.json, dict) else abort(400)
        review.decide(seriesuid_of(folder), finding := changes.pop("finding", None), changes)
        return live_parts(seriesuid_of(folder), finding)

    @app.post(f"/{token}/<folder>/undo")
    def undo(folder: str) -> ResponseReturnValue:
        return live_parts(seriesuid_of(folder), review.undo(seriesuid_of(folder)))

    return app
