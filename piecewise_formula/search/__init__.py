"""The search for knots. It works on arrays and knows nothing of formulas.

Words
-----
The *values* are the sorted distinct x values. A *gap* is the interval between two neighbouring
values, and a knot's *rank* is the number of values to its left. Knots cut the values into *runs*,
one per segment. *Given* knots stay where the user put them, and *searched* ones move. A *set* is
a sorted vector of knots of both kinds, and a *base* is a set that is about to get one more.

A knot's *hinge* is the column max(x - knot, 0), and its *step* is the column x > knot.

Method
------
The loss has a corner at every value and many local minima, so descent alone is not enough.

1. The *scan* (scan.py) finds the exact best place for one more knot, in all gaps at once.
2. The *polish* (polish.py) moves all knots together to a local minimum.
3. The *beam* (beam.py) keeps a few good sets for each count, grows them by the scan, and exchanges
   their knots until nothing gains.
4. Large data are *compressed* (rows.py, cells.py) to two rows per *cell* of x. The search starts on
   wide cells, and goes on with cells that are single values near the knots (least_squares.py).
5. Any other objective takes proposals from its working least-squares problem, and judges them by
   its own loss (driver.py).
"""
