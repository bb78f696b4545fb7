"""A webhook on loopback, for notices and for Alertmanager."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRETS = "hunter2", "T0KEN-in-path", "key-in-query"


class Webhook(ThreadingHTTPServer):
    """It answers `status`, once `gate` is set. `taken` has the bodies that it answered with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.gate, self.arrived, self.taken = 200, threading.Event(), [], []
        self.gate.set()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = "json://ops:{1}@{0}/{2}?-key={3}".format(self.address, *SECRETS)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """A sender that was killed is no fault of the test's."""

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = self.server.status
        self.server.arrived.append(body)
        self.server.gate.wait()
        if status == 200:
            self.server.taken.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass
