"""What the command line and the report say in words about a study."""

import math
from collections.abc import Iterator

import pandas as pd
import xarray as xr

from xr21cm.cli.study import Study
from xr21cm.forward.budget import has_budget
from xr21cm.plots.style import sky_source
from xr21cm.spectra.averaging import sample_times

_BANDS = "The line is the median, the bands hold 68% and 95%, and any injected signal is dashed."
CAPTIONS = {
    "summary": "The verdict on every model. The outer square shows the detection ln B, and the inner one any "
    "Z-score. A cross marks a flagged model, ? an undecided one and ! a failed fit. No mark is a pass.",
    "evidence": "Each scheme's evidence (top) and highest likelihood (bottom), with the signal in the model. "
    "More regions stop helping where the evidence levels off. Values far below the best are cut off.",
    "indices": "Each region's fitted spectral index and its deviation, from the four fits of a validation. "
    "Grey bars span the sky map's indices in that region.",
    "beam": "The beam's directivity above the horizon. The zenith is at the centre, and rings mark the angle "
    "from it. Its change with frequency is what puts ripples in the foreground.",
    "signal": f"The fitted signal. {_BANDS}",
    "average": f"The signal, averaged by evidence over the models that pass. {_BANDS}",
    "data": "The data, averaged over time, and the best fit. Below is any fitted signal, with the residuals "
    "added as points: what is left of the data when all else is taken away.",
    "residuals": "The data minus the best fit. A good model leaves only noise, with no ripple. "
    "A grey band, if there is one, is the known noise's deviation.",
    "validation": "The two checks. Top: the signal found in the data. Middle: that found in null data, which "
    "should be none. Bottom: the residuals, over the known noise in grey. Blue passes and red does not. "
    "Bands hold 68% and 95%.",
    "false_alarms": "The share of simulated data with no signal that reach each ln B. The further the data "
    "lie to the right of that curve, the less likely it is that errors alone gave them.",
    "sky_error": "How the fitted sky differs from the stated map, below the true difference if that was "
    "simulated. One antenna measures only the broadest of these errors, and allows for the rest.",
    "forecast": "Top: the median ln B over draws of the errors and the noise, with its scatter. Bottom: the "
    "median error of the signal's first parameter, in that parameter's unit.",
    "limits": "Left: each source's share of the variance. Right: the ln B if that source alone had no error, "
    "beside the ln B as things are. A large share from the prior means that the data say little.",
    "corner": "The posterior of each parameter and each pair. Contours hold 68% and 95%, and dashed lines "
    "mark any injected values.",
    "regions": "The sky's regions, coloured by their range of spectral index. One index is fitted to each.",
    "kernel": "Each region's brightness as the antenna sees it, before its power law is applied. "
    "All the structure in frequency comes from the instrument and its surroundings.",
    "importance": "Each pixel's share of the data, by which the scheme places its regions. "
    "Grey pixels add almost nothing.",
    "cdf": "The share of the sky below each spectral index, by area (no weighting) and by importance. "
    "Vertical lines are the boundaries of the regions.",
}


def inputs(study: Study) -> Iterator[str]:
    """A line on what each window and antenna was understood to be."""
    for window in study.windows:
        for antenna, ds in zip(study.antenna_names, window.antennas, strict=True):
            freq = ds.freq.to_numpy()
            facts = [f"{_counted(freq.size, 'channel')} from {freq.min():g} to {freq.max():g} MHz"]
            if {"time", "sample_time"} & set(ds.variables):
                facts.append(_counted(sample_times(ds).size, "time"))
            if "directivity" in ds:
                facts.append(f"beam: {ds.directivity.attrs.get('source', 'unnamed')}")
            if "sky_temperature" in ds:
                facts.append(f"sky: {sky_source(ds) or 'unnamed'}, {ds.sizes['pixel']} pixels")
                facts.append("with an error budget" if has_budget(ds) else "taken as exact")
            name = f"{window.name}, {antenna}" if study.antenna_names[1:] else window.name
            yield f"  {name}: {'; '.join(facts)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def parameter_table(summary: pd.DataFrame) -> pd.DataFrame:
    """`summary` as text, each row to the second digit of its deviation."""
    table = summary.astype(object)
    for name, sd in summary.sd.items():
        places = max(1 - math.floor(math.log10(sd)), 0) if 0 < sd < math.inf else 6
        for column in summary.columns.drop(["units", "truth"], errors="ignore"):
            table.loc[name, column] = f"{summary.loc[name, column]:.{places}f}"
    if "truth" in summary:
        table["truth"] = ["" if pd.isna(value) else f"{value:g}" for value in summary.truth]
    return table.reset_index()


def prior_edges(posterior: xr.Dataset) -> list[str]:
    """A remark on the parameters that press on an edge of their prior, if any do."""
    if not (edges := ", ".join(filter(None, [posterior.prior_edges, posterior.chosen_prior_edges]))):
        return []
    return [
        f"The posterior piles up at the edge of the prior for {edges}. Read such a value as a limit, or "
        "widen the prior with priors in [fit]."
    ]
