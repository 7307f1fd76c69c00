"""A throwaway PostgreSQL on loopback, for the failover benchmark and the interop tests.

It uses the programs that the machine has. Failing that, it can unpack conda-forge's or Debian's package into its own
temporary folder, which needs no privileges and leaves the system as it was.
"""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

_DEBIAN_PROGRAMS = "usr/lib/postgresql/*/bin"
_PATIENCE_S = 120


class NoPostgres(Exception):
    pass


class PostgresServer:
    def __init__(self, programs: Path, folder: Path, settings: Sequence[str]) -> None:
        self._programs, self._folder, self._data = programs, folder, folder / "data"
        self._settings = settings
        self._password = secrets.token_hex(12)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.url = f"postgresql://admin:{self._password}@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def _spawn(self, program: str, *arguments: str) -> "subprocess.Popen[bytes]":
        owner, unpacked = self._owner, self._folder / "debian"
        libraries = [*unpacked.glob("usr/lib/*-linux-*"), *unpacked.glob("lib/*-linux-*")]
        with open(self._folder / "log", "ab") as log:
            return subprocess.Popen(
                [self._programs / program, "-D", self._data, *arguments],
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env={"LC_ALL": "C", "PATH": os.defpath, "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))},
                user=None if owner is None else owner.pw_uid,
                group=None if owner is None else owner.pw_gid,
                extra_groups=None if owner is None else [],
            )

    def _failure(self) -> RuntimeError:
        return RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()[-2_000:]}")

    def create(self) -> None:
        self._data.mkdir()
        (password_file := self._folder / "password").touch(0o600)
        password_file.write_text(self._password)
        if self._owner is not None:
            for path in (self._folder, self._data, password_file):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)
        options = "--username=admin", f"--pwfile={password_file}", "--auth=scram-sha-256", "--encoding=UTF8"
        if self._spawn("initdb", *options, "--no-sync").wait():
            raise self._failure()

    def start(self) -> None:
        self._process = self._spawn("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self._settings)
        deadline_s, status = time.monotonic() + _PATIENCE_S, self._data / "postmaster.pid"
        while not (status.exists() and status.read_text().split()[-1:] == ["ready"]):
            if self._process.poll() is not None or time.monotonic() > deadline_s:
                self.crash()
                raise self._failure()
            time.sleep(0.02)

    def crash(self) -> None:
        """Stop without a checkpoint, so that the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


@contextlib.contextmanager
def running_postgres(*settings: str, may_install: bool) -> Iterator[PostgresServer]:
    with tempfile.TemporaryDirectory(prefix="yunicore-postgres-") as name:
        folder = Path(name)
        programs = _installed_programs()
        if programs is None and not may_install:
            raise NoPostgres("PostgreSQL is not installed; `make interop` fetches it")
        server = PostgresServer(programs or _install(folder), folder, settings)
        server.create()
        server.start()
        try:
            yield server
        finally:
            server.crash()


def _installed_programs() -> Path | None:
    initdb = shutil.which("initdb")
    folders = [*([Path(initdb).resolve().parent] if initdb else []), *Path("/").glob(_DEBIAN_PROGRAMS)]
    return next((folder for folder in folders if (folder / "postgres").exists()), None)


def _install(folder: Path) -> Path:
    if shutil.which("apt-get"):
        return _unpack_from_debian(folder)
    if conda := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        source = "--override-channels", "--channel=conda-forge", "postgresql"
        subprocess.run([conda, "create", "--yes", "--quiet", f"--prefix={folder / 'conda'}", *source], check=True)
        return folder / "conda" / "bin"
    raise NoPostgres("found neither PostgreSQL, apt-get nor conda; install PostgreSQL and put its initdb on the PATH")


def _unpack_from_debian(folder: Path) -> Path:
    """apt-get, with lists and a cache of its own, downloads the package and whatever it needs that is missing."""
    lists, cache, unpacked = folder / "lists", folder / "cache", folder / "debian"
    folder.chmod(0o711)  # Run by root, apt-get downloads as a user of its own.
    for each in (lists, cache / "archives"):
        (each / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={lists}", f"-oDir::Cache={cache}", "-oDebug::NoLocking=1"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", "postgresql"], check=True)
    for package in (cache / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, unpacked], check=True)
    return next(unpacked.glob(_DEBIAN_PROGRAMS))
