"""Find the species, or the handoff in a chain of models, where a drug model misses."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whereoff.runtime.errors import InputError

if TYPE_CHECKING:
    from whereoff.api.chain import diagnose_chain
    from whereoff.api.estimates import compare_estimates
    from whereoff.api.fitting import fit
    from whereoff.api.models import copy_model
    from whereoff.api.read import read
    from whereoff.api.simulation import simulate
    from whereoff.api.species import diagnose_species

__all__ = [
    "InputError",
    "compare_estimates",
    "copy_model",
    "diagnose_chain",
    "diagnose_species",
    "fit",
    "read",
    "simulate",
]

_HOMES = {
    "compare_estimates": "estimates",
    "diagnose_chain": "chain",
    "diagnose_species": "species",
    "read": "read",
    "fit": "fitting",
    "simulate": "simulation",
    "copy_model": "models",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `whereoff --help` does not wait for pandas and SciPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'whereoff' has no attribute {name!r}")
    return getattr(import_module(f"whereoff.api.{_HOMES[name]}"), name)
