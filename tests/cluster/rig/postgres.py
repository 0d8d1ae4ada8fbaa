"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

from tests.cluster.rig.programs import free_port, program, until

PASSWORD = "correct-horse"


class Postgres:
    def __init__(self):
        self._initdb, self._postgres = program("initdb"), program("postgres")
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._numbers = count(1)
        self._process = None
        self.port = free_port()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="lahar-postgres-"))
        try:
            (self._folder / "password").write_text(PASSWORD)
            if self._user:
                shutil.chown(self._folder, self._user)
                shutil.chown(self._folder / "password", self._user)
            options = "-D data -U lahar --pwfile password -A scram-sha-256 --no-sync --locale C -E UTF8"
            assert self._spawn(self._initdb, options).wait() == 0, (self._folder / "output").read_text()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        if self._process is None:
            options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
            self._process = self._spawn(self._postgres, options)
            until(self._answers, "PostgreSQL to start")

    def crash(self):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        self._process = None

    def url(self, database):
        return f"postgresql://lahar:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"log{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _spawn(self, executable, options):
        with (self._folder / "output").open("ab") as output:
            return subprocess.Popen(
                [executable, *options.split()], cwd=self._folder, user=self._user, stdout=output, stderr=output
            )

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
