"""Importing the model libraries, which takes seconds."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")

# In the loop's shared pool, a burst of first requests would fill every thread with waiting for the one import.
_LOADER = ThreadPoolExecutor(1, thread_name_prefix="loading the built-in agent")


async def load(function: Callable[[], _Result]) -> _Result:
    return await asyncio.get_running_loop().run_in_executor(_LOADER, function)
