"""Mutable structs of scalars for kernels, implemented as NumPy records."""

from typing import Any, dataclass_transform

import numpy as np

Float32: Any = np.float32  # annotates a single-precision field; `Any` lets it accept a float


@dataclass_transform(kw_only_default=True)
class Record:
    """Base class of a struct that a kernel receives as one pointer and modifies in place.

    Declare fields and defaults as in a dataclass, with the types float, `Float32`, int, bool or
    another `Record`. Calling the subclass returns a `np.record`, not an instance of the subclass.
    """

    dtype: Any  # `np.dtype`; mypy would otherwise treat `dtype.names` as optional

    def __init_subclass__(cls) -> None:
        fields = [
            (name, field_type.dtype if issubclass(field_type, Record) else field_type)
            for name, field_type in cls.__annotations__.items()
        ]
        cls.dtype = np.dtype((np.record, fields), align=True)

    def __new__(cls, **field_values: object) -> Any:
        values = {**vars(cls), **field_values}
        return np.array([tuple(values[name] for name in cls.dtype.names)], cls.dtype)[0]


def get_field_view(record: Any, name: str) -> np.ndarray:
    """Return a writable view, of shape (1,), of the field `name` of a newly created `record`."""
    return record[...][name][None]
