"""The one way in to streams: commands change them, and questions read them."""

from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress

from densio_service.core.commands import AnyCommand
from densio_service.core.outcomes import Changed, Result
from densio_service.errors import Problem
from densio_service.runtime.committer import Engine
from densio_service.runtime.queries import AboutStream, Question
from densio_service.runtime.views import Views
from densio_service.runtime.watchdog import Lookout


class LocalStreams:
    """Those that this process holds. In a cluster, a subclass reaches the others too."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.held = engine, engine.state.streams
        self.views, self.lookout = Views(), Lookout(engine)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self.engine.running(), self.lookout.running():
            yield

    def submit(self, commands: Sequence[AnyCommand]) -> Awaitable[list[Result]]:
        """Queue commands now, in order. Their results come once they are durable.

        A refused command has a Problem as its result. If the storage fails, a Problem is raised.
        """
        return self.engine.submit(commands)

    async def execute(self, command: AnyCommand) -> Changed:
        """Submit one command other than a write, and raise its refusal if it is refused."""
        (result,) = await self.submit([command])
        if isinstance(result, Problem):
            raise result
        assert isinstance(result, Changed)
        return result

    async def until_learned(self, name: str) -> None:
        """Wait for a stream to learn the large batch that it has accepted. Never raises."""
        with suppress(Problem):
            await self.held.settled(name)

    async def catch_up(self) -> None:
        """Until the state reflects every change acknowledged so far. Alone, it always does."""

    async def ask(self, question: AboutStream) -> bytes:
        """The answer reflects every change that this process knows of."""
        return await question.answer(self)

    async def read(self, question: AboutStream) -> bytes:
        await self.catch_up()
        return await self.ask(question)

    async def read_all(self, question: Question) -> list[bytes]:
        """One answer from each shard that the question concerns."""
        return [await question.answer(self)]

    async def require_health(self) -> None:
        if self.engine.fault:
            raise Problem(503, self.engine.fault)
