"""Every tuned number of the structure search, each with its reason."""

from typing import NamedTuple

from nlfa.learning.optimiser import Schedule


class SearchSettings(NamedTuple):
    """Margins and gains are in nats per cell."""

    # Ceilings, which bound the time and memory of a sweep.
    most_factors: int = 64  # of a linear model
    most_nonlinear_factors: int = 32
    most_units: int = 96

    # First models.
    first_factors: int = 12  # far too many would prop each other up, so more are added later
    spare_latents: int = 2  # over the estimated rank, since pruning is cheaper than adding
    spare_factors: int = 1  # a network may find one that a straight line misses
    linear_sweeps: int = 10  # enough to build on; the linear model gets more if it stays in the race
    most_s1: int = 8  # s1 is soon faded out, so it need carry only the strongest latents
    base_units: int = 20  # a start has these and some for each factor; too few is worse than too many
    units_per_factor: int = 2  # lets each factor bend at both ends
    growth: Schedule = Schedule(factors=2, noise=8, scales=10, handover=10, units=20)  # s2 takes over

    # Wide tables.
    sketch_noise: int = 16  # columns of pure noise, so that the network can tell the noise's level
    sketch_saving: float = 3.0  # a sketch must be this many times narrower to repay its own sweeps
    sketch_rows: tuple[int, int] = (500, 1000)  # fewest and most; the real columns then get all rows
    rows_per_latent: int = 20  # of the linear model, which has about one for each bend
    sketch_tolerance: float = 0.7  # times `tol`, for the winner; its units are slow to find their true bends
    widening: Schedule = Schedule(units=4)  # units are judged once their new weights have their scales

    # Geodesic starts.
    fewest_rows: int = 30  # fewer have no neighbourhoods to speak of
    few_factors: int = 5  # a table that needs no more may be a curled line, sheet or solid
    thickest: float = 6.5  # the local dimension above which noise hides any curl from the neighbours
    sharpest: float = 0.8  # cells of a lower mean weight, such as yes or no, are too coarse to show one
    most_unrolled: int = 3  # paths between neighbours are too rough a guide in more dimensions
    neighbours: tuple[int, ...] = (6, 14)  # few cannot cut across a fold; more are steadier under noise
    unrolling: Schedule = Schedule(factors=15, noise=15, scales=20, handover=10, units=30)  # trusts the guess
    unrolling_units: int = 10  # beyond those of any start
    unrolling_gain: float = 3.0  # a curled sheet needs sharp bends
    unrolling_noise: float = 0.15  # makes the network follow the guess closely
    heat_sweeps: int = 40  # enough to rank the starts
    thinnest: float = 0.07  # of a sheet's length; a narrower direction is taken for noise
    unrolled_margin: float = 0.05  # a start that is this far behind may still win with more units

    # Races and moves.
    rough: float = 4  # times `tol`, for runs that may yet be replaced
    stretch: int = 6  # sweeps over which a challenger's pace is taken; single ones are too erratic
    patience: int = 25  # a challenger is dropped if this many sweeps at its pace would not close the gap
    linear_margin: float = 0.05  # within this, the linear model may still catch up
    clear_gain: float = 0.01  # that a network, or its factor, must promise new rows; refits differ by half
    linear_gain: float = 0.002  # the same for a linear model's factor, whose refits differ far less
    faint_bends: float = 0.03  # a network that is promised less does not pay for its units
    clusters_tie: float = 0.3  # nats a row; refits with clusters differ by two thirds of it
    hopeless: float = 0.15  # fewer factors never make up for so much
    first_cut: int = 4  # one in so many of a linear model's latents is tried for removal at first
    first_sweeps: int = 3  # enough to show the cost of a model without factors, before its warps learn
    residual_sweeps: int = 24  # before these, a linear model's residuals still hold its own factors
    faint: float = 0.05  # of the mean strength; fainter factors often stand in for bends that units lack
    spare_units: int = 4  # offered in exchange for each dropped factor, to take over its work
    most_spare_units: int = 12  # more would only be pruned again
    fresh_units: int = 8  # the fewest that a trial adds, so that its gain can be told from drift
    units_per_fresh_unit: int = 3  # larger networks grow in proportion, which keeps the trials few
    worthwhile: float = 0.01  # a trial that gains less is the last
    release: int = 8  # sweeps that win back what the tether cost; more would let the bends drift
    trial: Schedule = Schedule(likelihoods=10)  # warps are dear to learn, and seldom decide a race
    new_parts: Schedule = Schedule(scales=6, units=10)  # new units are not judged before they have adapted

    # Likelihoods, noise and priors.
    start_margin: float = 0.3  # a lead that warps alone never make up for
    gap_margin: float = 0.02  # by which clusters may lose, since they alone know that a gap is empty
    gap_columns: int = 20  # what a gap is worth does not grow with a wider table
    gap_sweeps: int = 12  # enough to rank such models with one factor more or fewer
    slight_warp: float = 0.98  # the correlation of x and y above which the network could take over the bend
    straight_margin: float = 0.005  # a network is slow to unbend, so straight warps win a close race
    first_strays: float = 0.02  # the share of cells that a column is offered as strays
    nearest_stray: float = 4.0  # deviations of the noise
    promising: float = 0.002  # what heavy tails must gain at once to be tried
    rethink: float = 0.02  # after such a gain, some factors may have lost their job
    source_tolerance: float = 0.05  # times `tol`: sources keep getting cleaner while the cost hardly moves
    pattern_tolerance: float = 0.1  # times `tol`: a pattern's loadings are read to two decimals

    # Where only the density matters.
    dense_straight_margin: float = 0.05  # faults lie beyond a warp's last knots, where its slope is a guess
    cluster_sweeps: tuple[int, int] = (8, 12)  # to rank the starts, and then to settle the best
    spare_latents_margin: float = 0.05  # clusters on more latents predict as well although they cost so much
    clear_bends: float = 0.12  # by which a network must beat clusters; it then predicts clearly better too


SETTINGS = SearchSettings()
