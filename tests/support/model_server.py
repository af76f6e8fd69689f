"""A scripted model on loopback: OpenAI chat, OpenAI responses and Anthropic messages.

A script is a function from a `Call` to a `Reply`. It runs on the request's own thread, so it may
block to hold an agent inside a model call.
"""

import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import model_formats

APIS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
COUNTERS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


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
    return Reply(tools=((tool, arguments),))


def together(*replies):
    """Several tool calls in one message."""
    return Reply(tools=tuple(tool for reply in replies for tool in reply.tools))


def steps(*replies):
    """A script that gives a conversation these replies in order, and then repeats the last."""

    def script(call):
        reply = replies[min(call.step, len(replies) - 1)]
        return reply(call) if callable(reply) else reply

    return script


def text_of(content):
    if isinstance(content, list):
        return "".join(text_of(part.get("text", "")) for part in content)
    return content or ""


@dataclass
class Call:
    """One request, and the counters that were reported for it."""

    api: str
    body: dict
    headers: dict
    started: float = field(default_factory=time.monotonic)
    usage: dict = field(default_factory=dict)

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or []

    @property
    def text(self):
        """All that the model was told, as JSON, without the tools' schemas."""
        return json.dumps([self.system, self.messages], ensure_ascii=False)

    @property
    def system(self):
        roles = ("system", "developer")
        inline = [m["content"] for m in self.messages if m.get("role") in roles]
        parts = [self.body.get("system"), self.body.get("instructions"), *inline]
        return "".join(map(text_of, parts))

    @property
    def prompt(self):
        """The first user message."""
        return next(text_of(m["content"]) for m in self.messages if m.get("role") == "user")

    @property
    def results(self):
        """The tool results in the conversation, oldest first."""
        found = []
        for message in self.messages:
            if message.get("role") == "tool":
                found.append(text_of(message["content"]))
            elif message.get("type") == "function_call_output":
                found.append(text_of(message["output"]))
            elif isinstance(message.get("content"), list):
                blocks = [b for b in message["content"] if b.get("type") == "tool_result"]
                found += [text_of(block.get("content")) for block in blocks]
        return found

    @property
    def step(self):
        """How many replies the conversation holds already."""
        own = [
            m.get("role") == "assistant" or m.get("type") == "function_call" for m in self.messages
        ]
        return sum(now and not before for before, now in zip([False, *own], own, strict=False))

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or []]

    @property
    def may_use_tools(self):
        return bool(self.tools) and self.body.get("tool_choice") not in ("none", {"type": "none"})


class ModelServer:
    def __init__(self, script=None):
        self.script = script or steps(say("Done."))
        self.calls = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def reported(self):
        """The sum of the usage in every reply, under the ledger's names."""
        total = Counter()
        for call in self.calls:
            total.update(call.usage)
        return {name: total[name] for name in COUNTERS}

    def answer(self, call):
        with self._lock:
            self.calls.append(call)
            number = len(self.calls)
        reply = self.script(call)
        if reply.status == 200:
            prompt_tokens = len(call.text + json.dumps(call.body.get("tools"))) // 4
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
        call = Call(api, json.loads(body), {k.lower(): v for k, v in self.headers.items()})
        number, reply = self.server.model.answer(call)
        if reply.status != 200:
            error = {"type": "error", "error": {"type": "scripted", "message": reply.text}}
            self._send(reply.status, "application/json", json.dumps(error), reply.headers)
            return
        whole, events = getattr(model_formats, api)(number, call, reply)
        if call.body.get("stream"):
            self._send(200, "text/event-stream", "".join(map(_event, events)))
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
