"""Teaches an imputer, which was fitted to a sample, all further rows of a long table or of a stream.

The members adapt their weights to every row. Some rows are first held back from them, to pool them afresh
and to measure their error. The second opinions go on resting on the sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nlfa.imputation import holdout, members, retuning
from nlfa.imputation.ensemble import Ensemble
from nlfa.learning import fitting
from nlfa.learning.optimiser import FitSettings
from nlfa.learning.search.driver import Options
from nlfa.learning.streaming import Learner
from nlfa.model.engine import Engine
from nlfa.model.packed import Floats, Indices
from nlfa.prediction.answers import Predictor
from nlfa.table import passes
from nlfa.table.scaling import CONSTANT
from nlfa.table.sources import Parts, Sample, random_rows, rows_at
from nlfa.table.training import SAMPLE_ROWS, affordable

CHECK_ROWS = 1000  # held back; they give as many held-out cells as the sample did
FEWEST_CHECK_ROWS = 400  # fewer would pool the members worse than the sample has
MOST_SWEEPS = 2000  # of the searched member


@dataclass(frozen=True)
class ImputerStream:
    """An imputer with its held-out errors, which can go on learning if its members have their memories."""

    imputer: Predictor
    errors: Floats  # (2, user's columns), as `Predictor.judged` gives them
    waiting: Floats  # the codes of rows that are being held back
    due: float  # rows are held back once the members have seen so many

    @classmethod
    def of(cls, imputer: Predictor, errors: Floats | None) -> "ImputerStream":
        """A constant column has no error."""
        schema = imputer.schema
        errors = np.full((2, len(schema.columns)), np.nan) if errors is None else errors
        constant = np.isin(np.arange(len(schema.columns)), schema.owners[schema.scaling.source == CONSTANT])
        constant &= (
            ~np.isin(np.arange(len(schema.columns)), schema.owners[schema.scaling.source >= 0])
            & ~schema.is_known
        )
        stream = cls(imputer, np.where(constant, 0, errors), np.empty((0, len(schema.columns))), 0)
        return replace(stream, due=2 * stream._seen)

    def continued(self, engine: Engine, codes: Floats) -> "ImputerStream":
        """After further rows. Whenever those seen have doubled, the next ones are held back for a check."""
        stream = self
        while len(codes) and stream._learners:
            if stream._seen < stream.due:
                count = int(np.ceil(stream.due - stream._seen))
                stream = stream._taught(engine, codes[:count])
            else:
                count = CHECK_ROWS - len(stream.waiting)
                stream = replace(stream, waiting=np.vstack([stream.waiting, codes[:count]]))
            if len(waiting := stream.waiting) >= CHECK_ROWS:
                stream = stream._checked(engine, waiting, int(stream.due))._taught(engine, waiting)
                stream = self.of(stream.imputer, stream.errors)
            codes = codes[count:]
        return stream

    def over(
        self,
        engine: Engine,
        table: Parts,
        sample: Sample,
        choices: members.Choices,
        rng: np.random.Generator,
        on_rows: Callable[[float], None],
    ) -> tuple["ImputerStream", Indices]:
        """After one pass over the table from which the `sample` came. Also returns the table's wild cells."""
        if not self._learners or len(sample.codes) == table.n_rows:
            return self, sample.wild
        stream, schema, seed = self, sample.schema, int(rng.integers(2**63))
        drawn = rng.choice(table.n_rows, min(table.n_rows, len(sample.codes) + CHECK_ROWS), replace=False)
        places = np.sort(drawn[~np.isin(drawn, sample.positions)][:CHECK_ROWS])
        checks = rows_at(engine, table, places)
        on_rows(0.0)
        if table.n_rows > (most := affordable(SAMPLE_ROWS, schema.D)):
            further = np.setdiff1d(random_rows(table.n_rows, most, rng), places)
            z = self._standardised(rng.permutation(rows_at(engine, table, further)))
            stream = stream._contested(engine, table, z, choices, seed)._checked(engine, checks, seed)
        learners, wild = passes.taught(
            engine, table, schema, stream._learners, seed, partial(_without, places), on_rows
        )
        stream = stream._with(learners)._checked(engine, checks, seed)._taught(engine, checks)
        return self.of(stream.imputer, stream.errors), wild

    def without_rows(self, engine: Engine) -> "ImputerStream":
        """The rows that were held back are learned from, and the second opinions are distilled."""
        stream = self._taught(engine, self.waiting) if len(self.waiting) else self
        stream = replace(stream, waiting=self.waiting[:0])
        if not stream.holds_rows:
            return stream
        imputer, errors = retuning.without_rows(engine, stream.imputer)
        measured = np.minimum(errors[0], self.errors[0]) > 0
        ratios = errors[0, measured] / self.errors[0, measured]  # each alone is too noisy
        loss = max(float(np.exp(np.log(ratios).mean())), 1) if len(ratios) else 1
        return replace(stream, imputer=imputer, errors=self.errors * [[loss], [1]])

    @property
    def holds_rows(self) -> bool:
        return bool(len(self.waiting) or (self._model and self._model.refiner.examples.seen.any()))

    @property
    def can_learn(self) -> bool:
        return isinstance(self.imputer.model, Ensemble | None) and not (self._model and not self._learners)

    @property
    def _model(self) -> Ensemble | None:
        return self.imputer.model if isinstance(self.imputer.model, Ensemble) else None

    @property
    def _learners(self) -> list[Learner]:
        return list(map(Learner, self._model.members, self._model.memories)) if self._model else []

    @property
    def _seen(self) -> float:
        return min((learner.memory.seen for learner in self._learners), default=0)

    def _with(self, learners: Sequence[Learner]) -> "ImputerStream":
        """A last learner that is new to the team has no weight until the next check."""
        assert self._model
        model = replace(
            self._model,
            members=tuple(learner.inverter for learner in learners),
            memories=tuple(learner.memory for learner in learners),
            weights=np.append(self._model.weights, 0)[: len(learners)],
        )
        return replace(self, imputer=replace(self.imputer, model=model))

    def _standardised(self, codes: Floats) -> Floats:
        z = self.imputer.schema.standardise(codes)
        return z[self.imputer.schema.shown(z)]

    def _taught(self, engine: Engine, codes: Floats) -> "ImputerStream":
        z = self._standardised(codes)
        return self._with(engine.map(lambda learner: learner.continued(engine, z), self._learners))

    def _contested(
        self, engine: Engine, table: Parts, z: Floats, choices: members.Choices, seed: int
    ) -> "ImputerStream":
        """With the members taught these rows, and joined by the model that a full search finds in them.

        Short fits that differ are the best guess from a few rows. From many, the search's winner often is.
        """
        noise = {None: "auto", False: "gaussian", True: "student"}[choices.student]
        prior = {None: "auto", False: "gaussian", True: "mixture"}[choices.clustered]
        search = partial(_searched, Options(None, noise, prior, self.imputer.schema.model_kinds), seed)
        jobs = [*[search] * (len(z) > fitting.SEARCH_ROWS), *(each.continued for each in self._learners)]
        learners = table.share(engine, partial(_run, z), jobs)
        searched, learners = learners[: -len(self._learners)], learners[-len(self._learners) :]
        most = choices.n_factors or np.inf
        return self._with(learners + [each for each in searched if 0 < each.inverter.net.n_factors <= most])

    def _checked(self, engine: Engine, codes: Floats, seed: int) -> "ImputerStream":
        """Pooled afresh by rows that the members have not seen, if they are enough."""
        schema, model = self.imputer.schema, self._model
        assert model
        z, examples = schema.standardise(codes), model.refiner.examples
        known = np.where(examples.seen, examples.values, np.nan)[examples.seen.any(1)]
        rows = holdout.without_copies(np.vstack([known, z])) - len(known)  # an example's copy is no test
        rows = np.intersect1d(rows, np.flatnonzero(schema.shown(z)))
        rng = np.random.default_rng(seed)
        if len(rows) < FEWEST_CHECK_ROWS or not (
            found := retuning.retuned(engine, self.imputer, z[rows], rng)
        ):
            return self._with(self._learners[: np.count_nonzero(model.weights)])
        imputer, errors = found
        return replace(self, imputer=imputer, errors=np.where(np.isnan(errors), self.errors, errors))


def _run(z: Floats, engine: Engine, job: Callable[[Engine, Floats], Learner]) -> Learner:
    return job(engine, z)


def _searched(options: Options, seed: int, engine: Engine, z: Floats) -> Learner:
    context = FitSettings(engine, members.TOLERANCE, MOST_SWEEPS)
    return Learner.of(fitting.fit(context, z, options, np.random.default_rng(seed)).best)


def _without(places: Indices, engine: Engine, z: Floats, positions: Indices) -> Floats:
    return np.where(np.isin(positions, places)[:, None], np.nan, z)
