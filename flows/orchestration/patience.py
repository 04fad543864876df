"""Has the Prefect server try a request again when its database was busy.

SQLite refuses at once a transaction that has read and wants to write, if another has written
meanwhile. The server rolls back and answers 503. Prefect's client tries again; its UI does not.
"""

import asyncio
import random

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_TRIES = 20


def patient(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PUT", "PATCH", "DELETE"):
            return await app(scope, receive, send)
        heard: list[Message] = []
        for tries in range(1, _TRIES + 1):
            if await _answered(app, scope, _replaying(heard, receive), send, last=tries == _TRIES):
                return
            await asyncio.sleep(random.uniform(0, 0.05 * tries))

    return serve


def _replaying(heard: list[Message], receive: Receive) -> Receive:
    """Gives again what earlier tries have read of the request, and then the rest."""
    earlier = iter(heard[:])

    async def replay() -> Message:
        if (message := next(earlier, None)) is None:
            heard.append(message := await receive())
        return message

    return replay


async def _answered(app: ASGIApp, scope: Scope, receive: Receive, send: Send, last: bool) -> bool:
    busy = False

    async def unless_busy(message: Message) -> None:
        nonlocal busy
        busy = busy or (message.get("status") == 503 and not last)
        if not busy:
            await send(message)

    try:
        await app(dict(scope), receive, unless_busy)
    except Exception:  # Starlette raises an error again once it has answered for it
        if not busy:
            raise
    return not busy
