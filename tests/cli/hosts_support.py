"""Three test hosts and the switch between them, as namespaces that nothing outside can reach."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from cli_support import DEADLINE, needs_full_suite, run

NAMES = ["h1", "h2", "h3"]
SUBNET = "10.77.0"
SWITCH = f"{SUBNET}.254"
AS_ROOT = [] if os.geteuid() == 0 else ["--map-root-user"]
OWN_HOST = ["--net", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]


class Hosts:
    """Each has its own network, name, processes and /dev/shm, and shares all other files."""

    def __init__(self):
        needs_full_suite("test hosts")
        allowed = run(["unshare", *AS_ROOT, *OWN_HOST, "ip", "link", "add", "br0", "type", "bridge"])
        if allowed.returncode != 0:
            pytest.skip(f"this user cannot make test hosts: {allowed.stderr}")
        self._stack = contextlib.ExitStack()
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        names = self.folder / "hosts"
        addresses = [f"{SUBNET}.{number} {name}" for number, name in enumerate(NAMES, 1)]
        names.write_text("\n".join(["127.0.0.1 localhost", f"{SWITCH} switch", *addresses, ""]))

        (self.folder / "ssh_config").touch()
        # With a /run of their own, the hosts' daemons leave nothing on this machine.
        daemons = "mount -t tmpfs none /run; mkdir /run/sshd; "
        daemons += f"mount --bind {self.folder}/ssh_config /etc/ssh/ssh_config;"
        switch = self._hold(
            ["unshare", *AS_ROOT, "--net", "--uts", "--mount"],
            f"echo switch >/proc/sys/kernel/hostname; mount --bind {shlex.quote(str(names))} /etc/hosts;"
            f"{daemons if Path('/etc/ssh/ssh_config').exists() else ''}"
            f"ip link add br0 type bridge; ip address add {SWITCH}/24 dev br0; ip link set br0 up",
        )
        user = ["--user", "--preserve-credentials"] if AS_ROOT else []
        self._switch = ["nsenter", f"--target={switch.pid}", *user, "--net", "--uts", "--mount"]
        self._hosts = {name: self._add_host(name, number) for number, name in enumerate(NAMES, 1)}
        self.remote_shell = self._write_remote_shell()

    def _hold(self, command, script):
        """The namespaces last until this process's input closes."""
        shell = ["sh", "-ec", f"{script}; ip link set lo up; echo ready; cat; true"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self._stack.enter_context(subprocess.Popen([*command, *shell], **pipes))
        assert process.stdout.readline() == b"ready\n"
        return process

    def _add_host(self, name, number):
        holder = self._hold(
            [*self._switch, "unshare", *OWN_HOST],
            f"echo {name} >/proc/sys/kernel/hostname; mount -t tmpfs none /dev/shm",
        )
        self._configure(
            f"ip link add {name} type veth peer name eth0 netns {holder.pid};"
            f"ip link set {name} master br0 up;"
            f"nsenter --target={holder.pid} --net sh -ec "
            f"'ip address add {SUBNET}.{number}/24 dev eth0; ip link set eth0 up'"
        )
        spaces = ["--net", "--uts", "--ipc", "--mount", f"--pid=/proc/{holder.pid}/ns/pid_for_children"]
        return ["nsenter", f"--target={holder.pid}", *spaces]

    def _configure(self, script):
        subprocess.run([*self._switch, "sh", "-ec", script], check=True, timeout=DEADLINE)

    def _write_remote_shell(self):
        """For a launcher on the switch: `shell HOST WORDS...`, as rsh is called."""
        cases = "".join(f'{name}) exec {shlex.join(way)} sh -c "$*";;\n' for name, way in self._hosts.items())
        shell = self.folder / "shell"
        shell.write_text(f"#!/bin/sh\nhost=$1; shift\ncase $host in\n{cases}esac\nexit 255\n")
        shell.chmod(0o755)
        return shell

    def on(self, host=None):
        """What goes before a command to run it in this folder on a host, or else on the switch."""
        return [*self._switch, *self._hosts.get(host, []), "env", f"--chdir={os.getcwd()}"]

    def start_daemon(self, host, *command, **options):
        """It ends with the hosts. What it prints goes to `log` in their folder."""
        with open(self.folder / "log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            daemon = subprocess.Popen([*self.on(host), *map(str, command)], **streams, **options)
        self._stack.callback(daemon.wait, DEADLINE)
        self._stack.callback(daemon.kill)

    def programs(self):
        """The names of all that run on the hosts."""
        listed = (run([*self.on(host), "ps", "-eo", "stat=,comm="]).stdout for host in NAMES)
        return {line.split(None, 1)[1] for lines in listed for line in lines.splitlines() if line[0] != "Z"}

    def cut_off(self, host):
        self._configure(f"ip link set {host} down")

    def reconnect(self, host):
        self._configure(f"ip link set {host} up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
