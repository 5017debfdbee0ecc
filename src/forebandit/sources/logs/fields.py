"""The contexts of a log's rows, in arrays."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from forebandit.arrays import Floats, Ints

MAX_LEVELS = 100


class Category(NamedTuple):
    codes: Ints
    levels: list[str]


@dataclass(frozen=True)
class Fields:
    """Numeric columns and categorical ones. Without `names`, each row is a plain vector."""

    numbers: Floats
    names: tuple[str, ...] | None = None
    categories: dict[str, Category] = field(default_factory=dict)

    @classmethod
    def named(cls, numbers: Floats, names: list[str], categories: dict[str, Category]) -> "Fields":
        """Fields called 0, 1, 2... are how every log format spells a vector."""
        vector = not categories and names == [str(i) for i in range(len(names))]
        return cls(numbers, None if vector else tuple(names), categories)

    @property
    def width(self) -> int:
        """The number of columns once each level has its own."""
        return int(self.numbers.shape[1]) + sum(len(c.levels) for c in self.categories.values())

    def __getitem__(self, rows: Any) -> "Fields":
        categories = {k: Category(c.codes[rows], c.levels) for k, c in self.categories.items()}
        return Fields(self.numbers[rows], self.names, categories)

    def for_policy(self) -> Any:
        """An array with a row per decision, or a polars frame if the fields have names."""
        if self.names is None:
            return np.asarray(self.numbers, np.float64)
        import polars as pl

        columns = [pl.Series(name, self.numbers[:, i]) for i, name in enumerate(self.names)]
        for name, (codes, levels) in self.categories.items():
            columns.append(pl.Series(name, levels, pl.String).gather(codes))
        return pl.DataFrame(columns)
