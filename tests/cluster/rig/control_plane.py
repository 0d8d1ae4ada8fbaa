"""A real kube-apiserver and etcd on loopback, with RBAC, an audit log, and everything in deploy/ applied."""

import json
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from tests.cluster.rig.kubelet import Kubelet
from tests.cluster.rig.objects import NAMESPACE, manifest, minimal_crds, path_of
from tests.cluster.rig.programs import cpu_seconds, free_port, program, until

DEPLOY = Path(__file__).resolve().parents[3] / "deploy"

_TOKENS = (
    'admin,kubernetes-admin,1,"system:masters"\nkubelet,system:node:stand-in,2,"system:masters"\nnobody,nobody,3\n'
)
_IDLE_SECONDS = 30  # The server hangs up after 90.
_STORAGE = ("PersistentVolumeClaim", "PersistentVolume")
_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
_AUDIT_RULES = [
    {"level": "None", "users": ["system:apiserver"]},
    {"level": "None", "resources": [{"group": "coordination.k8s.io"}, {"group": "apiextensions.k8s.io"}]},
    {"level": "RequestResponse", "verbs": _WRITES},
]


class ControlPlane:
    def __init__(self, folder, *, audit=True, kubelet=True, durable=False):
        self._programs = {name: program(name) for name in ("etcd", "kube-apiserver", "kubectl", "openssl")}
        self.folder, self._audit, self._durable = folder, audit, durable
        self._kubelet = Kubelet(self) if kubelet else None
        self._processes, self._connections, self._crds = {}, threading.local(), {}
        self._audit_start = 0

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._kubelet:
            self._kubelet.stopped.set()
        for name in reversed(list(self._processes)):
            self._kill(name)

    def _start(self):
        self.port, peer, etcd = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self._etcd = etcd
        self._spawn(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} "
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer} "
            f"--unsafe-no-fsync={not self._durable}",
        )
        key = [self._programs["openssl"], "genrsa", "-out", self.folder / "accounts.key", "2048"]
        subprocess.run(key, check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(_TOKENS)
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"]}
        (self.folder / "audit.json").write_text(json.dumps(policy | {"rules": _AUDIT_RULES}))
        self.start_api_server()
        self.create(*(manifest("Namespace", name) for name in (NAMESPACE, "volcano-system")))
        for part in "namespace", "recorder", "scheduler":
            self.kubectl("apply", "-k", DEPLOY / part)
        self.install(minimal_crds())
        if self._kubelet:
            self._kubelet.start()

    def start_api_server(self):
        if "kube-apiserver" in self._processes:
            return
        audit = "--audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=4000"
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd} --cert-dir=certs --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
            f"--secure-port={self.port} --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 "
            "--token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=https://issuer.invalid "
            "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key "
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection "
            "--enable-priority-and-fairness=false " + (audit if self._audit else ""),
        )
        until(lambda: self._answers("/readyz"), "kube-apiserver to start", seconds=240)

    def kill_api_server(self):
        self._kill("kube-apiserver")

    def cpu_seconds(self):
        return sum(cpu_seconds(process.pid) for process in self._processes.values())

    def install(self, crds):
        """Replaces those that differ, and their objects with them."""
        for crd in crds:
            name, kind = crd["metadata"]["name"], crd["spec"]["names"]["kind"]
            if self._crds.get(kind) != crd:
                self.uninstall(kind)
                self.create(crd)
                self._crds[kind] = crd
                until(lambda kind=kind: self._answers(path_of(kind)), f"{name} to be served")

    def uninstall(self, kind):
        if crd := self._crds.pop(kind, None):
            path = path_of("CustomResourceDefinition", crd["metadata"]["name"])
            self.call("DELETE", path)
            until(lambda: not self._answers(path) and not self._answers(path_of(kind)), f"the {kind} CRD to go")

    def reset(self):
        """Empties the cluster, and starts the audit log afresh."""
        self.start_api_server()
        for kind in "Pod", "PodGroup", "Job", "Queue", "Node", "PodDisruptionBudget", "Event", *_STORAGE:
            self.call("DELETE", path_of(kind), {"gracePeriodSeconds": 0})
        self.call(
            "DELETE",
            path_of("PriorityClass")
            + "?fieldSelector="
            + ",".join(f"metadata.name!%3Dsystem-{level}-critical" for level in ("node", "cluster")),
        )
        for kind in "ConfigMap", "Pod":
            self.call("DELETE", path_of(kind, namespace="volcano-system"), {"gracePeriodSeconds": 0})
        for namespace in "default", "lahar", "volcano-system":
            self.call("DELETE", path_of("Lease", namespace=namespace))
        self.install(minimal_crds())
        self._audit_start += len(self.audit_text())

    @contextmanager
    def forbidding(self, role, resource):
        """Takes a resource out of one of deploy/'s cluster roles for a while."""
        path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{role}"
        rules = self.call("GET", path)[1]["rules"]
        fewer = [{**rule, "resources": [each for each in rule["resources"] if each != resource]} for rule in rules]
        assert self.call("PATCH", path, {"rules": [rule for rule in fewer if rule["resources"]]})[0] == 200
        try:
            yield
        finally:
            self.call("PATCH", path, {"rules": rules})

    def audit_text(self):
        with (self.folder / "audit.log").open("rb") as log:
            log.seek(self._audit_start)
            text = log.read()
        return text[: text.rfind(b"\n") + 1]

    def writes_by(self, account):
        """The audit events of one of deploy/'s service accounts, which leave out its Lease."""
        user = f"system:serviceaccount:lahar:{account}"
        lines = (line for line in self.audit_text().splitlines() if user.encode() in line)
        return [event for line in lines if (event := json.loads(line))["user"]["username"] == user]

    def kubeconfig(self, user, trust=None):
        """For `admin`, `nobody`, or one of deploy/'s service accounts."""
        token = user
        if user.startswith("lahar-"):
            request = {"spec": {"expirationSeconds": 7200}}
            token = self.call("POST", path_of("ServiceAccount", user, "lahar") + "/token", request)[1]["status"][
                "token"
            ]
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            **(trust or {"certificate-authority": "certs/apiserver.crt"}),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "lahar"}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.with_suffix(".new").write_text(json.dumps(config))
        return path.with_suffix(".new").replace(path)

    def kubectl(self, *arguments):
        command = [self._programs["kubectl"], "--kubeconfig", self.kubeconfig("admin"), *arguments]
        done = subprocess.run([*command, "--cache-dir", self.folder / "kubectl"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def connect(self):
        context = ssl.create_default_context(cafile=self.folder / "certs" / "apiserver.crt")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return HTTPSConnection("127.0.0.1", self.port, context=context)

    def headers(self, user, method="GET"):
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return {"Authorization": f"Bearer {user}", "Content-Type": form, "User-Agent": f"{user}/test"}

    def call(self, method, path, body=None, user="admin"):
        server, connection, used_at = vars(self._connections).pop("kept", (None, None, 0))
        is_stale = server is not self._processes.get("kube-apiserver") or time.monotonic() - used_at > _IDLE_SECONDS
        if connection is None or is_stale:
            server, connection = self._processes.get("kube-apiserver"), self.connect()
        connection.request(method, path, None if body is None else json.dumps(body), self.headers(user, method))
        response = connection.getresponse()
        text = response.read()
        self._connections.kept = server, connection, time.monotonic()
        return response.status, json.loads(text) if text.startswith(b"{") else text

    def create(self, *manifests):
        for each in manifests:
            code, reply = self.call("POST", path_of(each["kind"], namespace=each["metadata"].get("namespace")), each)
            assert code == 201, reply

    def create_many(self, manifests):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.create, manifests))

    def get(self, kind, name, namespace=NAMESPACE):
        code, found = self.call("GET", path_of(kind, name, namespace))
        return found if code == 200 else None

    def list(self, kind):
        code, found = self.call("GET", path_of(kind))
        assert code == 200, found
        return found["items"]

    def patch(self, kind, name, change, subresource="", namespace=NAMESPACE):
        code, reply = self.call("PATCH", path_of(kind, name, namespace) + subresource, change)
        assert code == 200, reply

    def delete(self, kind, name):
        code, reply = self.call("DELETE", path_of(kind, name))
        assert code == 200, reply

    def _answers(self, path):
        try:
            return self.call("GET", path)[0] == 200
        except (OSError, HTTPException):
            return False

    def _spawn(self, name, options):
        with (self.folder / f"{name}.out").open("ab") as output:
            command = [self._programs[name], *options.split()]
            self._processes[name] = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

    def _kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()
