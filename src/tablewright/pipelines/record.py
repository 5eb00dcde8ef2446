"""Dataclasses for a tick, which importing `dataclasses` (and so `inspect`) would slow down."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar, dataclass_transform


class _AsDataclass:
    """An attribute by which `dataclasses.fields`, `asdict` and `replace` know a dataclass."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: Any) -> Any:
        return getattr(_twin(owner), self._name)


@dataclass_transform()
class Record:
    """The annotations of a subclass are its fields. Their defaults must be immutable."""

    _types: ClassVar[dict[str, str]] = {}
    __dataclass_fields__: ClassVar[Any] = _AsDataclass()
    __dataclass_params__: ClassVar[Any] = _AsDataclass()

    def __init_subclass__(cls) -> None:
        cls._types = cls._types | cls.__annotations__

    def __init__(self, *values: Any, **named: Any) -> None:
        named.update(zip(self._types, values, strict=False))
        for name in self._types:
            setattr(self, name, named.pop(name) if name in named else getattr(self, name))
        if named:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(named))!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


@cache
def _twin(record: type[Record]) -> type:
    from dataclasses import make_dataclass

    return make_dataclass(record.__name__, record._types.items())
