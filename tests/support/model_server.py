"""A scripted model on loopback: OpenAI chat, OpenAI responses, Anthropic messages and Gemini.

A script is a function from a `Call` to a `Reply`. It runs on the request's own thread, so it may
block to hold an agent inside a model call.
"""

import itertools
import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import model_formats

APIS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}
COUNTERS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
GATE_SECONDS = 120


class ToolCall(NamedTuple):
    """Only OpenAI responses has namespaces, and custom tools, whose `arguments` are a text."""

    name: str
    arguments: dict | str
    namespace: str | None = None


@dataclass
class Reply:
    text: str = ""
    tools: tuple = ()
    output_tokens: int = 20
    # Laid over the usage object of a reply in Anthropic's format.
    usage: dict = field(default_factory=dict)
    truncated: bool = False
    status: int = 200
    headers: dict = field(default_factory=dict)


def say(text, **more):
    return Reply(text=text, **more)


def use(tool, /, **arguments):
    return Reply(tools=(ToolCall(tool, arguments),))


def use_in(namespace, tool, /, **arguments):
    return Reply(tools=(ToolCall(tool, arguments, namespace),))


def use_custom(tool, text, namespace=None):
    return Reply(tools=(ToolCall(tool, text, namespace),))


def together(*replies):
    """Several tool calls in one message."""
    return Reply(tools=tuple(tool for reply in replies for tool in reply.tools))


def steps(*replies):
    """A script that gives a conversation these replies in order, and then repeats the last."""

    def script(call):
        reply = replies[min(call.step, len(replies) - 1)]
        return reply(call) if callable(reply) else reply

    return script


class Gate:
    """A step that holds the agent inside its model call until the test opens it."""

    def __init__(self, reply, hold_seconds=GATE_SECONDS):
        self.reply = reply
        self._hold_seconds = hold_seconds
        self._reached = threading.Event()
        self._opened = threading.Event()

    def __call__(self, call):
        self._reached.set()
        self._opened.wait(self._hold_seconds)
        return self.reply

    def wait(self):
        assert self._reached.wait(GATE_SECONDS), "the agent never got this far"

    def open(self):
        self._opened.set()


def text_of(content):
    if isinstance(content, list):
        return "".join(text_of(part.get("text", "")) for part in content)
    return content or ""


@dataclass
class Call:
    """One request, and the counters that were reported for it."""

    api: str
    path: str
    raw: bytes
    headers: dict
    host: str | None = None
    started: float = field(default_factory=time.monotonic)
    usage: dict = field(default_factory=dict)

    def __post_init__(self):
        self.body = json.loads(self.raw)

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def is_streamed(self):
        return bool(self.body.get("stream")) or self.path.endswith(":streamGenerateContent")

    @property
    def messages(self):
        """The conversation, without the item in which Codex lists its tools."""
        items = self.body.get("messages") or self.body.get("input") or self.body.get("contents")
        return [item for item in items or [] if item.get("type") != "additional_tools"]

    @property
    def text(self):
        """All that the model was told, as JSON, without the tools' schemas."""
        return json.dumps([self.system, self.messages], ensure_ascii=False)

    @property
    def system(self):
        gemini = self.body.get("systemInstruction", {}).get("parts")
        parts = [self.body.get("system"), self.body.get("instructions"), gemini]
        return "".join([*map(text_of, parts), *self._said_by("system", "developer")])

    @property
    def prompts(self):
        """The user's messages. Some hosts put one of their own before the person's."""
        return self._said_by("user")

    @property
    def prompt(self):
        return self.prompts[0]

    @property
    def results(self):
        """The tool results in the conversation, oldest first."""
        found = []
        for message in self.messages:
            if message.get("role") == "tool":
                found.append(text_of(message["content"]))
            elif message.get("type") in ("function_call_output", "custom_tool_call_output"):
                found.append(text_of(message["output"]))
            elif isinstance(message.get("content"), list):
                blocks = [b for b in message["content"] if b.get("type") == "tool_result"]
                found += [text_of(block.get("content")) for block in blocks]
            elif "parts" in message:
                answers = filter(None, (part.get("functionResponse") for part in message["parts"]))
                found += ["".join(map(str, answer["response"].values())) for answer in answers]
        return found

    @property
    def step(self):
        """How many replies the conversation holds already."""
        own = [
            m.get("role") in ("assistant", "model")
            or m.get("type") in ("function_call", "custom_tool_call")
            for m in self.messages
        ]
        return sum(now and not before for before, now in zip([False, *own], own, strict=False))

    @property
    def schemas(self):
        """Each tool that is offered, taken out of its namespace or other group."""
        lists = [i for i in self.body.get("input") or [] if i.get("type") == "additional_tools"]
        return [
            tool.get("function", tool)
            for holder in (self.body, *lists)
            for group in holder.get("tools") or []
            for tool in group.get("functionDeclarations") or group.get("tools") or [group]
        ]

    @property
    def tools(self):
        return [schema.get("name") for schema in self.schemas]

    @property
    def may_use_tools(self):
        gemini = self.body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        choice = self.body.get("tool_choice", gemini)
        return bool(self.tools) and choice not in ("none", {"type": "none"}, "NONE")

    def _said_by(self, *roles):
        said = (m for m in self.messages if m.get("role") in roles)
        return [text_of(m.get("content") or m.get("parts")) for m in said]


