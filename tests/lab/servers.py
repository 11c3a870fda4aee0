"""An asyncio server beside a test that has no event loop."""

import asyncio
import threading


class Threaded:
    """Runs `self._serve()`, an asynchronous generator that yields once, in a thread of its own."""

    def __enter__(self):
        listening = threading.Event()

        async def main():
            self.loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            async for _ in self._serve():
                listening.set()
                await self._stop.wait()

        self._thread = threading.Thread(target=asyncio.run, args=(main(),), daemon=True)
        self._thread.start()
        assert listening.wait(10)
        return self

    def __exit__(self, *error):
        self.loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(10)
