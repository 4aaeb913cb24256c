"""The places where a function keeps state: each can be read, restored and written in code."""

from collections.abc import Callable, Iterable
from typing import Any

ABSENT: Any = object()

Spell = Callable[[Any], str]  # gives the source code for an object


class Holder:
    """An object that holds others under keys. `code` is its name in the generated source."""

    def __init__(self, thing: Any, code: str, path: str) -> None:
        self.thing, self.code, self.path = thing, code, path
        self.original = self.before = self.read()

    def read(self) -> dict[Any, Any]:
        """What it holds now."""
        return dict(self.thing)

    def put(self, key: Any, value: Any) -> None:
        """Store `value`, or remove the key if it is ABSENT."""
        if value is ABSENT:
            del self.thing[key]
        else:
            self.thing[key] = value

    def target(self, key: Any, spell: Spell) -> str:
        """The source of the place at `key`."""
        return f"{self.code}[{spell(key)}]"

    def presence(self, key: Any, spell: Spell) -> str:
        """The source of the test that there is something at `key`."""
        return f"{spell(key)} in {self.code}"

    def changes(self, old: dict[Any, Any]) -> dict[Any, Any]:
        """The keys that hold another object than in `old`, with what they hold now."""
        now = self.read()
        changed = {key: now[key] for key in now if now[key] is not old.get(key, ABSENT)}
        return changed | {key: ABSENT for key in old if key not in now}

    def restore(self) -> None:
        """Undo all writes."""
        for key in self.changes(self.original):
            self.put(key, self.original.get(key, ABSENT))

    def replay(self, spell: Spell) -> list[str]:
        """Statements that repeat the writes made since `before` was read."""
        return [
            f"del {target}" if value is ABSENT else f"{target} = {spell(value)}"
            for key, value in self.changes(self.before).items()
            for target in [self.target(key, spell)]
        ]


class Mapping(Holder):
    """A dict that is data, so that its order counts."""

    def is_reordered(self, old: dict[Any, Any]) -> bool:
        """Whether the keys of `old` no longer come first, in their order."""
        return list(map(id, old)) != list(map(id, self.thing))[: len(old)]

    def restore(self) -> None:
        if self.is_reordered(self.original):
            self.thing.clear()
        for key, value in self.original.items():
            self.thing[key] = value
        super().restore()

    def replay(self, spell: Spell) -> list[str]:
        if not self.is_reordered(self.before):
            return super().replay(spell)
        writes = [f"{self.target(k, spell)} = {spell(v)}" for k, v in self.thing.items()]
        return [f"{self.code}.clear()", *writes]


class Globals(Holder):
    """The globals that a function names. Other code may change the rest meanwhile."""

    def __init__(self, thing: dict[str, Any], code: str, names: Iterable[str]) -> None:
        self.names = list(names)
        super().__init__(thing, code, "")

    def read(self) -> dict[Any, Any]:
        return {name: self.thing[name] for name in self.names if name in self.thing}


class Attributes(Holder):
    """Named attributes: of a class, of an object with slots, of a function or of its cells."""

    def __init__(self, thing: Any, code: str, path: str, names: Iterable[str]) -> None:
        self.names = list(names)
        super().__init__(thing, code, path)

    def read(self) -> dict[Any, Any]:
        if isinstance(self.thing, type):
            return {
                name: vars(self.thing)[name] for name in self.names if name in vars(self.thing)
            }
        found = {}
        for name in self.names:
            try:
                found[name] = object.__getattribute__(self.thing, name)
            except (AttributeError, ValueError):  # an empty slot, or an empty cell
                continue
        return found

    def put(self, key: Any, value: Any) -> None:
        plain: Any = type if isinstance(self.thing, type) else object
        if value is ABSENT:
            plain.__delattr__(self.thing, key)
        else:
            plain.__setattr__(self.thing, key, value)

    def target(self, key: Any, spell: Spell) -> str:
        return f"{self.code}.{key}"

    def presence(self, key: Any, spell: Spell) -> str:
        return f"{spell(Attributes)}({self.code}, '', '', [{spell(key)}]).original"


class Items(Holder):
    """A list or a deque."""

    def read(self) -> dict[Any, Any]:
        return dict(enumerate(self.thing))

    def restore(self) -> None:
        if self.changes(self.original):
            self.thing.clear()
            self.thing.extend(self.original.values())

    def replay(self, spell: Spell) -> list[str]:
        if not self.changes(self.before):
            return []
        return [f"{self.code}.clear()", f"{self.code}.extend({spell(list(self.thing))})"]


class Log(Holder):
    """A list that the function only appends to, so that its contents need no guard."""

    def read(self) -> dict[Any, Any]:
        return {"length": len(self.thing)}

    def restore(self) -> None:
        del self.thing[self.original["length"] :]

    def replay(self, spell: Spell) -> list[str]:
        added = self.thing[self.before["length"] :]
        return [f"{self.code}.append({spell(item)})" for item in added]
