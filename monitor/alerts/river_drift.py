"""river's Page-Hinkley test, without the rest of its package."""

import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from river.drift import PageHinkley

_MODULE = "river.drift.page_hinkley"


@cache
def page_hinkley() -> "type[PageHinkley]":
    """`import river.drift` loads scipy.stats and river's data sets too: a second, and 70 MB."""
    if (module := sys.modules.get(_MODULE)) is None:
        package = find_spec("river.drift")
        spec = package and PathFinder.find_spec(_MODULE, package.submodule_search_locations)
        if not spec or not spec.loader:
            raise ModuleNotFoundError(_MODULE)
        spec.loader.exec_module(module := module_from_spec(spec))
    return cast("type[PageHinkley]", module.PageHinkley)
