"""Parsed expressions, kept from one plan to the next within a fixed amount of memory."""

import sys

from nodemeta.core.templates.errors import Code, TemplateError
from nodemeta.core.templates.parse import parse
from nodemeta.core.templates.tree import Part

MAX_BYTES = 4 * 1024 * 1024  # Room for a condition in each of 2,000 rules, and 1,000 fields.
_BYTES_PER_ENTRY = 200
_BYTES_PER_PART = 130

_Refusal = tuple[str, Code]  # Not the exception, whose traceback would keep a whole plan alive.


class ParseCache:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries: dict[str, Part | _Refusal] = {}

    def parse(self, source: str) -> Part:
        entry = self._entries.get(source) or self._add(source)
        if isinstance(entry, tuple):
            raise TemplateError(*entry)
        return entry

    def _add(self, source: str) -> Part | _Refusal:
        entry: Part | _Refusal
        size = _BYTES_PER_ENTRY + 2 * sys.getsizeof(source)  # Its constants are a second copy.
        try:
            entry = parse(source)
            size += _BYTES_PER_PART * sum(1 for _ in entry.walk())
        except TemplateError as error:
            entry = (str(error), error.code)
            size += sys.getsizeof(entry[0])
        if self._bytes + size > self._max_bytes:
            # Each plan reads every expression in turn, so none is less recently used than another.
            self._entries, self._bytes = {}, 0
        self._entries[source] = entry
        self._bytes += size
        return entry


parsed = ParseCache().parse
