"""An OTLP receiver that decodes with the reference classes, and misbehaves on command.

It listens on loopback for HTTP, for gRPC, and as a proxy for its own two ports. With a chain, a key
and an authority as arguments, the first two demand TLS and a client certificate.

  script A B ...   how to answer the next requests; the last answer is repeated
  requests         prints what has arrived, as JSON
  tunnels          prints what the proxy was asked for
"""

import gzip
import http.server
import json
import os
import select
import socket
import ssl
import sys
import threading
import time
from concurrent import futures
from pathlib import Path

import grpc
from google.protobuf import json_format
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service

received = []
tunnels = []
script = ["ok"]


def record(body, headers, path):
    """Returns the answer's name and its argument."""
    message = service.ExportMetricsServiceRequest.FromString(body)
    answer = script.pop(0) if len(script) > 1 else script[0]
    received.append(
        {
            "time": time.time(),
            "path": path,
            "size": len(body),
            "answer": answer,
            "headers": {
                name.lower(): value.decode() if isinstance(value, bytes) else value
                for name, value in headers
            },
            "message": json_format.MessageToDict(message),
        }
    )
    name, _, argument = answer.partition(":")
    if name == "hang":
        threading.Event().wait()
    return name, argument


def success(name):
    response = service.ExportMetricsServiceResponse()
    if name == "partial":
        response.partial_success.rejected_data_points = 3
        response.partial_success.error_message = "too old"
    if name == "huge":
        response.partial_success.error_message = "x" * (50 << 20)
    return response.SerializeToString()


class Http(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        name, delay = record(body, self.headers.items(), self.path)
        if name.isdigit():
            words = f"bad token {self.headers['authorization']}"
            reply = status_pb2.Status(message=words).SerializeToString()
        else:
            reply = success(name)
        self.send_response(int(name) if name.isdigit() else 200)
        if delay:
            self.send_header("retry-after", delay)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    def do_CONNECT(self):
        tunnels.append([self.path, self.headers["proxy-authorization"]])
        port = int(self.path.rsplit(":", 1)[1])
        assert port in (ports["http"], ports["grpc"])
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            self.send_response(200)
            self.end_headers()
            peers = {upstream: self.connection, self.connection: upstream}
            while True:
                for source in select.select(peers, [], [])[0]:
                    if not (chunk := source.recv(65536)):
                        self.close_connection = True
                        return
                    peers[source].sendall(chunk)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_):
        """The exporter hangs up on purpose."""


def export(body, context):
    name, delay = record(body, context.invocation_metadata(), "grpc")
    if not name.isupper():
        return success(name)
    if delay:
        info = error_details_pb2.RetryInfo(retry_delay={"seconds": int(delay)})
        status = status_pb2.Status()
        status.details.add().Pack(info)
        details = ("grpc-status-details-bin", status.SerializeToString())
        context.set_trailing_metadata([details])
    return context.abort(grpc.StatusCode[name], "scripted")


web, proxy = (Server(("127.0.0.1", 0), Http) for _ in range(2))
handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
name = service.DESCRIPTOR.services_by_name["MetricsService"].full_name
rpc = grpc.server(
    futures.ThreadPoolExecutor(8),
    [grpc.method_handlers_generic_handler(name, handlers)],
)
ports = {"http": web.server_port, "proxy": proxy.server_port}
if sys.argv[1:]:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=sys.argv[3])
    tls.load_cert_chain(*sys.argv[1:3])
    tls.verify_mode = ssl.CERT_REQUIRED
    web.socket = tls.wrap_socket(web.socket, server_side=True)
    chain, key, authority = (Path(path).read_bytes() for path in sys.argv[1:])
    credentials = grpc.ssl_server_credentials([(key, chain)], authority, True)
    ports["grpc"] = rpc.add_secure_port("127.0.0.1:0", credentials)
else:
    ports["grpc"] = rpc.add_insecure_port("127.0.0.1:0")
rpc.start()
for server in (web, proxy):
    threading.Thread(target=server.serve_forever, daemon=True).start()

print(json.dumps(ports), flush=True)
for line in sys.stdin:
    command, *words = line.split()
    if command == "script":
        script[:] = words
    print(
        json.dumps({"requests": received, "tunnels": tunnels}.get(command)), flush=True
    )
# A handler that hangs would keep the interpreter from ending.
os._exit(0)
