from contextlib import closing
from http.client import HTTPConnection

from lahar.cluster import monitoring
from tests.cluster.rig.programs import free_port


def test_health_and_metrics_are_served(monkeypatch):
    def get(path):
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    monitor, port = monitoring.SchedulerMonitor("test"), free_port()
    monitor.is_leading = True
    monitor.waiting_pods.set(7)
    with monitor.listening(f":{port}"):
        assert "lahar_waiting_pods 7.0" in get("/metrics")[1].splitlines()
        assert (get("/healthz?verbose")[0], get("/other")[0]) == (200, 404)
        monkeypatch.setattr(monitoring, "STALLED_SECONDS", 0)
        assert get("/healthz")[0] == 503
