"""Which cluster to talk to, and as whom. The official client reads the kubeconfig and refreshes its tokens."""

import json
import os
import ssl
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

import kubernetes
import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from lahar.domain.errors import LaharError
from lahar.domain.instants import Instant, parse_instant

config: Any = kubernetes.config  # Only some releases of the client are typed, and those in part.

PLUGIN_SECONDS = 20

_LOGIN_SECONDS = 300
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Access(NamedTuple):
    kubeconfig: str | None = None
    """Without it, KUBECONFIG and then the pod's service account. Never ~/.kube/config, whose context is an accident."""
    context: str | None = None


class Credentials(NamedTuple):
    configuration: Any
    namespace: str
    impersonation: tuple[tuple[str, str], ...] = ()
    """As headers."""
    expires_at: Instant | None = None


def load_credentials(access: Access) -> Credentials:
    if files := access.kubeconfig or os.environ.get("KUBECONFIG"):
        return _from_kubeconfig(files, access.context)
    if not os.environ.get("KUBERNETES_SERVICE_HOST"):
        raise LaharError("Name the cluster with --kubeconfig or KUBECONFIG, or run this in a pod.")
    configuration = Configuration()
    try:
        config.load_incluster_config(configuration)
    except config.ConfigException as error:
        raise LaharError(f"This pod's service account cannot be used: {error}") from None
    return Credentials(configuration, _POD_NAMESPACE.read_text().strip())


def open_pool(configuration: Any, size: int) -> Any:
    """urllib3's connections to the server, as the official client sets them up."""
    configuration.connection_pool_maxsize, address = size, urlsplit(configuration.host)
    if address.hostname in _LOOPBACK and configuration.proxy in getproxies().values():
        configuration.proxy = None  # As kubectl does.
    pool = RESTClientObject(configuration).pool_manager.connection_from_url(configuration.host)
    if address.scheme == "https" and not configuration.verify_ssl:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        if not configuration.cert_file:
            # Or each connection would spend 30 ms on loading certificates that it does not check.
            pool.conn_kw["ssl_context"] = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_NONE)
    return pool


def _from_kubeconfig(files: str, context: str | None) -> Credentials:
    paths = [path for file in files.split(os.pathsep) if file and (path := Path(file).expanduser()).exists()]
    if not paths:
        raise LaharError(f"The kubeconfig {files} does not exist.")
    present = [str(path) for path in paths if path.stat().st_size] or [str(paths[0])]
    configuration = Configuration()
    try:
        merger = config.kube_config.KubeConfigMerger(os.pathsep.join(present))
        merged = merger.config
        # The client takes the last file's current context, and so another cluster than kubectl, which takes the first.
        context = context or next(
            filter(None, (each.get("current-context") for each in merger.config_files.values())), None
        )
        loader = config.kube_config.KubeConfigLoader(merged, active_context=context, config_base_path=None)
        chosen = loader.current_context["context"]
        user = _user(merged, chosen.get("user"))
        expires_at = _run_plugin(user, merged["clusters"].get_with_name(chosen["cluster"])["cluster"].value)
        loader.load_and_set(configuration)
        if "auth-provider" in user.value and not configuration.api_key:
            raise config.ConfigException("its auth-provider gave no token")
        namespace, impersonation = chosen.get("namespace") or "default", tuple(_impersonation(user.value))
    except (config.ConfigException, OSError) as error:
        raise LaharError(f"The kubeconfig {files} cannot be used: {error}") from None
    except Exception as error:
        # The client lets a parser's errors through, and those quote the file, tokens included.
        raise LaharError(f"{files} is not a kubeconfig that can be read ({type(error).__name__}).") from None
    if configuration.host == Configuration().host:
        raise LaharError(f"The kubeconfig {files} names no server.")
    return Credentials(configuration, namespace, impersonation, expires_at)


def _user(merged: Any, name: str | None) -> Any:
    entry = merged["users"].get_with_name(name, safe=True) if name and merged.safe_get("users") else None
    if name and entry is None:
        raise config.ConfigException(f"it has no user called {name}")
    return entry["user"] if entry and entry.safe_get("user") is not None else config.kube_config.ConfigNode("user", {})


def _impersonation(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if user.get("as"):
        yield "Impersonate-User", str(user["as"])
    elif any(map(user.get, ("as-uid", "as-groups", "as-user-extra"))):
        raise config.ConfigException("as-uid, as-groups and as-user-extra need `as`")
    if user.get("as-uid"):
        yield "Impersonate-Uid", str(user["as-uid"])
    yield from (("Impersonate-Group", str(group)) for group in user.get("as-groups") or ())
    for key, values in (user.get("as-user-extra") or {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values)


def _run_plugin(user: Any, cluster: dict[str, Any]) -> Instant | None:
    """Puts what an exec plugin gives in its place. The client would wait for ever, or go on as nobody if it fails."""
    if not (plugin := user.value.pop("exec", None)) or user.value.get("token") or user.value.get("tokenFile"):
        return None
    command = plugin["command"]
    is_interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0)
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = {**cluster, "config": extensions.get("client.authentication.k8s.io/exec")}
    request = json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    seconds = _LOGIN_SECONDS if is_interactive else PLUGIN_SECONDS
    try:
        done = subprocess.run(
            [command, *(plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request},
            cwd=Path(user.path).absolute().parent,
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if is_interactive else subprocess.PIPE,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise config.ConfigException(f"its exec plugin, {command}, gave no answer in {seconds} s") from None
    if done.returncode:
        said = (done.stderr or b"").decode(errors="replace").strip()[-300:]
        raise config.ConfigException(f"its exec plugin, {command}, exited with {done.returncode}. {said}".strip())
    try:
        status = json.loads(done.stdout)["status"]
        if "clientCertificateData" in status:
            for key, field in (
                ("client-certificate-data", "clientCertificateData"),
                ("client-key-data", "clientKeyData"),
            ):
                user.value[key] = b64encode(status[field].encode()).decode()
        elif not status["token"]:
            raise ValueError
        user.value["token"] = status.get("token") or ""
        return parse_instant(status["expirationTimestamp"]) if status.get("expirationTimestamp") else None
    except (ValueError, KeyError, TypeError):
        raise config.ConfigException(f"its exec plugin, {command}, gave no token or certificate") from None
