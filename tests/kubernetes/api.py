"""The API server, without the seconds that starting kubectl takes under emulation."""

import http.client
import json
import ssl
from typing import Any

Object = dict[str, Any]
NODE_NAME, NODE_ADDRESS = "lab", "192.0.2.11"
PORT, TOKEN = 6443, "lab-token"
TRUSTING = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TRUSTING.check_hostname, TRUSTING.verify_mode = False, ssl.CERT_NONE


def request(method: str, path: str, body: Object | None = None) -> tuple[int, str]:
    connection = http.client.HTTPSConnection(NODE_ADDRESS, PORT, context=TRUSTING, timeout=60)
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    try:
        connection.request(method, path, json.dumps(body) if body else None,
                           {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def call(method: str, path: str, body: Object | None = None) -> Object:
    status, text = request(method, path, body)
    assert status < 300, f"{method} {path} gave {status}: {text}"
    result: Object = json.loads(text)
    return result


def exists(path: str) -> bool:
    try:
        return request("GET", path)[0] == 200
    except OSError:
        return False


def path_of(kind: str, name: str) -> str:
    """`name` is NS/NAME, or NS/ for the collection."""
    namespace, own = name.split("/")
    return f"/api/v1/namespaces/{namespace}/{kind}/{own}".rstrip("/")


def create(kind: str, name: str, spec: Object, labels: Object | None = None) -> Object:
    namespace, own = name.split("/")
    return call("POST", path_of(kind, f"{namespace}/"), {"metadata": {"name": own, "labels": labels or {}}, "spec": spec})
