"""No service manager runs here: the unit is verified, and its sandbox is held against a trace."""

import os
import re
import socket
import subprocess
from collections import defaultdict
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from harness import DEPLOY, SPIKELINE, run, serving, write_session

TEXT = (DEPLOY / "systemd/spikeline.service").read_text().replace("/usr/local/bin/spikeline", str(SPIKELINE))
UNIT = defaultdict(list)
for key, value in re.findall(r"^(\w+)=(.*)", TEXT, re.MULTILINE):
    UNIT[key] += value.split()


def analyze(directory, text, *verb):
    (directory / "spikeline.service").write_text(text)
    command = ["systemd-analyze", *verb, directory / "spikeline.service"]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_unit_verifies(tmp_path):
    verified = analyze(tmp_path, TEXT, "verify")
    assert (verified.returncode, verified.stderr) == (0, "")
    # A misspelt key leaves the exit status at 0.
    assert "ProtectHom" in analyze(tmp_path, TEXT.replace("ProtectHome", "ProtectHom"), "verify").stderr


def test_the_unit_is_hardened(tmp_path):
    rated = analyze(tmp_path, TEXT, "security", "--offline=true", "--threshold=20")
    assert rated.returncode == 0, rated.stdout + rated.stderr


def test_the_units_user_is_created(tmp_path):
    (tmp_path / "etc").mkdir()
    planned = run("systemd-sysusers", "--dry-run", f"--root={tmp_path}", DEPLOY / "systemd/sysusers.conf")
    assert re.search(rf"Creating user '?{UNIT['User'][0]}\b", planned.stderr)


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """The unit's command through a whole session, with keys and every real-time option."""
    home = tmp_path_factory.mktemp("unit")
    state, runtime, session = home / "state", home / "run", write_session(home / "session.npz")
    runtime.mkdir()
    run(SPIKELINE, "keygen", home)
    (home / "rig.toml").write_text(
        f'predictions = "ipc://{runtime}/predictions"\nsecurity.keys = "daemon.toml"\n'
        f"[realtime]\ncpu = {min(os.sched_getaffinity(0))}\nfifo_priority = 1\nlock_memory = true\n"
    )
    command = [home / "rig.toml" if word.endswith(".toml") else word for word in UNIT["ExecStart"]]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(home / "notify"))
        manager.settimeout(120)
        strace = ["strace", "--follow-forks", "--interruptible=never", "--output", home / "trace"]
        variables = {"PATH": os.environ["PATH"], "NOTIFY_SOCKET": home / "notify", "STATE_DIRECTORY": state}
        with serving(*strace, *command, env=variables, umask=int(UNIT["UMask"][0], 8)) as (daemon, http):
            notices = [manager.recv(256).strip() for _ in range(3)]
            socket_mode = (runtime / "predictions").stat().st_mode & 0o777
            manager.close()
            for verb in [
                ["replay", session, "--lockstep", "--calibrate-after=16"],
                ["calibrate", "--file", session, "--force"],
                ["calibrate", "--roll-back"],
                ["pause"],
                ["resume"],
                ["session", "test"],
                ["status"],
            ]:
                run(SPIKELINE, *verb, "--http", http, "--keys", home / "client.toml")
            urlopen(f"http://{http}/healthz").close()
    assert daemon.returncode == 0
    calls = re.findall(r"^\d+ +(\w+)\((.*)", (home / "trace").read_text(), re.MULTILINE)
    return SimpleNamespace(
        calls=calls,
        notices=notices,
        writable=(str(state), str(runtime)),
        state=state,
        socket_mode=socket_mode,
    )


def expand(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(
        r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name).stdout, re.MULTILINE
    )
    return set().union(*map(expand, members))


def test_the_filter_admits_every_system_call(traced):
    allowed = set()
    for line in re.findall(r"^SystemCallFilter=(.*)", TEXT, re.MULTILINE):
        named = set().union(*map(expand, line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    used = {name for name, _ in traced.calls}
    assert {"sched_setaffinity", "sched_setscheduler", "fdatasync"} <= used
    # The daemon tries mlockall only under the unit's memlock limit.
    assert (used | {"mlockall"}) - allowed == set()
    assert "mount" not in allowed


def test_the_sandbox_admits_every_socket_mapping_and_write(traced):
    def arguments(*names):
        return [text for name, text in traced.calls if name in names]

    families = {text.split(",")[0] for text in arguments("socket", "socketpair")}
    assert {"AF_INET", "AF_UNIX"} <= families <= set(UNIT["RestrictAddressFamilies"])
    assert not [text for text in arguments("mmap") if "PROT_WRITE|PROT_EXEC" in text]
    assert not [text for text in arguments("mprotect") if "PROT_EXEC" in text]
    opened = [text for text in arguments("open", "openat") if re.search("O_WRONLY|O_RDWR", text)]
    written = {text.split('"')[1] for text in opened + arguments("mkdir", "mkdirat")}
    assert written and not [path for path in written if not path.startswith(traced.writable)]


def test_the_group_may_use_the_sockets_but_not_the_data(traced):
    assert traced.socket_mode == 0o770
    assert {path.stat().st_mode & 0o077 for path in traced.state.rglob("*")} == {0}


def test_the_daemon_reports_that_it_is_ready_and_then_alive(traced):
    assert traced.notices == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
