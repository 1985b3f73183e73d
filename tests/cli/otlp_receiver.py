"""A collector on loopback, built on the official OTLP definitions. It prints what it decodes.

usage: otlp_receiver.py grpc|http PORT [CERTIFICATE KEY]

It turns its first request away, as a busy collector would.
"""

import gzip
import importlib
import itertools
import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

# These come from another Python than the one that checks our types.
PACKAGE = "opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2"
grpc, messages, service = map(importlib.import_module, ("grpc", PACKAGE, f"{PACKAGE}_grpc"))
requests = itertools.count()


def report(request: Any, token: str, peer: str) -> None:
    known = request.dictionary
    for resource in request.resource_profiles:
        attributes = {
            each.key: each.value.string_value or each.value.int_value
            for each in resource.resource.attributes
        }
        for profile in resource.scope_profiles[0].profiles:
            for sample in profile.samples:
                frames = known.stack_table[sample.stack_index].location_indices
                lines = (line for frame in frames for line in known.location_table[frame].lines)
                names = [
                    known.string_table[known.function_table[each.function_index].name_strindex]
                    for each in lines
                ]
                keys = [
                    known.string_table[known.attribute_table[index].key_strindex]
                    for index in sample.attribute_indices
                ]
                kind = known.string_table[profile.sample_type.type_strindex]
                found = {"stack": ";".join(reversed(names)), kind: sample.values[0], "keys": keys}
                link = known.link_table[sample.link_index]
                found |= {"trace_id": link.trace_id.hex(), "span_id": link.span_id.hex()}
                print(json.dumps({**found, **attributes, "token": token, "peer": peer}), flush=True)


class OverGrpc:
    def Export(self, request: Any, context: Any) -> Any:
        if next(requests) == 0:
            context.abort(grpc.StatusCode.UNAVAILABLE, "busy")
        report(request, dict(context.invocation_metadata())["token"], context.peer())
        return messages.ExportProfilesServiceResponse()


class OverHttp(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        is_taken = next(requests) > 0 and self.path == "/v1development/profiles"
        if is_taken:
            request = messages.ExportProfilesServiceRequest.FromString(body)
            report(request, self.headers["token"], str(self.client_address))
        self.send_response(200 if is_taken else 503)
        self.send_header("Content-Length", "0")
        self.end_headers()


def main(protocol: str, port: str, certificate: str = "", key: str = "") -> None:
    if protocol == "http":
        web = HTTPServer(("127.0.0.1", int(port)), OverHttp)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            web.socket = context.wrap_socket(web.socket, server_side=True)
        web.serve_forever()
    server = grpc.server(ThreadPoolExecutor(1))
    service.add_ProfilesServiceServicer_to_server(OverGrpc(), server)
    if certificate:
        pair = (Path(key).read_bytes(), Path(certificate).read_bytes())
        server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
