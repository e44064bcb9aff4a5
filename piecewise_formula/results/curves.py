"""The numbers behind the plots."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..host.lines import Line
from ..host.models import model_offset
from ..report.plots import Curve, Panel, ProfilePanel
from .searched import Searched
from .tables import Tables
from .wording import outcome

_MOST_POINTS = 10_000


def _identity(values: Array) -> Array:
    return values


def _typical(tables: Tables) -> tuple[Array, bool]:
    """What moves the other covariates from where the tables hold them to their means, and whether there are any."""
    line, fit = tables.line, tables.line.fit
    shift, own = np.zeros(tables.contrasts.slopes.shape[-1]), {*line.terms, *line.linear, *line.moderators}
    named = {factor for factor in fit.design.factors if factor.code.variables & (tables.given or {}).keys()}
    blocks = [b for b in fit.design.blocks if b.factors and not (own | named) & set(b.factors)]
    for block in blocks:
        shift[block.columns] = (
            fit.exog[:, block.columns].mean(axis=0) - tables.contrasts.intercepts[0, 0, block.columns]
        )
    numeric = any(factor.levels is None for factor in line.moderators)
    return shift, numeric or any(not own.issuperset(block.factors) for block in fit.design.blocks)


def _spread(line: Line, low: float, high: float, n_points: int) -> tuple[Array, Array]:
    """Places from low to high with the segment of each, holding each corner once for either side."""
    edges = line.edges.clip(low, high)
    pieces = [
        (np.linspace(start, end, 2 + int(n_points * (end - start) / (high - low))), s)
        for s, (start, end) in enumerate(zip(edges[:-1], edges[1:], strict=True))
        if end > start
    ] or [(np.array([low]), int(line.basis.segment_of(np.array(low))))]
    return np.concatenate([x for x, _ in pieces]), np.concatenate([np.full(len(x), s) for x, s in pieces])


def fit_panel(tables: Tables, counterfactual: bool | None) -> Panel:
    line, fit, contrasts, inference = tables.line, tables.line.fit, tables.contrasts, tables.inference
    estimate, label = inference.estimate, line.axis.labels
    has_points = fit.link is not None or fit.scale_name == "identity"
    to_mean: Any = fit.link.inverse if fit.link is not None and fit.scale_name != "identity" else _identity
    shift, adjusted = _typical(tables)
    offset = model_offset(fit.model)
    base, adjusted = np.mean(offset), adjusted or np.ptp(offset) > 0
    # A fixed sample, unlike a stride, cannot fall in step with a season.
    shown = np.sort(np.random.default_rng(0).choice(len(line.x), min(len(line.x), _MOST_POINTS), replace=False))
    y, cells = np.asarray(fit.model.endog, dtype=float)[shown], line.cells(line.moderators, len(line.x))
    adjusted = adjusted and has_points and not (fit.scale_name != "identity" and np.isin(y, (0, 1)).all())
    fitted = to_mean(fit.exog[shown] @ fit.params + np.broadcast_to(offset, len(line.x))[shown])
    lows, highs = np.full(len(line.counts), np.inf), np.full(len(line.counts), -np.inf)
    np.minimum.at(lows, cells, line.x)
    np.maximum.at(highs, cells, line.x)
    counterfactual = line.basis.jump if counterfactual is None else counterfactual

    def curve(group: int, cell: int) -> Curve:
        intercepts, slopes = contrasts.intercepts[group] + shift, contrasts.slopes[group]
        levels, rates = (estimate.read(rows, tables.alpha).value for rows in (intercepts, slopes))

        def mean(x: Array, segments: Array) -> Array:
            return to_mean(levels[segments] + rates[segments] * line.along(x) + base)

        def broken(x: Array, segments: Array, values: Array, always: bool = False) -> tuple[Any, Array]:
            turns = np.flatnonzero(np.diff(segments)) + 1
            if always or line.basis.jump:
                return label(np.insert(x, turns, x[turns])), np.insert(values, turns, np.nan)
            return label(np.delete(x, turns)), np.delete(values, turns)

        dense, dense_segments = _spread(line, lows[cell], highs[cell], 200)
        x, segments = _spread(line, lows[cell], highs[cell], 0) if to_mean is _identity else (dense, dense_segments)
        band = estimate.read(
            intercepts[dense_segments] + line.along(dense)[:, None] * slopes[dense_segments], tables.alpha
        )
        mine = cells[shown] == cell
        at = line.x[shown][mine]
        partial = y[mine] + (mean(at, line.basis.segment_of(at)) - fitted[mine]) * adjusted
        knots = line.basis.knots[(line.basis.knots >= lows[cell]) & (line.basis.knots <= highs[cell])]
        later = segments > 0
        return Curve(
            label=contrasts.names[group],
            line=broken(x, segments, mean(x, segments)),
            band=(label(dense), to_mean(band.lower + base), to_mean(band.upper + base)),
            points=(label(at), partial) if has_points and cell not in contrasts.cells[:group] else None,
            knots=(label(knots), mean(knots, line.basis.segment_of(knots))),
            counterfactual=broken(x[later], segments[later], mean(x, segments - 1)[later], True)
            if counterfactual
            else None,
        )

    spans = []
    if isinstance(inference, Searched):
        ends = np.transpose(inference.read_knots(line, tables.alpha, None)[1:]).clip(line.edges[0], line.edges[-1])
        spans = [label(pair) for pair in ends if np.isfinite(pair).all()]
    return Panel(
        curves=[curve(group, cell) for group, cell in enumerate(contrasts.cells) if lows[cell] <= highs[cell]],
        knot_intervals=spans,
        x_label=_x_label(line),
        y_label=(fit.response if has_points else outcome(line)) + ", adjusted" * bool(adjusted),
        level=1 - tables.alpha,
        note=f"{len(shown):,} of {len(line.x):,} rows shown" if has_points and len(shown) < len(line.x) else "",
        duration_unit=line.axis.duration_unit,
    )


def _x_label(line: Line) -> str:
    axis = line.axis
    return (
        f"{line.name} (slopes per {axis.per})"
        if axis.is_date
        else f"{line.name} ({axis.per}s)"
        if axis.per
        else line.name
    )


def profile_panels(searched: Searched, line: Line, alpha: float) -> list[ProfilePanel]:
    one = searched.placed_in(line)
    if one is None or not searched.found(line).any():
        return []
    profile, label, panels = searched.profile(one), line.axis.labels, []
    for j, trace in profile.traces.items():
        own = trace.sets[:, j] == trace.places
        cutoff = profile.cutoff(j, alpha) if searched.method(line) == "profile" else None
        interval = label(np.array(profile.knot_interval(j, alpha))) if cutoff else None
        panels.append(
            ProfilePanel(
                label(trace.places[own]),
                trace.ratios[own],
                label(one.knots[[j]]),
                cutoff,
                interval,
                f"knot in {_x_label(line) if not line.axis.is_date else line.name}",
                1 - alpha,
                line.axis.duration_unit,
            )
        )
    return panels
