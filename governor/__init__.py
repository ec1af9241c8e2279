"""Does this agent skill still earn its cost? docs/api.md describes the steps exported here.

Each name is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from governor.model.errors import EvidenceError as EvidenceError
    from governor.model.errors import GovernorError as GovernorError
    from governor.model.errors import InputError as InputError
    from governor.pipeline.anchor import anchor as anchor
    from governor.pipeline.approve import add_approval as add_approval
    from governor.pipeline.approve import approve as approve
    from governor.pipeline.audit import audit as audit
    from governor.pipeline.blind import blind as blind
    from governor.pipeline.decide import decide as decide
    from governor.pipeline.export import export as export
    from governor.pipeline.importing import import_results as import_results
    from governor.pipeline.judge import judge as judge
    from governor.pipeline.prepare import prepare as prepare
    from governor.pipeline.report import write_report as write_report
    from governor.pipeline.run import run as run
    from governor.pipeline.self_audit import self_audit as self_audit
    from governor.pipeline.status import status as status
    from governor.pipeline.verify import verify as verify

_MODULES = {
    "EvidenceError": "model.errors",
    "GovernorError": "model.errors",
    "InputError": "model.errors",
    "add_approval": "pipeline.approve",
    "anchor": "pipeline.anchor",
    "approve": "pipeline.approve",
    "audit": "pipeline.audit",
    "blind": "pipeline.blind",
    "decide": "pipeline.decide",
    "export": "pipeline.export",
    "import_results": "pipeline.importing",
    "judge": "pipeline.judge",
    "prepare": "pipeline.prepare",
    "run": "pipeline.run",
    "self_audit": "pipeline.self_audit",
    "status": "pipeline.status",
    "verify": "pipeline.verify",
    "write_report": "pipeline.report",
}


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'governor' has no attribute {name!r}")
        return getattr(import_module(f"governor.{_MODULES[name]}"), name)
