"""A stand-in for every node's kubelet: it starts bound pods and removes deleted ones."""

import json
import threading
from contextlib import closing, suppress
from http.client import HTTPException

from tests.cluster.rig.objects import path_of


class Kubelet(threading.Thread):
    def __init__(self, plane):
        super().__init__(daemon=True)
        self._plane = plane
        self.stopped = threading.Event()

    def run(self):
        while not self.stopped.wait(0.2):
            with suppress(OSError, HTTPException, ValueError), closing(self._plane.connect()) as connection:
                query = "?watch=true&fieldSelector=spec.nodeName!%3D"
                connection.request(
                    "GET", path_of("Pod", namespace=None) + query, headers=self._plane.headers("kubelet")
                )
                for line in connection.getresponse():
                    if (change := json.loads(line)).get("type") in ("ADDED", "MODIFIED"):
                        self._tend(change["object"])

    def _tend(self, pod):
        metadata = pod["metadata"]
        path = path_of("Pod", metadata["name"], metadata["namespace"])
        if metadata.get("deletionTimestamp"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            code, _ = self._plane.call("DELETE", path, options, user="kubelet")
        elif pod["status"]["phase"] == "Pending":
            running = {"metadata": {"uid": metadata["uid"]}, "status": {"phase": "Running"}}
            code, _ = self._plane.call("PATCH", f"{path}/status", running, user="kubelet")
        else:
            return
        if code >= 500:
            raise HTTPException("the next watch shows this pod again")
