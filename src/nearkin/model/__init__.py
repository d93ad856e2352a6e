"""The parts composed: `fit` makes a `Model`, which answers for new rows."""

from nearkin.model.model import Model
from nearkin.model.opening import fit, load

__all__ = ["Model", "fit", "load"]
