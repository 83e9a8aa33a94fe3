# The public names. Editors and type checkers read them here, and __init__.py imports each on first use.
from xr21cm import astro as astro
from xr21cm import beam as beam
from xr21cm import emulator as emulator
from xr21cm import horizon as horizon
from xr21cm import receiver as receiver
from xr21cm import sky as sky
from xr21cm import spectra as spectra
from xr21cm.accessor import Reach as Reach
from xr21cm.components.instrument.systematic import Sinusoid as Sinusoid
from xr21cm.components.signals.analytic import FlattenedGaussian as FlattenedGaussian
from xr21cm.components.signals.analytic import Gaussian as Gaussian
from xr21cm.core.errors import ConvergenceWarning as ConvergenceWarning
from xr21cm.core.errors import InputError as InputError
from xr21cm.core.errors import MisfitWarning as MisfitWarning
from xr21cm.fitting.emulation import validate_emulator as validate_emulator
from xr21cm.fitting.fit import fit as fit
from xr21cm.fitting.outside import problem as problem
from xr21cm.forward.joining import concat as concat
from xr21cm.forward.observation import observe as observe
from xr21cm.io.files import write_netcdf as write_netcdf
from xr21cm.models.priors import Jeffreys as Jeffreys
from xr21cm.models.priors import LogUniform as LogUniform
from xr21cm.models.priors import Normal as Normal
from xr21cm.models.priors import Uniform as Uniform
from xr21cm.models.spectral import Signal as Signal
from xr21cm.samplers.settings import Nested as Nested
from xr21cm.study.sweeps import sweep as sweep
from xr21cm.study.validation import validate as validate

__all__: list[str]
__version__: str
from xr21cm.components.foregrounds.own import Foreground as Foreground
from xr21cm.components.foregrounds.own import LinearForeground as LinearForeground
from xr21cm.components.instrument.gain import Gain as Gain
from xr21cm.components.likelihood import Likelihood as Likelihood
from xr21cm.components.noise.law import NoiseLaw as NoiseLaw
from xr21cm.planning.advice import limits as limits
from xr21cm.planning.forecast import forecast as forecast
