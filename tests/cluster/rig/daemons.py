"""`lahar serve` and `lahar record` as real processes, each with exactly its role in deploy/."""

import re
import signal
import subprocess
from http.client import HTTPConnection
from itertools import count

from tests.cluster.rig.programs import PATIENCE, until
from tests.support import EXECUTABLE


class Daemon:
    def __init__(self, command, output):
        self._output = output
        with output.open("wb") as stream:
            self.process = subprocess.Popen([str(word) for word in command], stdout=stream, stderr=stream)

    @property
    def output(self):
        return self._output.read_text()

    @property
    def complaints(self):
        return [line for line in self.output.splitlines() if re.search("warning|error|Traceback", line)]

    def says(self, text, times=1):
        def has_said():
            is_running = self.process.poll() is None
            assert is_running or self.output.count(text) >= times, self.output
            return self.output.count(text) >= times

        until(has_said, f"it to say {text!r}")
        return self

    def get(self, path):
        self.says("/metrics are at")
        connection = HTTPConnection("127.0.0.1", int(re.search(r"http://127\.0\.0\.1:(\d+)", self.output)[1]))
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        return float(found[1]) if found else 0

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.output

    def kill(self):
        self.process.kill()
        self.process.wait()


class Daemons:
    def __init__(self, plane, folder):
        self._plane, self._folder, self._numbers = plane, folder, count(1)
        self.started = []

    def serve(self, log, *options):
        period = () if "--schedule-period" in options else ("--schedule-period", 0.2)
        return self._start("serve", "lahar-scheduler", log, *period, *options)

    def record(self, log, *options):
        return self._start("record", "lahar-recorder", log, *options)

    def ui(self, log, *options):
        """deploy/ui runs it in the recorder's pod."""
        return self._start("ui", "lahar-recorder", log, "--listen-address", "127.0.0.1:0", *options)

    def _start(self, verb, account, log, *options):
        command = [EXECUTABLE, verb, "--kubeconfig", self._plane.kubeconfig(account), "--log", log, *options]
        self.started.append(Daemon(command, self._folder / f"{verb}-{next(self._numbers)}.out"))
        return self.started[-1]


def leader_among(replicas):
    return until(lambda: next((each for each in replicas if each.metric("lahar_leading")), None), "a leader")
