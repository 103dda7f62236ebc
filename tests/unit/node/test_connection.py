"""What an endpoint sends, by the inventory's keys."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from fleetmem.node.meter.answers import Blame
from fleetmem.node.meter.endpoint import Endpoint
from fleetmem.node.meter.quirks import with_thinking
from fleetmem.protocol.spec import SidecarSpec, ThinkingStyle


class Gateway:
    def __init__(self, session):
        self.session, self.seen, self.secrets = session, [], {"env:KEY": "key"}

    async def serve(self, request):
        self.seen.append((request.headers, body := await request.json()))
        if body.get("hang"):
            await asyncio.Event().wait()
        return web.json_response({"choices": []})

    def endpoint(self, kind="llm", env=None, **keys):
        model = {"model": "m", "base_url": self.url, "api_key": "env:KEY", **keys}
        spec = SidecarSpec(
            version="2.0.6", mode="pro", llm=model, embedder=model | {"dims": 2}, env=env or {}
        )
        return Endpoint(self.session, spec, kind, self.secrets.get)


@pytest.fixture
async def gateway():
    async with aiohttp.ClientSession() as session:
        gateway = Gateway(session)
        server = web.ServerRunner(web.Server(gateway.serve, handler_cancellation=True))
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        gateway.url = f"http://127.0.0.1:{server.addresses[0][1]}"
        yield gateway
    await server.cleanup()


async def test_a_header_is_sent_as_typed_or_with_the_secrets_latest_value(gateway):
    endpoint = gateway.endpoint(headers={"X-Title": "家 lab", "x-vk": "env:VK"})
    for value in ("first", "env:KEY"):
        gateway.secrets["env:VK"] = value
        await endpoint.send({})
        sent, _ = gateway.seen[-1]
        assert (sent["X-Title"], sent["x-vk"], sent["Authorization"]) == ("家 lab", value, "Bearer key")


@pytest.mark.parametrize("kind", ["llm", "embedder"])
async def test_hy_memorys_extra_headers_and_body_go_with_the_meters_own_calls_too(gateway, kind):
    env = {
        f"MEMORY_{kind.upper()}_EXTRA_HEADERS": json.dumps(
            {"x-vk": "old", "x-team": "a", "Content-Length": "1"}
        ),
        f"MEMORY_{kind.upper()}_EXTRA_BODY": '{"input_type": "query"}',
    }
    await gateway.endpoint(kind, env, headers={"X-VK": "new"}).send({"model": "m"})
    await gateway.endpoint("llm" if kind == "embedder" else "embedder", env).send({})
    (sent, body), (other, other_body) = gateway.seen
    assert (sent.getall("x-vk"), sent["x-team"]) == (["new"], "a")
    assert body == {"input_type": "query", "model": "m"}
    assert "x-team" not in other and other_body == {}


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({"headers": {"x-vk": "env:S"}}, "5ecret\r\nX-Other: 1"),
        ({"headers": {"x-vk": "env:S"}}, None),
        ({"api_key": "env:S"}, "5ecret\n"),
        ({"proxy": "env:S"}, "5ecret"),
        ({"proxy": "env:S"}, "http://sam:5ecret/x@127.0.0.1:1"),
    ],
)
async def test_a_secret_that_cannot_be_used_sends_nothing_and_is_named_by_its_reference(gateway, keys, value):
    gateway.secrets["env:S"] = value
    endpoint = gateway.endpoint(**keys)
    failure = await endpoint.send({})
    assert failure.blame is Blame.OUTAGE and "env:S" in failure.reason and not gateway.seen
    assert "5ecret" not in repr(failure) and endpoint.outage.fix == failure.fix


async def test_a_call_ends_at_the_timeout_and_the_outage_names_the_key(gateway):
    endpoint = gateway.endpoint("embedder", timeout=0.02)
    assert "in time" in (await endpoint.send({"hang": True})).reason
    assert "sidecar.embedder.timeout" in endpoint.outage.fix


@pytest.mark.parametrize(
    ("style", "field", "off", "on"),
    [
        ("thinking", "thinking", {"type": "disabled"}, {"type": "enabled"}),
        ("reasoning_effort", "reasoning_effort", "none", "medium"),
        ("reasoning", "reasoning", {"enabled": False}, {"enabled": True}),
        (
            "chat_template",
            "chat_template_kwargs",
            {"enable_thinking": False, "thinking": False},
            {"enable_thinking": True, "thinking": True},
        ),
    ],
)
def test_each_style_switches_thinking_by_its_own_field_alone(style, field, off, on):
    sent = [with_thinking({}, switch, ThinkingStyle(style)) for switch in (False, True, None)]
    assert sent == [{field: off}, {field: on}, {}]


def test_an_effort_of_the_users_own_holds_while_thinking_is_on():
    request, style = {"reasoning_effort": "high"}, ThinkingStyle.REASONING_EFFORT
    assert [with_thinking(request, on, style)["reasoning_effort"] for on in (True, False)] == ["high", "none"]
