"""Uses the console's pages of webhooks, events, channels, merchants, keys and users in Chromium."""

import json
import re
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from console_stage import (
    MARKUP,
    Stage,
    button,
    fill_dialog,
    play,
    status_of,
    stays_text,
    submit,
)
from playwright.sync_api import Page, expect
from standardwebhooks import Webhook

PATIENCE_SECONDS = 60


class Receiver(ThreadingHTTPServer):
    """A merchant's server, which keeps what it is sent."""

    def __init__(self, status: int) -> None:
        super().__init__(("127.0.0.1", 0), Receipt)
        self.status = status
        self.messages: list[tuple[bytes, dict[str, str]]] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Receipt(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.messages.append((body, dict(self.headers)))
        self.send_response(self.server.status)
        self.end_headers()


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.05)


def secret_from(page: Page, action: str) -> str:
    button(page, action).click()
    expect(page.get_by_role("status")).to_contain_text("shown only this once")
    return page.locator(".copyable code").inner_text()


def add_endpoint(page: Page, url: str, *types: str) -> str:
    page.goto("/admin/webhooks")
    fill_dialog(page, "Add endpoint", {"Name": "shop", "URL": url})
    for kind in types:
        page.get_by_label(kind).check()
    return secret_from(page, "Create endpoint")


def add_channel(page: Page, base_url: str, key: str) -> None:
    page.goto("/admin/channels")
    page.get_by_role("link", name="Add channel").click()
    page.get_by_role("link", name="Leshouying").click()
    settings = {"Name": "tills", "inst_no": "52100021", "Base URL": base_url, "Signing key": key}
    for label, value in settings.items():
        page.get_by_label(label).first.fill(value)
    submit(page, "Create channel")


def webhooks(stage: Stage) -> None:
    receiver, page = Receiver(410), stage.user()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    first = add_endpoint(page, receiver.url, "payment.succeeded", "refund.failed")
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == first
    page.get_by_role("link", name="Done").click()
    fill_dialog(page, "Rotate secret", {})
    second = secret_from(page, "Make a new secret")
    page.reload()
    assert first != second and "whsec_" not in page.content()
    fill_dialog(page, "Edit", {"URL": f"{receiver.url}/new"})
    submit(page, "Save")
    assert stage.api("webhooks/shop")["types"] == ["payment.succeeded", "refund.failed"]

    def attempted(times: int) -> None:
        until(lambda: stage.api("webhooks/shop/deliveries")["data"][0]["attempts"] == times)

    stage.create("P1", "10.00")
    stage.paid("P1", "10.00")
    until(lambda: stage.api("webhooks/shop")["disabled"])
    attempted(1)
    receiver.status = 204
    page.reload()
    submit(page, "Enable")
    attempted(2)
    page.goto("/admin/payments/P1")
    page.get_by_role("link", name="View delivery").first.click()
    expect(page.locator("tbody tr")).to_contain_text(["HTTP 410", "HTTP 204"])
    expect(page.locator("pre")).to_contain_text('"payment_no": "P1"')
    submit(page, "Replay")
    attempted(3)
    fill_dialog(page, "Replay a range", {"From": "2020-01-01T00:00"})
    submit(page, "Send them again")
    expect(page.get_by_role("status")).to_have_text("Deliveries queued again: 1.")
    attempted(4)
    assert len({headers["webhook-id"] for _, headers in receiver.messages}) == 1
    for secret in (first, second):
        Webhook(secret).verify(*receiver.messages[-1])

    fill_dialog(page, "Remove", {})
    submit(page, "Remove endpoint")
    assert stage.api("webhooks")["data"] == []


