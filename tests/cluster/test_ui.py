"""Who sees what in `lahar ui`, by the word of a real API server. And `ui` on PostgreSQL."""

import re
import ssl
import subprocess

import pytest

from lahar.cluster import reviews
from lahar.cluster.credentials import Access
from lahar.store.log import Log
from lahar.web.server.listening import UiOptions, serving
from tests.cluster.rig.control_plane import DEPLOY
from tests.cluster.rig.objects import gang, node, queue
from tests.cluster.rig.postgres import PASSWORD
from tests.cluster.rig.programs import program, until
from tests.support import lahar, lahar_json
from tests.ui.support import THEIRS, client_of, metric, served, theirs_in, two_teams

pytestmark = pytest.mark.live

ROUTES = ("/api/head", "/api/waits", "/api/findings", "/api/usage", "/api/usage?by=namespace", "/api/page", "/metrics")
OWN_QUESTIONS = (
    "pg/ml/train?start=true",
    "pg/ml/sweep",
    "pod/ml/sweep-3",
    "pod/ml/sweep-3?at=00:10:00",
    "queue/research",
    "node/b",
)


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    return two_teams(tmp_path_factory.mktemp("teams"))


@pytest.fixture(scope="module")
def tokens(shared_plane):
    """Ada may list the pods of ml."""
    shared_plane.start_api_server()
    shared_plane.kubectl("apply", "-k", DEPLOY / "ui")
    shared_plane.kubectl("-n", "ml", "create", "serviceaccount", "ada")
    shared_plane.kubectl("-n", "ml", "create", "role", "reader", "--verb=list", "--resource=pods")
    shared_plane.kubectl("-n", "ml", "create", "rolebinding", "ada", "--role=reader", "--serviceaccount=ml:ada")
    return {"ada": shared_plane.kubectl("-n", "ml", "create", "token", "ada").strip()}


@pytest.fixture(scope="module")
def url(shared_plane, tokens, teams):
    with serving(teams, UiOptions(":0", Access(str(shared_plane.kubeconfig("lahar-recorder"))))) as url:
        yield url


@pytest.fixture
def user(url, tokens):
    clients = []

    def signed_in(name):
        clients.append(client_of(url, headers={"Authorization": f"Bearer {tokens.get(name, name)}"} if name else {}))
        return clients[-1]

    yield signed_in
    for client in clients:
        client.close()


def everything(client):
    responses = [client.get(path) for path in (*ROUTES, *(f"/api/why/{each}" for each in OWN_QUESTIONS))]
    assert {each.status_code for each in responses} == {200}
    return "".join(each.text for each in responses)


@pytest.mark.parametrize("name", [None, "forged"])
def test_without_a_good_token_there_is_only_health_and_the_form(user, name):
    client = user(name)
    assert {client.get(path).status_code for path in ("/", *ROUTES, "/api/why/node/a")} == {401}
    assert 'name="token"' in client.get("/").text
    until(lambda: client.get("/healthz").status_code == 200, "the log to be read")


def test_a_team_gets_the_same_answers_without_the_names_of_the_other(user):
    admin, ada = user("admin"), user("ada")
    assert theirs_in(everything(admin)) == list(THEIRS[:4])
    assert theirs_in(everything(ada)) == []
    own = [each for each in admin.get("/api/waits").json() if each["subject"].startswith("podgroup/ml/")]
    assert [(each["subject"], each["cause"]) for each in ada.get("/api/waits").json()] == [
        (each["subject"], each["cause"]) for each in own
    ]
    assert sum(metric(ada.get("/metrics").text, "lahar_waiting_jobs")) == len(own) > 0
    assert {row["name"] for row in ada.get("/api/usage?by=namespace").json()["rows"]} == {"ml"}
    [eviction] = ada.get("/api/why/pod/ml/sweep-3").json()["evictions"]
    assert re.fullmatch(r"hidden/\w+", eviction["for"])


