"""The parts composed: `fit` makes a `Model`, which answers for new rows."""

from nearkin.model.model import Model, fit, load

__all__ = ["Model", "fit", "load"]
