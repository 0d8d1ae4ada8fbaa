"""Which cluster to talk to, and as whom. The official client reads the kubeconfig and refreshes its tokens."""

import os
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

import kubernetes
import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from lahar.domain.errors import LaharError

config: Any = kubernetes.config  # Only some releases of the client are typed, and those in part.

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Access(NamedTuple):
    kubeconfig: str | None = None
    """Without it, KUBECONFIG and then the pod's service account. Never ~/.kube/config, whose context is an accident."""
    context: str | None = None


class Credentials(NamedTuple):
    configuration: Any
    namespace: str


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
    if not any(Path(file).expanduser().exists() for file in files.split(os.pathsep) if file):
        raise LaharError(f"The kubeconfig {files} does not exist.")
    configuration = Configuration()
    try:
        merged = config.kube_config.KubeConfigMerger(files).config
        loader = config.kube_config.KubeConfigLoader(merged, active_context=context, config_base_path=None)
        loader.load_and_set(configuration)
        namespace = loader.current_context["context"].get("namespace") or "default"
    except (config.ConfigException, OSError) as error:
        raise LaharError(f"The kubeconfig {files} cannot be used: {error}") from None
    except Exception as error:
        # The client lets a parser's errors through, and those quote the file, tokens included.
        raise LaharError(f"{files} is not a kubeconfig that can be read ({type(error).__name__}).") from None
    if configuration.host == Configuration().host:
        raise LaharError(f"The kubeconfig {files} names no server.")
    return Credentials(configuration, namespace)
