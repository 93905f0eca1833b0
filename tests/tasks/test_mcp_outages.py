"""An MCP server's own trouble is never the policy's. A mock on loopback makes the trouble."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from parl import Outage
from parl.swarm.event_loop import run_to_end
from parl.swarm.tools import ToolError
from parl.tasks.mcp_tools import mcp_tools

RESULTS = {
    "tools/list": {"tools": [{"name": "fetch", "inputSchema": {"type": "object"}}]},
    "tools/call": {
        "content": [
            {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "A river."}},
            {"type": "resource_link", "uri": "file:///b.txt", "name": "b"},
        ]
    },
}
TEXT = "A river.\nb: file:///b.txt"


class Handler(BaseHTTPRequestHandler):
    """Streamable HTTP with sessions, as in the protocol's version of June 2025."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, server = request["method"], self.server
        if server.status:
            return self.reply(server.status)
        if method == "initialize":
            about = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
            return self.reply(200, request, result=about | {"protocolVersion": "2025-06-18"})
        if self.headers.get("Mcp-Session-Id") != server.session:
            return self.reply(404 if "Mcp-Session-Id" in self.headers else 400)
        if request.get("params", {}).get("arguments"):
            return self.reply(200, request, error={"code": -32602, "message": "no such argument"})
        if method in RESULTS:
            return self.reply(200, request, result=RESULTS[method])
        return self.reply(202)

    def do_GET(self):
        self.reply(405)

    def do_DELETE(self):
        self.reply(405)

    def reply(self, status, request=None, **body):
        data = json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body) if request else ""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.session = 0, "first"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        (server.tool,) = mcp_tools(f"http://127.0.0.1:{server.server_port}/mcp")
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [429, 502, 503, 401, 404, 500])
def test_a_failure_of_http_is_an_outage_that_passes(server, status):
    server.status = status
    for _ in range(2):  # the second may fail while connecting
        with pytest.raises(Outage):
            run_to_end(server.tool.run({}))
    server.status = 0
    assert run_to_end(server.tool.run({})) == TEXT


def test_a_restart_costs_no_call(server):
    assert run_to_end(server.tool.run({})) == TEXT
    server.session = "second"
    assert run_to_end(server.tool.run({})) == TEXT


def test_a_wrong_argument_is_still_the_models_mistake(server):
    with pytest.raises(ToolError, match="no such argument"):
        run_to_end(server.tool.run({"a": 1}))
