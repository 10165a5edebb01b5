"""An integration on an `external` channel, with its own reconciler.

Usage: COUNTERFOIL_API_KEY=KEY python3 external.py URL CHANNEL
"""

import json
import os
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from provider import Answer, Provider

Json = dict[str, Any]
TRIES = 10


@dataclass
class Shop:
    url: str
    key: str
    channel: str
    provider: Provider

    def ask(self, path: str, body: Json | None = None) -> tuple[int, Json]:
        """Calls Counterfoil. After a 429, a 503 or no reply, repeating is safe."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.key}"}
        request = Request(f"{self.url}/v1/{path}", data, headers)
        for _ in range(TRIES):
            try:
                with urlopen(request, timeout=15) as reply:
                    return reply.status, json.load(reply)
            except OSError as error:
                if isinstance(error, HTTPError) and error.code not in (429, 503):
                    raise RuntimeError(error.read().decode()) from error
            time.sleep(1)
        raise TimeoutError(f"{self.url} does not answer")

    def relay(self, path: str, call: Callable[[], Answer], **context: object) -> None:
        """Calls the provider once, and reports what it hears. Silence is not failure."""
        try:
            answer = call()
        except OSError:
            answer = {"outcome": "unknown"}
        _, state = self.ask(path, answer | context)
        print(f"{path}: {answer['outcome']}, so {state['status']}")

    def collect(self, no: str, amount: str) -> str:
        terms = {"amount": amount, "currency": "CNY", "description": "Tea"}
        status, payment = self.ask(
            "payments", terms | {"payment_no": no, "channel": self.channel}
        )
        trace_no: str = payment["trace_no"]
        # A 200 is a repeat: the call may have been made, and the reconciler will find out.
        if status == HTTPStatus.CREATED:
            self.relay(
                f"payments/{no}/create-result",
                lambda: self.provider.create(trace_no, amount, payment["currency"]),
            )
        return trace_no

    def refund(self, no: str, payment_no: str, amount: str) -> None:
        status, refund = self.ask(
            "refunds", {"refund_no": no, "payment_no": payment_no, "amount": amount}
        )
        if status == HTTPStatus.CREATED:
            self.relay(
                f"refunds/{no}/create-result",
                lambda: self.provider.refund(refund["trace_no"], amount),
                attempt=1,
            )

    def reconcile(self) -> None:
        """One round. Lease no more than you can start at once."""
        _, due = self.ask(
            "reconciliation/leases", {"channel": self.channel, "limit": 5}
        )
        for lease in due["data"]:
            self.work(lease)

    def work(self, lease: Json) -> None:
        payment, refund, number = lease["payment"], lease["refund"], lease["request_no"]
        # A query's answer is judged as of when it was asked.
        seen = {
            "seen_version": (refund or payment)["version"],
            "leased_at": lease["leased_at"],
        }
        match lease["action"]:
            case "query_payment":
                path = f"payments/{payment['payment_no']}/query-result"
                self.relay(path, lambda: self.provider.query(number), **seen)
            case "close_payment":
                path = f"payments/{payment['payment_no']}/close-result"
                self.relay(path, lambda: self.provider.close(payment["trace_no"]))
            case "query_refund":
                path = f"refunds/{refund['refund_no']}/query-result"
                self.relay(path, lambda: self.provider.query_refund(number), **seen)
            case "send_refund":
                self.relay(
                    f"refunds/{refund['refund_no']}/create-result",
                    lambda: self.provider.refund(number, refund["amount"]),
                    attempt=lease["attempt"],
                )
            case action:
                raise ValueError(f"{action} is only for delayed settlement")

    def reconcile_until(self, path: str, status: str) -> None:
        """In production, the reconciler is a process of its own that never stops."""
        while self.ask(path)[1]["status"] != status:
            self.reconcile()
            time.sleep(0.5)


def main(url: str, channel: str) -> None:
    provider = Provider()
    shop = Shop(url, os.environ["COUNTERFOIL_API_KEY"], channel, provider)
    run = uuid.uuid4().hex[:6]
    paid, unpaid, refund = f"P1-{run}", f"P2-{run}", f"R1-{run}"

    provider.pay(shop.collect(paid, "88.50"))
    shop.reconcile_until(f"payments/{paid}", "SUCCEEDED")

    shop.refund(refund, paid, "20.00")
    shop.reconcile_until(f"refunds/{refund}", "SUCCEEDED")

    shop.collect(unpaid, "12.00")
    shop.ask(f"payments/{unpaid}/close", {})
    shop.reconcile_until(f"payments/{unpaid}", "CLOSED")
    print("The provider paid out", [it["amount"] for it in provider.refunds.values()])


if __name__ == "__main__":
    if len(sys.argv) != 3 or "COUNTERFOIL_API_KEY" not in os.environ:
        sys.exit(__doc__)
    main(*sys.argv[1:])
