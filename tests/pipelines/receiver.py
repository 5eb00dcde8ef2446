"""A server on loopback that keeps the alerts and heartbeats it is sent."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(HTTPServer):
    status = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.received, self.title = [], None

    def take(self):
        received, self.received = self.received, []
        return received


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(self.path)

    def do_POST(self):
        posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.title = posted["title"]
        self.answer(posted["message"])

    def answer(self, content):
        if self.server.status == 200:
            self.server.received.append(content)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *arguments):
        pass
