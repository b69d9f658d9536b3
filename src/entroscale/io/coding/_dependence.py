"""The dependence in a file's samples, and how much of it each transform removes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from entroscale._core.atomic import replacing
from entroscale.io.coding._bands import BandSamples
from entroscale.io.coding._samples import Samples
from entroscale.io.tables._table import Column, Table
from entroscale.io.tables._write import check_result, write_rows
from entroscale.radial import MultivariateT, compare_transforms, multi_information, without_mean

_FIELDS = {
    "whitening": "whitening",
    "dn_paper": "paper",
    "dn_optimal": "optimal",
    "rg": "gaussianization",
    "dn_auto": "auto",
    "rg_data": "data_gaussianization",
    "ica": "ica",
}


@dataclass(frozen=True)
class Dependence:
    """Figures in nats.

    Attributes:
        model: The t model behind the transforms.
        n_rows: The rows or blocks that were measured.
        multi_information: A lower bound on their dependence.
        removed: What each transform removes of it, by the transform's name.
    """

    model: MultivariateT
    n_rows: int
    multi_information: float
    removed: dict[str, float]

    @classmethod
    def of(
        cls,
        samples: Samples | BandSamples,
        model: MultivariateT | None = None,
        *,
        ica: bool = False,
        n_jobs: int | None = -1,
    ) -> Self:
        """Measure the samples, under a model that by default is fitted to them."""
        rows, model = without_mean(samples.training_rows(), model)
        found = compare_transforms(rows, model, ica=ica, n_jobs=n_jobs)
        figures = {name: getattr(found, field) for name, field in _FIELDS.items()}
        removed = {name: nats for name, nats in figures.items() if nats is not None}
        check_result(np.array(list(removed.values())), "nats_removed")
        return cls(found.model, len(rows), multi_information(rows, n_jobs=n_jobs), removed)

    def beyond_whitening(self) -> dict[str, float]:
        """Give what each transform removes beyond whitening, for each dimension."""
        whitening = self.removed["whitening"]
        return {name: (nats - whitening) / self.model.rank for name, nats in self.removed.items()}

    def write(self, path: Path) -> None:
        """Write the figures as `.json`, or as a table with a row for each transform."""
        figures = {
            "nats_removed": self.removed,
            "nats_per_dimension_beyond_whitening": self.beyond_whitening(),
        }
        if path.suffix.lower() == ".json":
            with replacing(path) as draft:
                draft.write_text(json.dumps(figures, indent=2))
            return
        columns = {name: np.array(list(each.values())) for name, each in figures.items()}
        names = Column("transform", np.array(list(self.removed), dtype=object))
        table = Table(columns["nats_removed"][:, None], names=names)
        write_rows(path, table, columns, "dependence")
