"""`apply` on hosts that are in use, from the plan to the rollback, with a stand-in for each host."""

import inspect

import pytest

from fleetmem import __version__
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.install.release import release_name
from fleetmem.controller.rollout import host as one_host
from fleetmem.controller.rollout.host import BadChangeError, CutOffError, RolledBackError
from fleetmem.controller.rollout.plan import Action
from fleetmem.controller.rollout.sidecars import apply_sidecars
from fleetmem.controller.state.placements import Placements
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.errors import ExitCode, FleetmemError
from fleetmem.host.node import environments, launch, records
from fleetmem.inventory.model import Host, Inventory, SupervisorKind
from fleetmem.inventory.policies import Policies
from fleetmem.protocol.observation import Launch, Observation, RollbackPoint
from fleetmem.protocol.requests import Apply, Done
from fleetmem.secrets.vault_access import VaultAccess
from tests.support.reports import host_spec, observation

OLD, NEW = "chat", "chat-next"


class FakeLink:
    """A host that serves with the model OLD, and whose inventory now names NEW."""

    def __init__(self, name):
        wanted = host_spec(name=name, sidecar__llm__model=NEW)
        self.host = Host(name, None, (), SupervisorKind.PROCESS, f"/{name}", wanted.port, True, wanted)
        self.applied = observation(host_spec(name=name)).installation
        self.rollback_point, self.is_reachable = None, True
        self.steps = []  # what was done to the host, in order
        self.preflight_problems = []
        self.bad_reports = 0  # how many reports under NEW show a runner with another model
        self.on_apply = {}  # by model: what happens once the node has taken it

    @property
    def model(self):
        return self.applied.spec.sidecar.llm.model

    def cut_off(self):
        self.is_reachable = False
        raise HostUnreachableError("cut off before the answer came.")

    def observe_with(self, *requests):
        return self.observe(), [Done(changed=False)]

    def observe(self):
        if not self.is_reachable:
            return Observation(host=self.host.name, unreachable="no route to host.")
        running = self.model
        if running == NEW and self.bad_reports:
            running, self.bad_reports = "other", self.bad_reports - 1
        seen = observation(self.applied.spec, runner__llm_model=running, meter__llm__asked=running)
        started = Launch(
            release=release_name(shipped=False),
            version=__version__,
            python="/node",
            supervisor="process",
            port=self.host.port,
        )
        return seen.model_copy(
            update={"installation": self.applied, "launch": started, "rollback_point": self.rollback_point}
        )

    def call(self, request):
        self._require_reachable()
        if isinstance(request, Apply):
            self.applied = request.applied
            self.steps.append(f"apply {self.model}")
            self.on_apply.get(self.model, lambda: None)()
        return Done()

    def remote(self, function, timeout=60, progress=None):
        def call(*args, **kwargs):
            self._require_reachable()
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            if function is environments.build_runner:
                return "/python"
            if function is records.lease:
                self.steps.append("lease" if given["seconds"] else "release")
                return None
            self.steps.append(function.__name__)
            if function is launch.preflight:
                return {"problems": self.preflight_problems, "llm": None, "embedder": None}
            if function is records.begin:
                self.rollback_point = RollbackPoint.model_validate(given["rollback_point"])
            elif function is records.end:
                self.rollback_point = None
            return None

        return call

    def _require_reachable(self):
        if not self.is_reachable:
            raise HostUnreachableError("no route to host.")


class FakeFleet(Fleet):
    def __init__(self, folder):
        self.folder, self.outcomes = folder, []
        self.atlas, self.pi = FakeLink("atlas"), FakeLink("pi")
        hosts = {"atlas": self.atlas.host, "pi": self.pi.host}
        inventory = Inventory(folder / "inventory.yaml", "sam", VaultAccess(), (), Policies(), {}, {}, hosts)
        super().__init__(inventory, self)

    def link(self, host):
        return getattr(self, host.name)

    def controller_is_running(self):
        return True

    def record_rollout(self, host, started, outcome, changes):
        self.outcomes.append((host, outcome))

    def apply(self):
        return apply_sidecars(self, self.nodes(), self.folder, (), lambda line: None)


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "sk-test")
    monkeypatch.setattr(one_host, "_RECHECK_PAUSES", (0, 0))
    return FakeFleet(tmp_path)


def refuse():
    raise FleetmemError("the runner did not start.")


def test_a_good_change_is_tried_then_made_under_a_rollback_point_on_every_host(fleet):
    results = fleet.apply()

    assert [plan.action for plan in results.values()] == [Action.RESTART_RUNNER] * 2
    for link in (fleet.atlas, fleet.pi):
        assert link.steps == ["lease", "preflight", "begin", f"apply {NEW}", "end", "prune", "release"]
    assert fleet.outcomes == [("atlas", "changed"), ("pi", "changed")]
    assert Placements(fleet.folder).read()["pi"].spec == fleet.pi.host.spec


