"""`AsyncClient` behind `Client`'s methods, so that one test holds both to the same behaviour."""

import asyncio
import threading
from types import SimpleNamespace

from rag_pipeline.client import AsyncClient


class Awaited:
    """Its event loop runs on between calls, as an application's does."""

    def __init__(self, *arguments, **settings):
        self._client = client = AsyncClient(*arguments, **settings)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.ask, self.ask_many = self._blocking(client.ask), self._blocking(client.ask_many)
        self.stream = self._iterating(client.stream)
        self.transport = SimpleNamespace(
            infer=self._blocking(client.transport.ainfer), stream=self._iterating(client.transport.astream)
        )

    def _wait(self, step):
        async def awaited():
            return await step

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()

    def _blocking(self, method):
        return lambda *arguments, **options: self._wait(method(*arguments, **options))

    def _iterating(self, method):
        def iterate(*arguments, **options):
            items = method(*arguments, **options)
            try:
                while (item := self._wait(anext(items, None))) is not None:
                    yield item
            finally:
                self._wait(items.aclose())

        return iterate

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wait(self._client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
