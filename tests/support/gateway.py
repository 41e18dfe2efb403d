"""A scripted proxy before a real server, or before none."""

import contextlib
import http.server
import os
import socket
import threading

import httpx


@contextlib.contextmanager
def gateway(upstream, *script):
    """Yields its URL and the requests' headers, each with its `body`.

    A step is a status, "drop", "stall", "pass", or "unread", which closes as a stopping server does.
    Bytes are a 200's body, and an Event passes the request on once it is set.
    """
    seen, over = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        rbufsize = 0  # so that a body which is not read stays with the kernel

        def do_POST(self):
            seen.append(self.headers)
            step = script[min(len(seen), len(script)) - 1]
            if step == "unread":
                self.connection.recv(1, socket.MSG_PEEK)
                os.close(self.connection.detach())  # socketserver's own close would say goodbye first
                return
            body = b""
            while missing := int(self.headers["Content-Length"]) - len(body):
                self.headers.body = body = body + self.rfile.read(missing)
            if isinstance(step, bytes):
                self.reply(200, step, {})
            elif step == "stall":
                over.wait()
            elif step == "pass" or (isinstance(step, threading.Event) and step.wait()):
                reply = httpx.post(
                    upstream + self.path, content=body, headers=dict(self.headers), timeout=120
                )
                self.reply(reply.status_code, reply.content, reply.headers)
            elif step != "drop":
                self.reply(step, b"<html>a proxy's page</html>", {})

        def reply(self, status, body, headers):
            self.send_response(status)
            if length := headers.get("Inference-Header-Content-Length"):
                self.send_header("Inference-Header-Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", seen
        finally:
            over.set()
            listener.shutdown()