def test_a_change_that_breaks_a_check_is_rolled_back(fleet):
    fleet.atlas.bad_reports = 3
    error = fleet.apply()["atlas"]

    assert type(error) is RolledBackError
    assert str(error).startswith("rolled back: `llm` fails")
    assert str(error).endswith("The host is back as it was.")
    assert fleet.atlas.steps[2:] == ["begin", f"apply {NEW}", f"apply {OLD}", "end", "release"]
    assert fleet.outcomes == [("atlas", "rolled back")]
    assert not Placements(fleet.folder).read()


def test_a_check_that_recovers_at_once_rolls_nothing_back(fleet):
    fleet.atlas.bad_reports = 2
    fleet.apply()

    assert (fleet.atlas.model, fleet.outcomes[0]) == (NEW, ("atlas", "changed"))


def test_a_change_that_the_node_refuses_is_rolled_back(fleet):
    fleet.atlas.on_apply[NEW] = refuse

    assert str(fleet.apply()["atlas"]).startswith("rolled back: the runner did not start.\n")
    assert fleet.atlas.model == OLD


def test_a_failed_rollback_says_so_and_keeps_the_rollback_point(fleet):
    fleet.atlas.bad_reports, fleet.atlas.on_apply[OLD] = 3, refuse
    error = fleet.apply()["atlas"]

    assert type(error) is BadChangeError
    assert str(error).endswith("Putting the host back failed too: the runner did not start.")
    assert fleet.atlas.rollback_point.applied.spec.sidecar.llm.model == OLD
    assert fleet.outcomes == [("atlas", "failed")]


def test_a_host_cut_off_in_mid_change_is_unknown_and_keeps_the_rollback_point(fleet):
    fleet.atlas.on_apply[NEW] = fleet.atlas.cut_off
    error = fleet.apply()["atlas"]

    assert (type(error), error.exit_code) == (CutOffError, ExitCode.UNKNOWN)
    assert str(error) == "no route to host. The next `fleetmem apply` finishes this one."
    assert fleet.atlas.rollback_point.applied.spec.sidecar.llm.model == OLD
    assert fleet.outcomes == [("atlas", "interrupted")]


def test_the_next_apply_judges_an_interrupted_host_first_by_what_it_was_before(fleet):
    atlas, pi = fleet.atlas, fleet.pi
    pi.on_apply[NEW] = pi.cut_off
    apply_sidecars(fleet, [pi.host], fleet.folder, (), lambda line: None)
    pi.on_apply, pi.is_reachable, pi.bad_reports = {}, True, 100

    assert type(fleet.apply()["pi"]) is RolledBackError
    assert (pi.model, pi.rollback_point, atlas.steps) == (OLD, None, [])


def test_a_failed_preflight_changes_nothing(fleet):
    fleet.atlas.preflight_problems = ["the gateway has no such model"]
    error = fleet.apply()["atlas"]

    assert type(error) is BadChangeError
    assert str(error) == "the gateway has no such model. Nothing was changed."
    assert fleet.atlas.steps == ["lease", "preflight", "release"]


@pytest.mark.parametrize(
    ("trouble", "exit_code"),
    [
        (lambda link: link.preflight_problems.append("no such model"), ExitCode.FAILED),
        (lambda link: link.on_apply.update({NEW: refuse}), ExitCode.FAILED),
        (lambda link: link.on_apply.update({NEW: link.cut_off}), ExitCode.UNKNOWN),
    ],
    ids=["failed preflight", "rolled back", "cut off"],
)
def test_the_rollout_stops_before_the_next_host(fleet, trouble, exit_code):
    trouble(fleet.atlas)
    error = fleet.apply()["pi"]

    assert fleet.pi.steps == []
    assert (str(error), error.exit_code) == ("left as it was, since the rollout stopped at atlas.", exit_code)


def test_a_host_that_was_unreachable_from_the_start_holds_up_no_other(fleet):
    fleet.atlas.is_reachable = False

    assert type(fleet.apply()["atlas"]) is HostUnreachableError
    assert (fleet.atlas.model, fleet.pi.model) == (OLD, NEW)


def test_ctrl_c_in_mid_change_finishes_that_host_and_starts_no_other(fleet):
    def interrupt():
        fleet.atlas.on_apply.clear()
        raise KeyboardInterrupt

    fleet.atlas.on_apply[NEW] = interrupt
    with pytest.raises(KeyboardInterrupt) as interrupted:
        fleet.apply()

    assert interrupted.value.__notes__ == ["atlas: changed, and verified."]
    assert (fleet.atlas.model, fleet.atlas.rollback_point, fleet.pi.steps) == (NEW, None, [])
