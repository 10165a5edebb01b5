"""Generates a client from a node's OpenAPI document, then pays and refunds with it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def generate(url, folder):
    config = folder / "config.json"
    # The generator does not know JSON Lines, the export's type.
    as_text = {"application/x-ndjson": "text/plain"}
    config.write_text(json.dumps({"post_hooks": [], "content_type_overrides": as_text}))
    command = [sys.executable, "-m", "openapi_python_client", "generate"]
    options = [
        f"--url={url}/openapi.json",
        f"--config={config}",
        f"--output-path={folder / 'ledger'}",
        "--meta=none",
        "--fail-on-warning",
    ]
    subprocess.run(command + options, check=True, stdout=sys.stderr)


def pay_and_refund(url, key, channel):
    from ledger.api.channels import put_channel
    from ledger.api.payments import create_payment, list_payments, report_payment
    from ledger.api.refunds import create_refund, get_refund_timeline, report_refund
    from ledger.api.statements import import_statement
    from ledger.types import File

    from ledger import AuthenticatedClient, models

    client = AuthenticatedClient(url, key, raise_on_unexpected_status=True)
    put_channel.sync(channel, client=client, body=models.ChannelSettings("external"))
    money = {"amount": "88.50", "currency": "CNY"}
    asked = models.NewPayment(
        payment_no="P1", channel=channel, description="Tea", **money
    )
    print(create_payment.sync(client=client, body=asked).status)

    success = models.Outcome.SUCCEEDED
    heard = models.Report(outcome=success, channel_serial="S1", **money)
    source = models.ReportPaymentSource.CALLBACK
    paid = report_payment.sync("P1", source, client=client, body=heard)
    print(paid.status)

    too_much = models.NewRefund(refund_no="R1", payment_no="P1", amount="99.00")
    print(create_refund.sync(client=client, body=too_much).code)
    part = models.NewRefund(refund_no="R1", payment_no="P1", amount="20.00")
    print(create_refund.sync(client=client, body=part).status)
    heard, source = models.Report(outcome=success), models.ReportRefundSource.CALLBACK
    print(report_refund.sync("R1", source, client=client, body=heard).status)

    print(
        list_payments.sync(client=client, status=paid.status).data[0].refundable_amount
    )
    print(get_refund_timeline.sync("R1", client=client).data[0].actor)
    rows = File(b"type,payment_no,amount,currency\npayment,P1,88.50,CNY\n")
    day = paid.created_at.date()
    print(import_statement.sync(channel, client=client, body=rows, day=day).matched)


with tempfile.TemporaryDirectory() as folder:
    generate(sys.argv[1], Path(folder))
    sys.path.insert(0, folder)
    pay_and_refund(*sys.argv[1:])
