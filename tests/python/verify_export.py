"""Checks a Counterfoil export from docs/audit.md alone. It shares no code with the service.

Usage: verify_export.py EXPORT [CHECKPOINT PUBLIC_KEY]
"""

import hashlib
import json
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


class Broken(Exception):
    """The export cannot be believed."""


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise Broken(problem)


def microseconds(time: str) -> int:
    since = datetime.fromisoformat(time) - datetime(1970, 1, 1, tzinfo=UTC)
    return since // timedelta(microseconds=1)


def member_texts(line: str) -> dict[str, str]:
    """Each member's value, exactly as the line spells it."""
    decoder, texts, at = json.JSONDecoder(), {}, 0
    while line[at] != "}":
        name, colon = decoder.raw_decode(line, at + 1)
        _, at = decoder.raw_decode(line, colon + 1)
        texts[name] = line[colon + 1 : at]
    return texts


def event_hash(tenant_id: str, previous: bytes, line: str) -> bytes:
    event, texts = json.loads(line), member_texts(line)
    parts = [
        b"counterfoil.event.v1",
        previous,
        uuid.UUID(tenant_id).bytes,
        event["position"].to_bytes(8, signed=True),
        microseconds(event["recorded_at"]).to_bytes(8, signed=True),
        event["aggregate_type"].encode(),
        event["aggregate_id"].encode(),
        event["sequence"].to_bytes(8, signed=True),
        event["event_type"].encode(),
        event["event_version"].encode(),
        texts["payload"].encode(),
        texts["metadata"].encode(),
    ]
    return hashlib.sha256(b"".join(len(p).to_bytes(4) + p for p in parts)).digest()


def signed_checkpoint(path: str, public_key: str) -> dict[str, Any]:
    checkpoint: dict[str, Any] = json.loads(Path(path).read_bytes())
    lines = [
        "counterfoil.checkpoint.v1",
        checkpoint["tenant_id"],
        checkpoint["position"],
        checkpoint["hash"],
        microseconds(checkpoint["recorded_at"]),
        checkpoint["tenant"],
    ]
    statement = "".join(f"{line}\n" for line in lines).encode()
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    try:
        key.verify(bytes.fromhex(checkpoint["signature"]), statement)
    except InvalidSignature:
        raise Broken("the checkpoint's signature does not match") from None
    return checkpoint


def verify(path: str, checkpoint: dict[str, Any] | None) -> int:
    """Returns the number of events."""
    with open(path, encoding="utf-8") as lines:
        header = json.loads(next(lines))
        require(header["format"] == "counterfoil.export.v1", "unknown format")
        position, previous, time = 0, bytes(32), 0
        for line in lines:
            event = json.loads(line)
            if "head" in event:
                last = {"position": position, "hash": previous.hex()}
                require(event["head"] == last, "the log does not end at its head")
                require(not lines.read().strip(), "something follows the head")
                reached = checkpoint is None or checkpoint["position"] <= position
                require(reached, "the log ends before the checkpoint")
                return position
            position, before = position + 1, time
            previous = event_hash(header["tenant_id"], previous, line)
            time = microseconds(event["recorded_at"])
            require(event["position"] == position, f"{position} is missing")
            require(event["hash"] == previous.hex(), f"{position} has a wrong hash")
            require(time >= before, f"{position} goes back in time")
            if checkpoint and checkpoint["position"] == position:
                require(checkpoint["hash"] == event["hash"], "the log was rewritten")
    raise Broken("the export was cut off")


if __name__ == "__main__":
    try:
        witness = signed_checkpoint(*sys.argv[2:]) if sys.argv[2:] else None
        print(f"verified {verify(sys.argv[1], witness)} events")
    except Broken as problem:
        sys.exit(f"broken: {problem}")
