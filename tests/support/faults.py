"""Every way in which the scripted gateway can fail: the demo's own faults, and those that only tests need."""

from dataclasses import dataclass, replace

from fleetmem.demo.faults import ChatFault, Fault, Says
from fleetmem.demo.faults import Hangs as Hangs
from fleetmem.demo.faults import NotJson as NotJson
from fleetmem.demo.faults import Thinks as Thinks
from fleetmem.demo.model import CallStage, count_tokens
from fleetmem.demo.replies import Call, Draft, Refusal


class EmbeddingFault(Fault):
    stages = frozenset({CallStage.EMBED})


@dataclass(frozen=True)
class CutShortOfCap(ChatFault):
    """Stops halfway through the content, having spent one token less than the cap."""

    def spoil(self, call: Call, draft: Draft) -> Draft:
        half = count_tokens(draft.content) // 2
        spent = half if draft.cap is None else draft.cap - 1
        return replace(draft, cap=spent, thinking=max(spent - half, 0))


@dataclass(frozen=True)
class Empty(Says):
    content: str = ""


@dataclass(frozen=True)
class WrongShape(Says):
    content: str = '```json\n{"result": "noted"}\n```'


@dataclass(frozen=True)
class OnlyReasoning(ChatFault):
    """Puts the answer in `reasoning_content`, and reports a normal stop and no usage."""

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, only_reasoning=True)


@dataclass(frozen=True)
class OwnCap(ChatFault):
    """Imposes its own cap, whatever is asked, and does not say so."""

    tokens: int

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, cap=min(self.tokens, draft.cap or self.tokens))


@dataclass(frozen=True)
class RejectsMaxTokens(ChatFault):
    """Takes only `max_completion_tokens`."""

    def spoil(self, call: Call, draft: Draft) -> Draft:
        if "max_tokens" not in call.body:
            return draft
        message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return replace(draft, refusal=Refusal(400, message, "unsupported_parameter", "max_tokens"))


@dataclass(frozen=True)
class RejectsCapAbove(ChatFault):
    """Refuses a cap above the model's limit."""

    limit: int

    def spoil(self, call: Call, draft: Draft) -> Draft:
        if call.cap is None or call.cap <= self.limit:
            return draft
        name = "max_tokens" if "max_tokens" in call.body else "max_completion_tokens"
        message = (
            f"{name} is too large: {call.cap}. This model supports at most {self.limit} completion tokens."
        )
        return replace(draft, refusal=Refusal(400, message, "invalid_value", name))


@dataclass(frozen=True)
class RejectsDimensions(EmbeddingFault):
    """Refuses `dimensions`, even at the model's own width."""

    def spoil(self, call: Call, draft: Draft) -> Draft:
        if "dimensions" not in call.body:
            return draft
        message = "This model does not support specifying dimensions."
        return replace(draft, refusal=Refusal(400, message, param="dimensions"))


@dataclass(frozen=True)
class WrongWidth(EmbeddingFault):
    """Returns vectors of this width, whatever is asked."""

    width: int

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, width=self.width)


@dataclass(frozen=True)
class OtherVectors(EmbeddingFault):
    """Keeps its name and width, and returns other vectors, as after an update of the model."""

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, weights=" updated")


@dataclass(frozen=True)
class RejectsLongTexts(EmbeddingFault):
    characters: int

    def spoil(self, call: Call, draft: Draft) -> Draft:
        if all(len(text) <= self.characters for text in call.texts):
            return draft
        return replace(draft, refusal=Refusal(400, "The input length exceeds the context length."))


@dataclass(frozen=True)
class LowBalance(ChatFault):
    """Serves only calls whose whole cap the balance could pay for."""

    tokens: int

    def spoil(self, call: Call, draft: Draft) -> Draft:
        if call.cap is not None and call.cap <= self.tokens:
            return draft
        message = "This request requires more credits, or fewer max_tokens."
        return replace(draft, refusal=Refusal(402, message))


@dataclass(frozen=True)
class Surrounds(ChatFault):
    """Puts text around the answer, such as reasoning in tags."""

    before: str = ""
    after: str = ""

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, content=self.before + draft.content + self.after)


@dataclass(frozen=True)
class Rewrites(ChatFault):
    """Replaces a piece of the answer."""

    old: str
    new: str

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, content=draft.content.replace(self.old, self.new))


@dataclass(frozen=True)
class AnswersAs(Fault):
    """Names another model in the reply."""

    model: str

    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, model=self.model)


@dataclass(frozen=True)
class HttpStatus(Fault):
    status: int
    retry_after: float | None = None
    message: str = "The gateway cannot serve this request."
    kind: str | None = None

    def spoil(self, call: Call, draft: Draft) -> Draft:
        refusal = Refusal(self.status, self.message, retry_after=self.retry_after, kind=self.kind)
        return replace(draft, refusal=refusal)


@dataclass(frozen=True)
class DropsConnection(Fault):
    def spoil(self, call: Call, draft: Draft) -> Draft:
        return replace(draft, refusal=Refusal(0, "dropped"))
