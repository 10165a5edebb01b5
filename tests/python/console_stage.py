"""What the console's scenarios stand on: the API for making records, and signed-in pages."""

import json
import shutil
import sys
import urllib.request
from dataclasses import dataclass, field
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

MARKUP = "\"'></title></textarea><img src=x onerror=alert(1)><b>{{7*7}}&amp;"
PASSWORD = "correct horse battery"
PAYMENT_RECEIPT = "4200002461202701048812735190"
REFUND_RECEIPT = "50302912842027010471930442816"


@dataclass
class Stage:
    browser: Browser
    url: str
    key: str
    folder: str
    links: list[str]
    # Script errors, breaches of the content policy, and requests that leave the service.
    faults: list[str] = field(default_factory=list)

    def api(self, path: str, **body: Any) -> Any:
        request = urllib.request.Request(
            f"{self.url}/v1/{path}",
            data=json.dumps(body).encode() if body else None,
            headers={"Authorization": f"Bearer {self.key}"},
        )
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def create(self, no: str, amount: str, description: str = "Tea", **terms: Any) -> None:
        terms |= {"channel": "outside", "currency": "CNY", "description": description}
        self.api("payments", payment_no=no, amount=amount, **terms)

    def paid(self, no: str, amount: str, **facts: Any) -> None:
        facts = {"currency": "CNY", "channel_serial": f"serial-{no}"} | facts
        self.api(f"payments/{no}/callback", outcome="succeeded", amount=amount, **facts)

    def refund(self, no: str, payment_no: str, amount: str, **terms: Any) -> None:
        """One that the channel has accepted."""
        self.api("refunds", refund_no=no, payment_no=payment_no, amount=amount, **terms)
        self.api(f"refunds/{no}/create-result", outcome="pending")

    def troubled_refund(self) -> None:
        """R2 of P1: said to have failed, unanswered for a while, and paid out after all."""
        self.create("P1", "1288.50", "Two nights, lake view", order_no="order-20417")
        self.api("payments/P1/create-result", outcome="pending")
        self.paid("P1", "1288.50", references=[PAYMENT_RECEIPT], fee="7.73")
        self.refund("R1", "P1", "88.50", reason="Breakfast not taken")
        self.api("refunds/R1/callback", outcome="succeeded")
        self.refund("R2", "P1", "600.00", reason="Left a night early")
        self.api("refunds/R2/callback", outcome="failed", channel_code="90000000")
        for _ in range(3):
            self.api("refunds/R2/query-result", outcome="unknown", detail="Timed out")
        self.api("refunds/R2/query-result", outcome="succeeded", references=[REFUND_RECEIPT])

    def visitor(self, **options: Any) -> Page:
        options = {"viewport": {"width": 1360, "height": 900}, "timezone_id": "Asia/Shanghai"} | options
        context = self.browser.new_context(base_url=self.url, **options)
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: self.faults.append(str(error.error)))
        context.on("console", lambda line: self.note("Content Security" in line.text, line.text))
        context.on("request", lambda sent: self.note(not sent.url.startswith(self.url), sent.url))
        return context.new_page()

    def note(self, is_fault: bool, what: str) -> None:
        if is_fault:
            self.faults.append(what)

    def user(self, index: int = 0) -> Page:
        """Signs in, at the user's one-time link."""
        page = self.visitor()
        page.goto(self.links[index])
        page.get_by_label("New password").fill(PASSWORD)
        page.get_by_label("Type it again").fill(PASSWORD)
        submit(page, "Set password and sign in")
        return page

    def photograph(self, user: Page, paths: dict[str, str]) -> Page:
        """Checks that each page fits, in both languages and themes. Gives the phone that was used last."""
        session = user.context.storage_state()
        for language, theme, width in (("en", "light", 1360), ("zh-CN", "dark", 1360), ("en", "dark", 375)):
            size = {"width": width, "height": 860}
            page = self.visitor(storage_state=session, locale=language, color_scheme=theme, viewport=size)
            for name, path in paths.items():
                assert status_of(page, f"/admin/{path}") == 200, path
                expect(page.locator("html")).to_have_attribute("lang", language)
                page.screenshot(path=f"{self.folder}/console-{name}-{language}-{width}.png", full_page=True)
                assert page.evaluate("document.documentElement.scrollWidth") <= width, (path, width)
        return page


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def submit(page: Page, name: str) -> None:
    """Presses a button, and waits for the page that it leads to."""
    with page.expect_navigation():
        button(page, name).click()


def fill_dialog(page: Page, opener: str, fields: dict[str, str]) -> None:
    button(page, opener).click()
    for label, value in fields.items():
        page.get_by_role("dialog").get_by_label(label).fill(value)


def search(page: Page, text: str) -> None:
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def status_of(page: Page, path: str) -> int:
    reply = page.goto(path)
    assert reply
    return reply.status


def stays_text(page: Page, at_least: int) -> None:
    assert page.locator("main").inner_text().count(MARKUP) >= at_least, page.url
    expect(page.locator("img[src=x], b")).to_have_count(0)


def play(scenarios: dict[str, Any]) -> None:
    """Arguments: a scenario, the service's URL, an admin key, a folder for screenshots, and links."""
    scenario, url, key, folder, *links = sys.argv[1:]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        stage = Stage(browser, url, key, folder, links)
        scenarios[scenario](stage)
        assert not stage.faults, stage.faults