def administer(stage: Stage) -> None:
    """Markup goes into every field that takes text."""
    page, colleague = stage.user(0), stage.user(1)
    for path, action, complaint in (
        ("channels.new", "Create channel", "must be 1 to 64"),
        ("account", "Change password", "is wrong"),
    ):
        page.goto(f"/admin/{path}")
        for field in page.locator("main :is([type=text], [type=password], textarea)").all():
            field.fill(MARKUP)
        button(page, action).click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        stays_text(page, 0)
    add_channel(page, Receiver(500).url, MARKUP.replace(" ", "/"))
    assert "onerror" not in page.content()
    for opener, action, paused in (("Pause", "Pause channel", True), ("Resume", "Resume channel", False)):
        fill_dialog(page, opener, {})
        submit(page, action)
        assert stage.api("channels/tills")["paused"] == paused

    page.goto("/admin/merchants?channel=tills")
    fill_dialog(page, "Add merchant", {"Merchant id": MARKUP})
    for label in ("Name", "Type", "Phone"):
        page.get_by_role("dialog").get_by_label(f"{label} (optional)").fill(MARKUP)
    button(page, "Register").click()
    expect(page.get_by_role("alert")).to_contain_text("must be 1 to 64")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("M1")
    submit(page, "Register")
    page.get_by_label("Id, name or phone").fill(MARKUP)
    submit(page, "Filter")
    fill_dialog(page, "Edit", {})
    page.get_by_role("dialog").get_by_label("Takes new payments").select_option("No")
    submit(page, "Save")
    stays_text(page, 3)
    expect(page.get_by_label("Id, name or phone")).to_have_value(MARKUP)
    saved = {"merchant_id": "M1", "name": MARKUP, "type": MARKUP, "phone": MARKUP, "collecting": False}
    assert stage.api("channels/tills/merchants")["data"] == [saved]

    page.goto("/admin/keys")
    fill_dialog(page, "Add key", {"Name": MARKUP})
    key = secret_from(page, "Create key")
    stays_text(page, 1)
    bearer = {"Authorization": f"Bearer {key}"}
    order = {"payment_no": "P1", "channel": "outside", "amount": "1.00", "currency": "CNY"}
    assert page.request.post("/v1/payments", headers=bearer, data=order | {"description": MARKUP}).ok
    # Playwright turns the back-forward cache off, so this stands for a return from it.
    with page.expect_navigation():
        page.evaluate("setTimeout(dispatchEvent, 0, new PageTransitionEvent('pageshow', {persisted: true}))")
    assert key not in page.content()
    button(page, "Revoke").first.click()
    stays_text(page, 2)
    submit(page, "Revoke key")
    assert page.request.get("/v1/payments", headers=bearer).status == 401

    add_endpoint(page, f"{Receiver(204).url}/?{MARKUP}", "refund.failed")
    page.get_by_role("link", name="Done").click()
    page.get_by_label("Message id").fill(MARKUP)
    submit(page, "Filter")
    stays_text(page, 0)
    page.goto("/admin/events")
    stays_text(page, 3)
    page.get_by_role("link", name="payment.created").click()
    stays_text(page, 1)
    expect(page.locator("pre")).to_contain_text(json.dumps(MARKUP))
    page.goto("/admin/events")
    for link, name in (("Download checkpoint", r"checkpoint-acme-\d+\.json"), ("Export", r"events\.jsonl")):
        with page.expect_download() as download:
            page.get_by_role("link", name=link).click()
        assert re.fullmatch(name, download.value.suggested_filename)
        assert stage.api("checkpoint")["hash"] in Path(download.value.path()).read_text()

    page.goto("/admin/users/first")
    expect(page.locator(".actions button")).to_have_count(0)
    page.goto("/admin/users/second")
    for path in ("channels", "channels/tills", "merchants?channel=tills", "keys", "users/first", "webhooks/shop"):
        assert status_of(colleague, f"/admin/{path}") == 200
        expect(colleague.locator("main form[method=post]")).to_have_count(0)
    fill_dialog(page, "Change role", {})
    page.get_by_role("combobox").select_option("Operator")
    submit(page, "Save")
    expect(page.locator(".facts")).to_contain_text("Operator")
    colleague.reload()
    expect(button(colleague, "Sign in")).to_be_visible()
    for opener, action, badge in (("Disable", "Disable user", "Disabled"), ("Enable", "Enable user", "Active")):
        fill_dialog(page, opener, {})
        submit(page, action)
        expect(page.locator(".title .badge")).to_have_text(badge)


def tour(stage: Stage) -> None:
    receiver, page = Receiver(204), stage.user()
    add_endpoint(page, f"{receiver.url}/payments/hook?token={'t' * 60}")
    add_channel(page, receiver.url, "a-signing-key")
    stage.troubled_refund()
    page.goto("/admin/merchants")
    fill_dialog(page, "Add merchant", {"Merchant id": "6666000123120000", "Name": "Riverside tea house"})
    submit(page, "Register")
    until(lambda: stage.api("webhooks/shop")["pending"] == 0)
    position = stage.api("webhooks/shop/deliveries")["data"][0]["position"]
    paths = {name: name for name in ("webhooks", "events", "channels", "merchants", "keys", "users")} | {
        "webhook": "webhooks/shop",
        "delivery": f"webhooks/shop/deliveries/{position}",
        "event": f"events/{position}",
        "channel": "channels/tills",
        "new-channel": "channels.new",
        "user": "users/second",
    }
    stage.photograph(page, paths)


if __name__ == "__main__":
    play(globals())
