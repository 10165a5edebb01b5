"""Pays and refunds through Huifu's own SDK. The argument is the sandbox's URL."""

import json
import queue
import sys
import threading
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import dg_sdk
import requests
from dg_sdk.core.rsa_utils import rsa_design

site = sys.argv[1]
huifu = requests.get(f"{site}/control/settings", timeout=10).json()["huifu"]
settings, merchant = huifu["settings"], huifu["merchant_ids"][0]
public_key = settings["channel_public_key"]

# The SDK's default is production.
assert urlsplit(settings["base_url"]).hostname == "127.0.0.1"
dg_sdk.DGClient.BASE_URL = dg_sdk.DGClient.BASE_URL_MER_TEST = settings["base_url"]
dg_sdk.DGClient.mer_config = dg_sdk.MerConfig(
    settings["private_key"], public_key, settings["sys_id"], settings["product_id"]
)
today = datetime.now(timezone(timedelta(hours=8))).strftime("%Y%m%d")
notifications = queue.Queue()


class Shop(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = dict(parse_qsl(body.decode()))
        self.send_response(200)
        self.end_headers()
        number = json.loads(form["resp_data"])["req_seq_id"]
        self.wfile.write(f"RECV_ORD_ID_{number}".encode())
        notifications.put(form)


def call(request, **fields):
    """The SDK raises on a bad signature, and gives the outer object if there is none."""
    reply = request.post({"huifu_id": merchant, **fields})
    assert "resp_code" in reply, reply
    return reply


def verified_notification():
    form = notifications.get(timeout=30)
    data = form["resp_data"]
    assert rsa_design(form["sign"], data, public_key)[0]
    assert not rsa_design(form["sign"], data.replace("12.30", "99.30"), public_key)[0]
    return json.loads(data)


def control(path, **body):
    url = f"{site}/control/huifu/{path}"
    requests.post(url, json=body, timeout=10).raise_for_status()


def query():
    return call(dg_sdk.V3TradePaymentScanpayQueryRequest(), **payment)


shop = HTTPServer(("127.0.0.1", 0), Shop)
threading.Thread(target=shop.serve_forever, daemon=True).start()
notify_url = f"http://127.0.0.1:{shop.server_port}/notify"
payment = {"org_req_date": today, "org_req_seq_id": "P1"}

created = call(
    dg_sdk.V3TradePaymentJspayRequest(),
    req_date=today,
    req_seq_id="P1",
    trade_type="A_NATIVE",
    trans_amt="12.30",
    goods_desc='咖啡 A&B <c> "q" \\ a/b 😀',
    remark="two\nlines",
    fee_flag=2,
    notify_url=notify_url,
)
assert (created["resp_code"], created["trans_stat"]) == ("00000100", "P"), created
assert query()["trans_stat"] == "P"

control("actions", action="pay", name=created["hf_seq_id"])
paid = [verified_notification(), verified_notification()]
assert {(each["notify_type"], each["trans_stat"]) for each in paid} == {
    (1, "S"),
    (2, "S"),
}
assert query()["trans_stat"] == "S"

refund = call(
    dg_sdk.V3TradePaymentScanpayRefundRequest(),
    req_date=today,
    req_seq_id="R1",
    ord_amt="2.30",
    notify_url=notify_url,
    **payment,
)
assert refund["trans_stat"] == "P", refund
assert verified_notification()["actual_ref_amt"] == "2.30"
refunded = call(
    dg_sdk.V3TradePaymentScanpayRefundqueryRequest(),
    org_req_date=today,
    org_req_seq_id="R1",
)
assert (refunded["trans_stat"], refunded["org_hf_seq_id"]) == ("S", refund["hf_seq_id"])

control("switches", switch="unsorted_reply", times=1)
assert query()["trans_stat"] == "S"
control("switches", switch="bad_signature", times=1)
try:
    query()
except RuntimeError:
    pass
else:
    raise AssertionError("the SDK accepted a forged reply")
