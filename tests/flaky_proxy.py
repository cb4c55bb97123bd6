"""An HTTP proxy on loopback that delays requests, and drops some before or after the server has acted on them."""

import http.client
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FlakyProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream, drop=0.0, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.drop, self.delay = upstream.removeprefix("http://"), drop, delay
        self.random, self.requests, self.dropped = random.Random(0), 0, 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """A client that was killed is no news."""


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        body, luck = self.rfile.read(int(self.headers.get("Content-Length", 0))), proxy.random.random()
        proxy.requests += 1
        time.sleep(proxy.delay)
        if luck >= proxy.drop / 2:
            upstream = http.client.HTTPConnection(proxy.upstream)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = upstream.getresponse()
            content = answer.read()
            upstream.close()
        if luck < proxy.drop:
            proxy.dropped += 1
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("connection", "transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", answer.getheader("Content-Length") or len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = forward

    def log_message(self, *args):
        pass
