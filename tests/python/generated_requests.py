"""Runs Schemathesis against a node, and prints each operation that it got a 2xx from.

Arguments: the node's URL, its key, a JSON object of values to steer by, and Schemathesis's options.
"""

import contextlib
import json
import sys
import tempfile
import zlib

import schemathesis
from schemathesis.cli import schemathesis as command_line

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
]
URL, KEY, STEERING, *OPTIONS = sys.argv[1:]
STEERING = json.loads(STEERING)
succeeded = set()


def pin_targets(case):
    """The node must be told of no address but the test's own listener."""
    body = case.body
    if case.method.upper() != "PUT":
        return
    if not isinstance(body, dict):
        case.body = []
        return
    if "url" in body:
        body["url"] = STEERING["listener"]
    # Without a base_url, a built-in channel would call the real one.
    if "base_url" in body or body.get("kind", "external") != "external":
        body["base_url"] = STEERING["listener"]


def steer(fields, existing):
    """Random names mostly meet a 404, so seven in eight become names that exist."""
    for name, value in list(fields.items()):
        dice = zlib.crc32(ascii(fields).encode())
        if name in existing and isinstance(value, str) and dice % 8:
            fields[name] = existing[name][dice // 8 % len(existing[name])]


@schemathesis.hook
def before_call(context, case, kwargs):
    collection = case.path.removeprefix("/v1").split("/")[1]
    existing = STEERING["anywhere"] | STEERING.get(collection, {})
    for fields in (case.path_parameters, case.query, case.body):
        if isinstance(fields, dict):
            steer(fields, existing)
    pin_targets(case)
    # A long poll at the end of the log would only sleep.
    if case.path == "/v1/events" and str((case.query or {}).get("wait")).isdigit():
        case.query["wait"] = 0 if int(case.query["wait"]) <= 60 else case.query["wait"]


@schemathesis.hook
def after_call(context, case, response):
    if 200 <= response.status_code < 300:
        succeeded.add(case.operation.label)


arguments = [
    "run",
    f"{URL}/openapi.json",
    f"--header=Authorization: Bearer {KEY}",
    f"--checks={','.join(CHECKS)}",
    "--suppress-health-check=all",
    "--generation-database=none",
    "--max-redirects=0",
    "--request-timeout=60",
    "--no-color",
]
with (
    tempfile.TemporaryDirectory() as folder,
    contextlib.chdir(folder),
    contextlib.redirect_stdout(sys.stderr),
):
    try:
        command_line(arguments + OPTIONS)
    except SystemExit as ending:
        if ending.code:
            raise
print(*sorted(succeeded), sep="\n")
