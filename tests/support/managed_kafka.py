"""A broker as a provider runs it: OAuth, ACLs, sessions that end with their token, and messages of 1 MB at most."""

import base64
import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.support import kafka_jars
from tests.support.kafka import free_port, java_cluster
from tests.support.kafka_stack import done
from tests.support.parts import missing

SECRET = "only-for-this-test"


def token(user, seconds):
    """Unsigned, which Kafka's default validator takes. It does check the times."""
    parts = ({"alg": "none"}, {"sub": user, "iat": int(time.time()) - 1, "exp": int(time.time()) + seconds})
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class _Issuer(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        user, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        seconds = int(self.path.strip("/"))
        self.send_response(200 if secret == SECRET and "grant_type=client_credentials" in form else 401)
        self.end_headers()
        self.server.issued.append(user)
        self.wfile.write(json.dumps({"access_token": token(user, seconds), "expires_in": seconds}).encode())

    def log_message(self, *_):
        pass


class Provider:
    def __init__(self, inside, address, issuer):
        self.inside, self._address, self._issuer, self.issued = inside, address, issuer, issuer.issued
        self._admin = AdminClient({"bootstrap.servers": inside})

    def as_user(self, user, token_seconds=3600, **changes):
        """The address and the variables, as `Stack` takes them."""
        settings = {
            "SECURITY_PROTOCOL": "SASL_PLAINTEXT",
            "SASL_OAUTH_TOKEN_URL": f"http://127.0.0.1:{self._issuer.server_port}/{token_seconds}",
            "SASL_OAUTH_EXTENSIONS": "logicalCluster=test",
            "SASL_USERNAME": user,
            "SASL_PASSWORD": SECRET,
        }
        return {"address": self._address} | {f"TALLYSTICK_KAFKA_{k}": str(v) for k, v in (settings | changes).items()}

    def grant(self, user, grants):
        """Each is a kind of resource, the start of its name, and an operation."""
        rest = (ResourcePatternType.PREFIXED, f"User:{user}", "*")
        bindings = {
            AclBinding(ResourceType[kind], name, *rest, AclOperation[operation], AclPermissionType.ALLOW)
            for kind, name, operation in grants
        }
        done(self._admin.create_acls(list(bindings)))


@contextmanager
def provider(folder):
    if not shutil.which("javac"):
        missing("Install a JDK, which compiles the policy of this test's broker.")
    policy = Path(__file__).with_name("ProviderPolicy.java")
    subprocess.run(["javac", "-proc:none", "-cp", f"{kafka_jars.jars()}/*", "-d", folder, policy], check=True)
    login = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
    settings = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": f'{login} unsecuredLoginStringClaim_sub="broker";',
        "connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "auto.create.topics.enable": "false",
        "create.topic.policy.class.name": "ProviderPolicy",
    }
    port = free_port()
    with (
        java_cluster(folder, listeners={"SASL_PLAINTEXT": port}, settings=settings, classes=folder) as (broker,),
        ThreadingHTTPServer(("127.0.0.1", 0), _Issuer) as issuer,
    ):
        issuer.issued = []
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        try:
            yield Provider(broker.address, f"127.0.0.1:{port}", issuer)
        finally:
            issuer.shutdown()
