import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings

EXAMPLES = int(os.environ.get("CTXMODE_FUZZ_EXAMPLES", 5))


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(server, http):
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    http.post("/v1/users/fuzzed/entries", json={"content": "Never use tabs."}).raise_for_status()
    http.post("/v1/knowledge/fuzzed/documents", json={"text": "Refunds take nine days."}).raise_for_status()
    checks = [schemathesis.checks.not_a_server_error, schemathesis.checks.response_schema_conformance]
    # Upkeep takes no input, and is slow.
    operations = [
        found.ok() for found in schema.exclude(operation_id=["doctor", "compact", "flush"]).get_all_operations()
    ]
    assert len(operations) > 50
    for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(modes[0] | modes[1])
        def holds(case):
            # Half of the requests go to owners that have data.
            if sum(map(len, map(str, (case.body, case.query)))) % 2 == 0:
                case.path_parameters |= {key: "fuzzed" for key in ("user", "knowledge") if key in case.path_parameters}
            case.call_and_validate(checks=checks, timeout=120)

        holds()
