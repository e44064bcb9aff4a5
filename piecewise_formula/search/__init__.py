"""The search for knots. It works on arrays and knows nothing of formulas.

Words
-----
The *values* are the sorted distinct x values. A *gap* is the interval between two neighbouring
values, and a knot's *rank* is the number of values to its left. Knots cut the values into *runs*,
one per segment. *Given* knots stay where the user put them, and *searched* ones move. A *set* is
a sorted vector of knots of both kinds, a *base* is a set that is about to get one more, and a
*count* is a number of searched knots.

A knot's *hinge* is the column max(x - knot, 0), and its *step* is the column x > knot.

Method
------
The loss has a corner at every value and many local minima, so descent alone is not enough. Under
least squares (least_squares.py) the search has three tools.

1. The *scan* (scan.py) finds the exact best place for one more knot, in all gaps at once, from
   running sums [1]. So one knot is exact, and so are two on few values (pairs.py). There is a scan
   unless the term has interactions, or flat segments other than one end or all of them.
2. The *programme* (programme.py, segments.py) finds good knots on a grid (grid.py), for every
   count in one pass, by dynamic programming [2]. Continuity ties a segment to the one before, so
   the cost of a line up to a knot is a quadratic in its height there. Where [2] keeps every
   quadratic that is lowest at some height, this keeps those that are lowest at a few. Covariates
   are held at their coefficients meanwhile (backfit.py).
3. The *polish* (polish.py) moves all knots together, off the grid, to a local minimum [3].

A *survey* is one programme on a coarse grid. To *settle* a count, a *climb* (climb.py) polishes the
survey's sets. Then it polishes what these moves propose, until none gains:

- Each knot is taken out, and put back by the scan (exchange.py).
- Neighbours are shifted together by a few values (pairs.py).
- The programme runs again, on a grid that is refined around the best set. Where the knots are *in
  doubt*, since the last gains little, that grid is finer, and has places around the largest spikes.
- Jumps with interactions are placed anew, with a regression for each segment (partition.py).

Large data are *compressed* (rows.py, cells.py) to two rows per *cell* of x. The cells narrow to
single values around the knots, so the loss there is exact.

Any other objective takes proposals from its working least-squares problem, and judges them by its
own loss (refits.py, refit_climb.py, whitened.py, slide.py).

A *shape* is kept by the loss itself, at every set (shaped.py). For zero_at, the programme gets one
very heavy row (backfit.py). The levels of by= take turns, each on its own rows (parts.py).

When the count is to be chosen (counts.py), the survey doubles its reach while the criterion falls,
and only the counts that might win are settled.

References
----------
.. [1] Hudson, D. J. (1966). Fitting segmented curves whose join points have to be estimated.
   Journal of the American Statistical Association 61, 1097-1129.
.. [2] Fearnhead, P., Maidstone, R. and Letchford, A. (2019). Detecting changes in slope with an L0
   penalty. Journal of Computational and Graphical Statistics 28, 265-275.
.. [3] Muggeo, V. M. R. (2003). Estimating regression models with unknown break-points. Statistics
   in Medicine 22, 3055-3071.
"""
