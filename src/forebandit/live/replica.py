"""An agent as its journal describes it. Any process can rebuild one, entry by entry."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from forebandit.agent import Agent, Decision, Plan
from forebandit.live import building
from forebandit.live.records import Entry
from forebandit.live.settings import Learning
from forebandit.state import saved

_LONGEST_PADDING = 20_160  # periods; dropping whole multiples of it keeps days and weeks in line


@saved("live.Elsewhere")
class Elsewhere:
    """Tells the agent that it has an expert. The runner calls that one, between transactions."""

    def __call__(self, request: object) -> None:
        return None


@saved("live.Replica")
class Replica:
    """Its saved form is a snapshot. Nothing here reads the clock, a file or the config."""

    agent: Agent
    settings: Learning

    def __init__(self) -> None:
        self.seq, self.time = 0, 0.0  # of the last entry
        self.configured: dict[str, Any] | None = None
        self.pinned: str | None = None
        self.counts: Counter[str] = Counter()
        self.asking: dict[str, tuple[Plan, dict[str, Any]]] = {}  # charged, and not yet decided
        self.latest: float | None = None  # the time of the latest round; None without a clock
        self.last_decision: str | None = None
        self.last_tick: float | None = None
        self.has_contexts = False
        self.blind: set[str] = set()  # learned without a context, though one could still come

    def replay(self, entry: Entry) -> None:
        """Bring the agent to the state after `entry`."""
        id, body = str(entry.decision), entry.body
        match entry.kind:
            case "configured":
                self._configure(body)
            case "warmed":
                self._warm(body["values"], body["end"])
            case "pinned":
                self.pinned = body["arm"]
                building.adjust(self.agent, self.settings, self.pinned)
            case "asked":
                self.hold(self.begin(id, body, ask=True), body)
            case "decided":
                plan = self.asking[id][0] if body["queried"] else self.begin(id, body, ask=False)
                self.finish(plan, body, (body["arm"], body["probability"]))
            case "observed":
                self._observe(id, body)
            case "applied":
                self.counts["apply_failures"] += not body["ok"]
        self.seq, self.time = entry.seq, entry.time

    def begin(self, id: str, body: dict[str, Any], ask: bool | None) -> Plan:
        at = datetime.fromtimestamp(body["at"], UTC) if "at" in body else None
        plan = self.agent.begin(
            id=id, at=at, context=body.get("context"), eligible=body.get("eligible"), ask=ask
        )
        if at is not None:
            self._follow_clock(body["at"])
        self.has_contexts |= "context" in body
        return plan

    def hold(self, plan: Plan, body: dict[str, Any]) -> None:
        """Keep a plan while its expert is asked. Those whose askers died go in the end."""
        self.asking = {id: v for id, v in self.asking.items() if self.agent.state(id) == "begun"}
        self.asking[str(plan.id)] = plan, body

    def finish(
        self, plan: Plan, body: dict[str, Any], recorded: tuple[str, float] | None = None
    ) -> Decision:
        decision = self.agent.finish(plan, body.get("answer"), recorded, body.get("failure"))
        self.asking.pop(str(plan.id), None)
        self.last_decision = str(plan.id)
        self.counts["decisions"] += 1
        self.counts["held"] += "held" in body
        if decision.queried:
            self.counts["expert_failures"] += decision.explain().expert_failure is not None
        if "tick" in body:
            self.last_tick = max(body["at"], self.last_tick or 0.0)
        return decision

    def is_learned(self, id: str) -> bool:
        return self.agent.state(id) == "learned" or id in self.blind

    def pending(self) -> int:
        return len(set(self.agent.pending) - self.blind)

    @property
    def started(self) -> bool:
        return bool(self.counts["decisions"] or self.asking)

    def _observe(self, id: str, parts: dict[str, Any]) -> None:
        before = self.is_learned(id)
        self.agent.observe(id, **parts)
        self.has_contexts |= "context" in parts
        if not self.has_contexts and parts.keys() & {"cost", "reward"}:
            self.blind.add(id)
            if len(self.blind) > 2 * self.agent.memory:
                self.blind = self.blind.intersection(self.agent.pending)
        self.counts["learned"] += self.is_learned(id) and not before

    def _configure(self, body: dict[str, Any]) -> None:
        new = Learning.model_validate(body["settings"])
        old = None if self.configured is None else self.settings
        if old is not None and self.started:
            building.change(self.agent, old, new)
        else:
            self.agent = building.build(new, body["policies"])
            self.latest, self.has_contexts = None, False
        if old is None or old.guards.pinned != new.guards.pinned:
            self.pinned = new.guards.pinned
        self.settings, self.configured = new, {key: body[key] for key in ("settings", "expert")}
        building.adjust(self.agent, new, self.pinned)
        self.agent.expert = Elsewhere() if body["expert"] else None
        self.agent.expiry = None if self.latest is None else new.patience
        if "history" in body:
            self._warm(**body["history"])

    def _warm(self, values: list[Any], end: float) -> None:
        if self.latest is not None:  # earlier history ends before these values begin
            gap = round((end - self.latest) / self.settings.step.total_seconds()) - len(values)
            values = [None] * (gap % _LONGEST_PADDING) + values
        self.agent.warm(values, end=datetime.fromtimestamp(end, UTC))
        self.has_contexts = True
        self._follow_clock(end)

    def _follow_clock(self, time: float) -> None:
        if self.latest is None:  # where each decision is a round, days mean nothing
            self.agent.expiry = self.settings.patience
        self.latest = max(time, self.latest or 0.0)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "counts": dict(self.counts), "blind": sorted(self.blind)}
        del state["settings"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, counts=Counter(state["counts"]), blind=set(state["blind"]))
        self.settings = Learning.model_validate(state["configured"]["settings"])
