"""The line of every key, table and array item in a valid TOML text. `tomllib` keeps no positions."""

import re
import tomllib
from collections import deque

Place = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}|"(?:[^"\\]|\\.)*+"'''
    r"""|'''.*?'{3,5}|'[^']*'|\#[^\n]*|[\[\]{},=.\n]|[^\s"'\#\[\]{},=.]+""",
    re.DOTALL,
)


def lines_of(text: str) -> dict[Place, int]:
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens: deque[tuple[str, int]] = deque()
        self._lines: dict[Place, int] = {}
        self._last_table: dict[Place, int] = {}
        line = 1
        for token in _TOKEN.findall(text + "\n"):
            if token[0] != "#":
                self._tokens.append((token, line))
            line += token.count("\n")

    def scan(self) -> dict[Place, int]:
        table: Place = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            elif not self._take("\n"):
                self._value(self._key(table, "="))
        return self._lines

    def _take(self, *wanted: str) -> bool:
        found = self._tokens[0][0] in wanted
        if found:
            self._tokens.popleft()
        return found

    def _header(self) -> Place:
        line, is_array = self._tokens[0][1], self._take("[")
        place = self._key((), "]")
        if is_array:
            self._take("]")
            self._last_table[place] = self._last_table.get(place, -1) + 1
            place = (*place, self._last_table[place])
        self._lines[place] = line
        return place

    def _key(self, place: Place, end: str) -> Place:
        while not self._take(end):
            # A header that goes through an array of tables means its latest one.
            if self._take(".") and place in self._last_table:
                place = (*place, self._last_table[place])
            token, line = self._tokens.popleft()
            place = (*place, tomllib.loads(f"key = {token}")["key"] if token[0] in "\"'" else token)
            self._lines.setdefault(place, line)
        return place

    def _value(self, place: Place) -> None:
        if self._take("["):
            position = 0
            while not self._take("]"):
                if not self._take("\n", ","):
                    self._lines[*place, position] = self._tokens[0][1]
                    self._value((*place, position))
                    position += 1
        elif self._take("{"):
            while not self._take("}"):
                if not self._take("\n", ","):
                    self._value(self._key(place, "="))
        else:
            while self._tokens[0][0] not in ("\n", ",", "]", "}"):
                self._tokens.popleft()
