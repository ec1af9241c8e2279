"""Does this agent skill still earn its cost? docs/api.md describes the names exported here.

They are the whole public surface. Each is imported on first use, so that the command line starts
quickly. No subpackage may share a name with one: importing it would hide the function.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from governor.estimates.cost import Estimate as Estimate
    from governor.importers.timeless.recount import PairLevel as PairLevel
    from governor.importers.timeless.recount import Recount as Recount
    from governor.model.agent import Prices as Prices
    from governor.model.allowed import Allowed as Allowed
    from governor.model.errors import ApprovalError as ApprovalError
    from governor.model.errors import DriftError as DriftError
    from governor.model.errors import EvidenceError as EvidenceError
    from governor.model.errors import FaultError as FaultError
    from governor.model.errors import GovernorError as GovernorError
    from governor.model.errors import InputError as InputError
    from governor.model.errors import ReviewPendingError as ReviewPendingError
    from governor.model.results import Amendment as Amendment
    from governor.model.results import ArmResult as ArmResult
    from governor.model.results import Result as Result
    from governor.model.results import Tally as Tally
    from governor.model.study import Tested as Tested
    from governor.pipeline.anchor import Anchored as Anchored
    from governor.pipeline.anchor import anchor as anchor
    from governor.pipeline.approve import Approved as Approved
    from governor.pipeline.approve import add_approval as add_approval
    from governor.pipeline.approve import approve as approve
    from governor.pipeline.audit import AuditEstimate as AuditEstimate
    from governor.pipeline.audit import audit as audit
    from governor.pipeline.blind import Blinded as Blinded
    from governor.pipeline.blind import blind as blind
    from governor.pipeline.decide import Decided as Decided
    from governor.pipeline.decide import decide as decide
    from governor.pipeline.execute import Audited as Audited
    from governor.pipeline.export import Exported as Exported
    from governor.pipeline.export import export as export
    from governor.pipeline.extend import extend as extend
    from governor.pipeline.importing import Imported as Imported
    from governor.pipeline.importing import import_results as import_results
    from governor.pipeline.judge import Judged as Judged
    from governor.pipeline.judge import judge as judge
    from governor.pipeline.prepare import Prepared as Prepared
    from governor.pipeline.prepare import prepare as prepare
    from governor.pipeline.recheck import Rechecked as Rechecked
    from governor.pipeline.recheck import recheck as recheck
    from governor.pipeline.report import Reported as Reported
    from governor.pipeline.report import write_report as write_report
    from governor.pipeline.run import RunResult as RunResult
    from governor.pipeline.run import run as run
    from governor.pipeline.self_audit import SelfAudit as SelfAudit
    from governor.pipeline.self_audit import self_audit as self_audit
    from governor.pipeline.skill_set.approve import add_approvals as add_approvals
    from governor.pipeline.skill_set.approve import approve_set as approve_set
    from governor.pipeline.skill_set.audit import SetEstimate as SetEstimate
    from governor.pipeline.skill_set.audit import audit_set as audit_set
    from governor.pipeline.skill_set.audit import foresee_set as foresee_set
    from governor.pipeline.skill_set.execute import AuditedSet as AuditedSet
    from governor.pipeline.skill_set.export import export_set as export_set
    from governor.pipeline.skill_set.extend import extend_set as extend_set
    from governor.pipeline.skill_set.status import SetStatus as SetStatus
    from governor.pipeline.skill_set.status import status_of_set as status_of_set
    from governor.pipeline.slim import Slimmed as Slimmed
    from governor.pipeline.slim import foresee_slim as foresee_slim
    from governor.pipeline.slim import slim as slim
    from governor.pipeline.status import Status as Status
    from governor.pipeline.status import TrialStatus as TrialStatus
    from governor.pipeline.status import status as status
    from governor.pipeline.witness import Witnessed as Witnessed
    from governor.pipeline.witness import WitnessedRun as WitnessedRun
    from governor.pipeline.witness import witness as witness
    from governor.report.skill_set.rows import SkillRow as SkillRow
    from governor.runner.progress import Progress as Progress
    from governor.trial.recheck import RecheckResult as RecheckResult
    from governor.verifier.result import Account as Account
    from governor.verifier.result import Line as Line
    from governor.verifier.result import Problem as Problem
    from governor.verifier.result import Verification as Verification
    from governor.verifier.steps import verify as verify

_EXPORTS = {
    "model.agent": "Prices",
    "model.allowed": "Allowed",
    "model.errors": "ApprovalError DriftError EvidenceError FaultError GovernorError InputError "
    "ReviewPendingError",
    "model.results": "Amendment ArmResult Result Tally",
    "model.study": "Tested",
    "pipeline.anchor": "Anchored anchor",
    "pipeline.approve": "Approved add_approval approve",
    "pipeline.audit": "AuditEstimate audit",
    "pipeline.blind": "Blinded blind",
    "pipeline.decide": "Decided decide",
    "pipeline.export": "Exported export",
    "pipeline.extend": "extend",
    "pipeline.execute": "Audited",
    "pipeline.importing": "Imported import_results",
    "pipeline.judge": "Judged judge",
    "pipeline.prepare": "Prepared prepare",
    "pipeline.recheck": "Rechecked recheck",
    "trial.recheck": "RecheckResult",
    "pipeline.report": "Reported write_report",
    "pipeline.run": "RunResult run",
    "runner.progress": "Progress",
    "importers.timeless.recount": "PairLevel Recount",
    "pipeline.self_audit": "SelfAudit self_audit",
    "pipeline.skill_set.approve": "add_approvals approve_set",
    "pipeline.skill_set.audit": "SetEstimate audit_set foresee_set",
    "pipeline.skill_set.export": "export_set",
    "pipeline.skill_set.extend": "extend_set",
    "pipeline.skill_set.status": "SetStatus status_of_set",
    "pipeline.skill_set.execute": "AuditedSet",
    "report.skill_set.rows": "SkillRow",
    "pipeline.slim": "Slimmed foresee_slim slim",
    "pipeline.status": "Status TrialStatus status",
    "estimates.cost": "Estimate",
    "pipeline.witness": "Witnessed WitnessedRun witness",
    "verifier.result": "Account Line Problem Verification",
    "verifier.steps": "verify",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'governor' has no attribute {name!r}")
        return getattr(import_module(f"governor.{_MODULES[name]}"), name)
