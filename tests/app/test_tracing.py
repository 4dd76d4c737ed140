"""A run's trace reaches an OpenTelemetry collector, through the real exporter."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from handrail import Agent
from handrail.testing import ScriptedModel, call


@pytest.fixture
def collector():
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.spans += [span for each in request.resource_spans for of in each.scope_spans for span in of.spans]
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_run_and_its_decision_are_exported(collector, shop):
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{collector.server_port}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        agent = Agent(ScriptedModel([call("refund", order="A", eur=1), "Paid."]), shop.tools, deps="private-deps")
        run = agent.run("Refund A", config={"run_name": "request", "metadata": {"tenant": "t1"}}, deps="private-deps")
        agent.approve(run.pending[0].id, config={"run_name": "decision", "metadata": {"tenant": "t1"}})
    finally:
        LangChainInstrumentor().uninstrument()
        provider.shutdown()

    roots = {span.trace_id: span.name for span in collector.spans if not span.parent_span_id}
    found = []
    for span in collector.spans:
        attributes = {each.key: each.value.string_value for each in span.attributes}
        if (kind := attributes["openinference.span.kind"]) in ("LLM", "TOOL"):
            metadata = json.loads(attributes["metadata"])
            assert (metadata["tenant"], metadata["thread_id"]) == ("t1", run.thread)
            found.append((roots[span.trace_id], kind))
    assert found == [("request", "LLM"), ("decision", "TOOL"), ("decision", "LLM")]
    assert "private-deps" not in str(collector.spans)