def test_errors_do_not_tell_what_exists(user):
    def answer(subject):
        response = user("ada").get(f"/api/why/{subject}")
        return response.status_code, response.text

    forbidden = "pg/skunkworks/moonshot", "pg/skunkworks/x", "pg/nowhere/x", "pg/moonshot", "queue/covert", "queue/x"
    assert {answer(each) for each in forbidden} == {(403, answer("queue/x")[1])}
    status, text = answer("pg/ml/moonshod")
    assert (status, theirs_in(text)) == (404, [])
    assert answer("pg/ml/moonshot")[1] == text.replace("moonshod", "moonshot")


def test_a_user_with_no_rights_sees_no_job(user):
    nobody = user("nobody")
    assert nobody.get("/api/waits").json() == []
    assert not re.search(r"sweep|train|research|moonshot", "".join(nobody.get(path).text for path in ROUTES))


def test_a_browser_signs_in_with_a_token_that_its_cookie_does_not_hold(user, tokens):
    browser, form = user(None), {"token": f" {tokens['ada']}\n"}
    assert browser.post("/sign-in", data={"token": "forged"}).status_code == 401
    assert browser.post("/sign-in", data={"token": "x" * 100_000}).status_code == 413
    assert browser.post("/sign-in", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    cookie = browser.post("/sign-in", data=form).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert tokens["ada"] not in cookie
    assert browser.get("/").status_code == 200
    assert browser.get("/api/waits").json() == user("ada").get("/api/waits").json()


def test_a_right_that_is_taken_away_ends_and_an_outage_lets_nobody_in(shared_plane, tokens, teams, monkeypatch):
    monkeypatch.setattr(reviews, "REMEMBERED_SECONDS", 0)
    binding = "-n", "ml", "create", "rolebinding", "guest", "--role=reader", "--user=nobody"
    with served(teams, access=Access(str(shared_plane.kubeconfig("lahar-recorder")))) as client:
        client.headers["Authorization"] = "Bearer nobody"
        shared_plane.kubectl(*binding)
        until(lambda: client.get("/api/waits").json(), "the right to hold")
        shared_plane.kubectl("-n", "ml", "delete", "rolebinding", "guest")
        until(lambda: client.get("/api/waits").json() == [], "the right to end")
        client.headers["Authorization"] = "Bearer admin"
        shared_plane.kubectl("delete", "clusterrolebinding", "lahar-ui")
        try:
            until(lambda: client.get("/api/waits").status_code == 503, "the reviews to fail")
        finally:
            shared_plane.kubectl("apply", "-f", DEPLOY / "ui" / "service.yaml")


def test_an_account_that_cannot_review_tokens_does_not_start(shared_plane, teams):
    result = lahar("ui", "--log", teams, "--kubeconfig", shared_plane.kubeconfig("nobody"))
    assert (result.code, "system:auth-delegator" in result.err) == (2, True)


def test_it_serves_https_beside_a_recorder(plane, tokens, daemons, log, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=ui"
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    daemons.record(log).says("Recording")
    ui = daemons.ui(log, "--tls", tmp_path).says("in a browser")
    trust, headers = (
        ssl.create_default_context(cafile=tmp_path / "tls.crt"),
        {"Authorization": f"Bearer {tokens['ada']}"},
    )
    with client_of(re.search(r"https://\S+", ui.output)[0], verify=trust, headers=headers) as client:
        plane.create(node("a", cpu=1), queue("team"), *gang("huge", 1, "team", cpu=9))
        until(lambda: [each["subject"] for each in client.get("/api/waits").json()] == ["podgroup/ml/huge"], "the wait")
        assert "Secure" in client.post("/sign-in", data={"token": tokens["ada"]}).headers["set-cookie"]
    ui.stop()
    assert ui.complaints == []


def test_a_growing_log_on_postgresql(database, teams):
    with Log.open(teams) as source, Log.open(database, create=True) as log:
        events = [entry.event for entry in source.read()]
        log.append(events[:5], after=0)
        with served(database) as client:
            assert client.get("/api/waits").json() == []
            log.append(events[5:], after=5)
            assert (
                until(lambda: client.get("/api/waits").json(), "waits")
                == lahar_json("diagnose", "--log", teams)["waits"]
            )
            assert PASSWORD not in everything(client) + client.get("/").text
