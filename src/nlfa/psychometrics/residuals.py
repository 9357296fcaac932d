"""What the factors leave of the covariance between the columns' hidden values.

A cell is a Gaussian site with a target t and a weight w, which is 0 for a hole. For a row whose factors have
the posterior covariance S, and outputs f with the Jacobian J,

    residual_jk = sum over rows of w_j w_k [(t_j - f_j) (t_k - f_k) + (J' S J)_jk] / sum over rows of w_j w_k

That is one Newton step towards a free covariance of the noise. For a complete table and the linear Gaussian
model, it is the observed covariance less the model's.
"""

from dataclasses import dataclass

import numpy as np

from nlfa.inference.rows import chunks
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.network import Network
from nlfa.model.packed import Floats, Indices
from nlfa.model.rows import Latents

MOST_COLUMNS = 400  # time and memory grow as their square; a wider table has these, evenly spaced
# J' S J is the dear term, and it shrinks as the table widens. For each so many columns, a row less gives it.
COLUMNS_PER_STRIDE = 32
ENOUGH_ROWS = 10_000  # they give a correlation to within 0.01, so a longer stream is thinned


@dataclass(frozen=True)
class Residuals:
    columns: Indices  # of the network
    products: Floats  # (columns, columns): the sum above
    weights: Floats  # and the one below

    @classmethod
    def of(
        cls, engine: Engine, net: Network, cells: Cells, latents: Latents, earlier: float = 0
    ) -> "Residuals":
        """The more `earlier` rows a stream has had, the fewer of these are read to stand for all."""
        rows = np.arange(0, cells.n, 1 + int(earlier // ENOUGH_ROWS))
        columns = np.linspace(0, net.D - 1, min(net.D, MOST_COLUMNS)).round().astype(np.intp)
        products, weights = np.zeros((2, len(columns), len(columns)))
        stride = -(-net.D // COLUMNS_PER_STRIDE)
        for chunk in (rows[span] for span in chunks(net, len(rows))):
            own = latents.rows(chunk)
            sites = cells.weights[chunk][:, columns]
            scales = sites * np.sqrt(own.weights)[:, None]
            apart = scales * (cells.targets[chunk] - engine.predict(net, own)[0])[:, columns]
            some = own.rows(np.arange(0, own.n, stride))
            doubts = (some.output_spreads(net, columns) * scales[::stride, None]).reshape(-1, len(columns))
            products += apart.T @ apart + doubts.T @ doubts * (own.n / some.n)
            weights += sites.T @ sites if cells.weighted else own.n
        products *= net.dof / (net.dof - 2) if net.dof else 1
        return cls(columns, products * (cells.n / len(rows)), weights * (cells.n / len(rows)))

    def after(self, earlier: "Residuals | None", fading: float) -> "Residuals":
        """Pooled with the sums of earlier rows, which count by `fading`."""
        if earlier is None or not np.array_equal(earlier.columns, self.columns):
            return self
        products = self.products + fading * earlier.products
        return Residuals(self.columns, products, self.weights + fading * earlier.weights)

    def correlations(self, spreads: Floats) -> Floats:
        """In units of the hidden values' `spreads`. NaN for columns that no row shows together."""
        own = spreads[self.columns]
        result = self.products / np.where(self.weights > 0, self.weights, np.nan) / np.outer(own, own)
        np.fill_diagonal(result, 0)
        return result
