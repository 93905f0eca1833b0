import os
import re
import shutil
import socket
import stat
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

import parl
from parl.remote import nodes, shipping

PROGRAM = """
import shutil, sys
import parl

@parl.remote_class
class Reader:
    def read(self):
        from tools.text.case import shout
        return shout(open("data/name.txt").read())

parl.connect(*sys.argv[1:], distributed_files=["data/*.txt"])
shutil.rmtree("tools"), shutil.rmtree("data")
print("got", Reader().read())
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def is_loopback(text):
    address = ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def traced(script, log):
    """In a network of its own, so that a connection which should not be tried gets nowhere."""
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", log]
    command = ["unshare", "-rn", *strace, "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*command, "ip link"]).returncode:
        pytest.skip("needs strace, ip and the right to make a network namespace")
    return [*command, f"ip link set lo up && {script}"]


def run_on_loopback(script, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PARL_HOME": str(folder / "home")}
    command = traced(script, folder / "calls")
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    calls = (folder / "calls").read_text()
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)
    assert len(addresses) > 10, done.stderr
    assert [address for address in addresses if not is_loopback(address)] == []
    return done


@pytest.mark.parametrize(
    "script",
    ["python main.py", "xparl start --port 6006 && python main.py localhost:6006; xparl stop"],
    ids=["local", "xparl"],
)
def test_a_cluster_gets_the_program_and_touches_only_loopback(script, tmp_path):
    files = {"tools/__init__.py": "", "tools/text/case.py": "shout = str.upper"}
    write(tmp_path, files | {"data/name.txt": "ada", "main.py": PROGRAM})
    done = run_on_loopback(script, tmp_path)
    assert "got ADA" in done.stdout, done.stderr


@pytest.mark.slow
def test_training_on_a_local_cluster_touches_only_loopback(tmp_path):
    changes = "cluster.workers=1 cluster.learners=2 train.updates=1 train.tasks=2"
    changes += " train.validation_tasks=1 model.device=cpu"
    script = "parl train --out run --no-eval" + "".join(f" --set {c}" for c in changes.split())
    done = run_on_loopback(script, tmp_path)
    assert "The best model is in" in done.stdout, done.stderr


def test_xparl_keeps_to_loopback_and_shows_its_nodes(xparl, cluster):
    processes = [child for node in nodes.running() for child in node.process.children(True)]
    ends = set()
    for process in filter(psutil.Process.is_running, processes):
        ends |= {end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end}
    assert ends
    assert all(map(is_loopback, ends))
    assert "2 nodes, 6 of 6 CPU slots free" in xparl("status").stdout
    assert stat.S_IMODE(Path(os.environ["PARL_HOME"], "token").stat().st_mode) == 0o600


def test_a_wrong_or_missing_token_is_refused(xparl, cluster, tmp_path):
    wrong = xparl("connect", "--address", cluster, RAY_AUTH_TOKEN="0" * 64)
    assert (wrong.returncode, "refused the token" in wrong.stderr) == (1, True)
    assert "refused the token" in xparl("status", RAY_AUTH_TOKEN="0" * 64).stdout
    missing = xparl("connect", "--address", cluster, RAY_AUTH_TOKEN_PATH=str(tmp_path / "none"))
    assert "there is no token" in missing.stderr
    assert len(nodes.running()) == 2


def test_a_taken_port_is_refused(xparl, cluster):
    assert "cannot listen" in xparl("start", "--port", cluster.partition(":")[2]).stderr


def test_stop_ends_only_what_its_records_started(xparl, cluster, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        stale = f'{{"pid": {bystander.pid}, "cluster": "localhost:1", "head": true}}'
        write(tmp_path, {f"nodes/{socket.gethostname()}/old.json": stale})
        assert xparl("stop", PARL_HOME=str(tmp_path)).stdout == "Stopped 0 nodes.\n"
        assert bystander.poll() is None
        bystander.communicate(b"\n")
    assert len(nodes.running()) == 2


def test_connecting_says_what_is_wrong(xparl):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(parl.ParlError, match="no cluster answers"):
            parl.connect(f"localhost:{unused.getsockname()[1]}")
    for address in ("localhost", "localhost:99999", "ray://localhost:1", ":80"):
        with pytest.raises(parl.ParlError, match="HOST:PORT"):
            parl.connect(address)
    with pytest.raises(AssertionError, match=r"call parl\.connect"):
        parl.remote_class(type("Early", (), {}))()


def test_what_is_shipped(tmp_path, monkeypatch):
    shipped = ["main.py", "pkg/__init__.py", "pkg/deep/a.py", "conf/[a].ini", "maps/x/1.txt"]
    left = ["notes.txt", "pkg/big.bin", "old_runs/a.py", ".venv/lib/a.py", "conf/a.ini"]
    write(tmp_path / "program", dict.fromkeys(shipped + left, "x") | {"../secret": "x"})
    root = tmp_path / "program"
    monkeypatch.chdir(root)
    assert sorted(map(str, shipping.program_files(root, ["conf/[a].ini", "maps"]))) == sorted(
        shipped
    )
    for pattern, cause in {"*.csv": "nothing", "../secret": "outside"}.items():
        with pytest.raises(ValueError, match=cause):
            shipping.program_files(root, [pattern])
    os.truncate(root / "notes.txt", 101 << 20)
    with pytest.raises(ValueError, match=r"notes\.txt.*exceed 100 MiB"):
        shipping.program_files(root, ["*.txt"])
