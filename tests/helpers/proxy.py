"""A loopback proxy in front of a real server, for what that server cannot be made to do."""

import http.client
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def proxy(upstream, answer):
    """Yields its address. `answer(request, forward)` gives a status and a body, as `forward()` does from upstream."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward():
                headers = dict(self.headers) | {"Content-Length": str(len(self.body))}
                with closing(http.client.HTTPConnection(urlsplit(upstream).netloc)) as far:
                    far.request(self.command, self.path, self.body, headers)
                    reply = far.getresponse()
                    return reply.status, reply.read()

            status, content = answer(self, forward)
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_CONNECT = do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def refusing_proxy():
    """Yields its address, and a list of all that was asked of it. It forwards nothing."""
    asked = []

    def refuse(request, forward):
        asked.append(request.path)
        return 403, b""

    with proxy("", refuse) as address:
        yield address, asked
