"""The dark-ages trough from the far side of the Moon, under the default error budget and smaller ones."""

import numpy as np

import xr21cm

sky, beam = xr21cm.sky.synthetic(16), xr21cm.beam.gaussian(100, chromaticity=0.1, freq=np.arange(8.0, 45))
# One sidereal month turns the whole sky past the antenna.
month = {
    "site": "lusee-night",
    "start": "2027-03-01",
    "duration": "656h",
    "cadence": "82h",
    "ground": "removed",
}
options = {
    f"budget x {factor:g}": xr21cm.observe(sky, beam, **month, uncertainty=factor)
    for factor in (1, 1e-4, 1e-6, 0)
}
table = xr21cm.forecast(options, "dark-ages", hours=[1e3, 1e4, 1e5], resolved=True)
print(table.log_bayes_detection.to_pandas().round(1))
