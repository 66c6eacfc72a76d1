"""A viser server that only this machine's user, and only its own page, can talk to."""

import contextlib
import io
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server

LOOPBACK = "127.0.0.1"


class PrivateServer(viser.ViserServer):
    def __init__(self, port: int) -> None:
        serve = websockets.asyncio.server.serve

        def guarded(*arguments: Any, process_request: Callable[..., Any], **options: Any) -> Any:
            def process(connection: Any, request: Any) -> Any:
                if is_from_own_page(request.headers):
                    return process_request(connection, request)
                return connection.respond(HTTPStatus.FORBIDDEN, "Only puncta's own page may ask.")

            return serve(*arguments, process_request=process, **options)

        # Any site that the browser has open may try a WebSocket to loopback, and viser lets it in.
        with (
            patch.object(websockets.asyncio.server, "serve", guarded),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            super().__init__(LOOPBACK, port, "puncta", verbose=False)
        self.gui.configure_theme(show_logo=False, show_share_button=False)

    @property
    def address(self) -> str:
        return f"http://{LOOPBACK}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """viser's would open a tunnel to the internet."""

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()


def is_from_own_page(headers: Any) -> bool:
    hosts, origins = headers.get_all("Host"), headers.get_all("Origin")
    is_local = len(hosts) == 1 and hosts[0].partition(":")[0] in (LOOPBACK, "localhost")
    return is_local and all(origin == f"http://{hosts[0]}" for origin in origins)