class Endpoint(ThreadingHTTPServer):
    """A port of a model server. Whatever arrives at it is billed to `host`."""

    def __init__(self, model, host):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model, self.host = model, host
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class ModelServer:
    def __init__(self, script=None):
        self.script = script or steps(say("Done."))
        self.calls = []
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)  # No id repeats, even after `calls` is cleared.
        self._endpoints = []
        self.url = self.endpoint(None).url

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for endpoint in self._endpoints:
            endpoint.shutdown()
            endpoint.server_close()

    def endpoint(self, host):
        """Give a host this in place of the server, and `reported(host)` is its own bill."""
        self._endpoints.append(Endpoint(self, host))
        return self._endpoints[-1]

    def reported(self, host=None):
        """The sum of the usage in every reply, or in those to `host`, under the ledger's names."""
        total = Counter()
        for call in self.calls:
            if host in (None, call.host):
                total.update(call.usage)
        return {name: total[name] for name in COUNTERS}

    def answer(self, call):
        with self._lock:
            self.calls.append(call)
            number = next(self._numbers)
        reply = self.script(call)
        if reply.status == 200:
            prompt_tokens = len(call.text + json.dumps(call.schemas)) // 4
            cached = prompt_tokens // 2 if call.step else 0
            written = prompt_tokens // 4 if call.api == "messages" else 0
            counts = (prompt_tokens - cached - written, cached, written, reply.output_tokens)
            call.usage = dict(zip(COUNTERS, counts, strict=True))
        return number, reply


def billed(ledger):
    """The same sums as `ModelServer.reported`, from ledger lines."""
    return {name: sum(line.get(name, 0) for line in ledger) for name in COUNTERS}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, "application/json", "{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        if api is None:
            self.do_GET()
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(api, path, body, headers, self.server.host)
        number, reply = self.server.model.answer(call)
        if reply.status != 200:
            error = {"type": "error", "error": {"type": "scripted", "message": reply.text}}
            self._send(reply.status, "application/json", json.dumps(error), reply.headers)
            return
        whole, events = getattr(model_formats, api)(number, call, reply)
        if call.is_streamed:
            self._send(200, "text/event-stream", "".join(map(_event, events)), reply.headers)
        else:
            self._send(200, "application/json", json.dumps(whole))

    def _send(self, status, kind, text, headers=None):
        body = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        try:
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The agent was interrupted or killed.


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
