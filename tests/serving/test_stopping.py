"""The command itself, on a system without POSIX's calls, from its start to its SIGTERM."""

import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import paid_api
import pytest
from served_shop import export, until
from servers import serving

# The libraries that choose their calls by `sys.platform` are imported first, and keep them.
WITHOUT_POSIX = """
import asyncio, os, signal, sys, types
import filelock, mcp.server.stdio, platformdirs
own_os = types.SimpleNamespace(**vars(os))
for name, module in sys.modules.items():
    if name.startswith("filelock") and "os" in vars(module):
        module.os = own_os
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
for name in "fchmod fchown fork getuid geteuid getpgid killpg setsid sched_getaffinity".split():
    delattr(os, name)
for name in "SIGALRM SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 alarm pthread_sigmask".split():
    delattr(signal, name)
asyncio.SelectorEventLoop.add_signal_handler = asyncio.AbstractEventLoop.add_signal_handler
from parl.cli import main
main()
"""
TOOL = '''
import asyncio, pathlib

async def price_of(part: str, tenant: str) -> str:
    """What a part costs."""
    pathlib.Path(part).touch()
    while not pathlib.Path("stopped").exists():
        await asyncio.sleep(0.01)
    await asyncio.sleep(1)
    return f"{tenant}:{part}"
'''


@contextmanager
def command(folder, *more):
    export(folder)
    (folder / "tool.py").write_text(TOOL)
    (folder / "parts.md").write_text("A1 is a nut.")
    with serving(paid_api.model) as chat:
        places = f"--endpoint={chat.url}", f"--subagent-endpoint={chat.url}", "--api=chat"
        own = "--tool=tool.py:price_of", "--context=tenant=acme", "--traces=traces"
        own += ("--corpus=parts.md",)
        words = [sys.executable, "-c", WITHOUT_POSIX, "serve", ".", *places, *own, *more]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, cwd=folder, umask=0o022, **pipes) as process:
            try:
                yield process
                process.wait(60)
            finally:
                process.kill()


def stop(process, folder, *parts):
    until(lambda: all((folder / part).exists() for part in parts))
    process.terminate()
    (folder / "stopped").touch()


def call(part):
    parameters = {"name": "ask", "arguments": {"question": part}}
    return {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": parameters}


def test_an_mcp_call_gets_the_same_grace_as_a_chat_and_their_traces_are_private(tmp_path):
    with command(tmp_path, "--port=0") as process, ThreadPoolExecutor(2) as clients:
        url = process.stdout.readline().split()[-1]
        options = {"headers": {"accept": "application/json, text/event-stream"}, "timeout": 60}
        tool = clients.submit(httpx2.post, url.replace("/v1", "/mcp"), json=call("A1"), **options)
        body = {"messages": [{"role": "user", "content": "B2"}]}
        chat = clients.submit(httpx2.post, f"{url}/chat/completions", json=body, **options)
        stop(process, tmp_path, "A1", "B2")
    result = json.loads(tool.result().text.split("data: ")[-1])["result"]
    assert result["structuredContent"]["answer"] == "acme:A1"
    assert chat.result().json()["choices"][0]["message"]["content"] == "acme:B2"
    paths = tmp_path / "traces", *Path(tmp_path, "traces").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]


@pytest.mark.slow
def test_so_does_one_on_standard_streams(tmp_path):
    about = {"name": "assistant", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}
    with command(tmp_path, "--stdio") as process:

        def send(message):
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)

        send({"id": 1, "method": "initialize", "params": hello})
        process.stdout.readline()
        send({"method": "notifications/initialized"})
        send(call("A1"))
        stop(process, tmp_path, "A1")
        result = json.loads(process.stdout.readline())["result"]
    assert result["structuredContent"]["answer"] == "acme:A1"
