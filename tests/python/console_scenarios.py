"""Uses the console's pages of payments, refunds and issues in Chromium."""

import re

from console_stage import (
    MARKUP,
    PASSWORD,
    REFUND_RECEIPT,
    Stage,
    button,
    fill_dialog,
    play,
    search,
    status_of,
    stays_text,
    submit,
)
from playwright.sync_api import Route, expect


def sign_in(stage: Stage) -> None:
    page = stage.user()
    submit(page, "Sign out")
    page.goto(stage.links[0])
    expect(page.get_by_role("alert")).to_contain_text("has been used")

    page.goto("/admin/refunds?status=FAILED")
    page.get_by_label("User name").fill("first")
    page.keyboard.press("Tab")
    page.keyboard.type("not the password\n")
    expect(page.get_by_role("alert")).to_have_text("The name or password is wrong.")
    expect(page.get_by_label("User name")).to_have_value("first")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url("/admin/refunds?status=FAILED")
    expect(page.get_by_label("Status")).to_have_value("FAILED")
    assert "counterfoil_session" not in page.evaluate("document.cookie")

    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    submit(page, "中文")
    expect(page.get_by_role("heading", level=1)).to_have_text("退款")
    expect(page.get_by_label("状态")).to_have_value("FAILED")


def trace_refund(stage: Stage) -> None:
    stage.troubled_refund()
    page = stage.user()
    search(page, f" {REFUND_RECEIPT} ")
    expect(page).to_have_url("/admin/refunds/R2")
    expect(page.locator("#standing")).to_contain_text("600.00 CNY has gone back to the payer")
    expect(page.locator(".timeline .day").first).to_contain_text("UTC+8")
    story = [
        "Payment of 1,288.50 CNY created",
        "The payer paid",
        "Refund of 88.50 CNY succeeded",
        "Refund of 600.00 CNY created",
        "Called back once: said to have failed",
        "Queried 3 times: no readable answer",
        "Issue opened: Refund query failed",
        "Refund of 600.00 CNY succeeded",
    ]
    expect(page.locator(".headline")).to_contain_text(story)
    expect(page.locator(".actor").first).to_have_text("API key admin")

    page.get_by_role("link", name="Issue opened").click()
    then = page.locator(".then")
    expect(then).to_contain_text(re.compile(r"R2\s*Status\s*In progress"))
    expect(then).to_contain_text(re.compile(r"Refunded\s*88.50 CNY\s*Refunding\s*600.00 CNY"))
    expect(then).not_to_contain_text(REFUND_RECEIPT)
    submit(page, "中文")
    expect(page.locator("#standing")).to_contain_text("600.00 CNY 已退还付款人")
    expect(page.locator(".headline")).to_contain_text(["查询 3 次：没有有效答复", "退款成功"])


def refund_once(stage: Stage) -> None:
    stage.create("P1", "100.00")
    stage.paid("P1", "100.00")
    page = stage.user()
    tab = page.context.new_page()
    for each in (page, tab):
        each.goto("/admin/payments/P1")
    fill_dialog(page, "Refund", {"Amount": "100.01", "Reason": "Cold"})
    button(page, "Send refund").click()
    expect(page.get_by_role("alert")).to_have_text("Only 100.00 CNY is left to refund.")
    expect(page.get_by_label("Amount in CNY")).to_be_focused()
    page.get_by_label("Amount in CNY").fill("30.00")
    button(page, "Send refund").dblclick()
    expect(page.locator("#standing")).to_contain_text("waiting to be sent")

    fill_dialog(tab, "Refund", {"Amount": "30.00", "Reason": "Cold"})
    submit(tab, "Send refund")
    expect(tab.get_by_role("status")).to_contain_text("no second one was made")
    [refund] = stage.api("refunds")["data"]
    assert (refund["amount"], refund["reason"]) == ("30.00", "Cold")
    assert stage.api("events")["data"][-1]["actor"] == "user:first"


def work_issues(stage: Stage) -> None:
    def unanswered(no: str) -> None:
        stage.create(no, "5.00")
        stage.api(f"payments/{no}/query-result", outcome="unknown")

    for no in ("S1", "S2", "S3"):
        unanswered(no)
    stage.create("P1", "10.00")
    stage.paid("P1", "9.00")
    page = stage.user()
    page.goto("/admin/issues")
    expect(page.locator("tbody tr")).to_contain_text(["P1", "S1", "S2", "S3"])
    fill_dialog(page, "Reconcile now", {})
    submit(page, "Reconcile")
    expect(page.get_by_role("status")).to_contain_text("3 for payments, 0 for refunds")

    page.locator("tbody a").first.click()
    expect(page.locator("#standing")).to_contain_text("What to do: Check with the channel")
    page.get_by_label("Comment").fill("Asked the channel")
    submit(page, "Add comment")
    fill_dialog(page, "Resolve", {"Note": "A coupon"})
    submit(page, "Mark resolved")
    expect(page.locator(".timeline blockquote")).to_have_text(["Asked the channel", "A coupon"])
    [resolved] = stage.api("issues?status=resolved")["data"]
    assert resolved["resolved_by"] == "user:first"
    assert stage.api("payments/P1")["status"] == "MISMATCHED"

    page.goto("/admin/issues")
    page.get_by_role("link", name="Payment query failed 3").click()
    page.get_by_role("link", name="Act on all that match").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Issues that match: 3")
    unanswered("after-the-preview")
    page.get_by_label("Action").select_option("ignore")
    page.get_by_label("Note").fill("The outage")
    submit(page, "Apply to 3")
    expect(page.get_by_role("status").first).to_contain_text("Ignored 3 of 3")
    assert [it["business_no"] for it in stage.api("issues?status=open")["data"]] == ["after-the-preview"]


def abandon(stage: Stage) -> None:
    for no, terms in (("P1", {}), ("P2", {"settlement": "delayed"})):
        stage.create(no, "10.00", **terms)
        stage.paid(no, "10.00")
    stage.refund("R1", "P1", "10.00")
    stage.api("payments/P2/confirm", amount="10.00")
    stage.api("payments/P2/confirm-result", outcome="pending")
    asker, approver = stage.user(0), stage.user(1)
    for path, opener, status in (
        ("refunds/R1", "Abandon", "status"),
        ("payments/P2", "Abandon confirm", "confirm_status"),
    ):
        asker.goto(f"/admin/{path}")
        fill_dialog(asker, opener, {"written answer": "Ticket 7: never"})
        submit(asker, "Ask for approval")
        expect(button(asker, "Approve")).to_have_count(0)
        token = asker.locator("[name=csrf]").first.input_value()
        own = asker.request.post(f"/admin/{path}/abandon/approve", form={"csrf": token})
        assert own.status == 409 and stage.api(path)[status] != "FAILED"

        approver.goto(f"/admin/{path}")
        expect(approver.locator(".request")).to_contain_text("Ticket 7: never")
        fill_dialog(approver, "Approve", {})
        submit(approver, "Abandon it")
        expect(approver.locator(".timeline")).to_contain_text("abandoned, approved by second")
        assert stage.api(path)[status] == "FAILED"


def limits(stage: Stage) -> None:
    stage.troubled_refund()
    issue = f"/admin/issues/{stage.api('issues')['data'][0]['id']}"
    auditor, merchant, outsider = stage.user(0), stage.user(1), stage.user(2)
    records = ("/admin/payments/P1", "/admin/refunds/R2", issue)
    for path in records:
        assert status_of(auditor, path) == 200
        expect(auditor.locator("main button")).to_have_count(0)
    assert status_of(auditor, "/admin/issues/bulk") == 403

    assert status_of(merchant, "/admin/payments/P1") == 200
    expect(button(merchant, "Refund")).to_be_visible()
    expect(merchant.locator("a[href^='/admin/issues']")).to_have_count(0)
    assert [status_of(merchant, path) for path in ("/admin/issues", issue)] == [403, 403]
    expect(merchant.get_by_role("alert")).to_contain_text("Merchant, does not allow this")

    assert [status_of(outsider, path) for path in records] == [404] * 3
    for path in ("payments", "refunds", "issues?status=resolved", f"search?q={REFUND_RECEIPT}"):
        outsider.goto(f"/admin/{path}")
        expect(outsider.locator(".empty")).to_be_visible()
    assert "P1" not in outsider.request.get("/admin/payments.csv").text()


def markup(stage: Stage) -> None:
    said = {"channel_serial": MARKUP, "channel_code": MARKUP, "references": [MARKUP], "detail": MARKUP}
    stage.create("P1", "10.00", MARKUP, metadata={MARKUP: MARKUP})
    stage.paid("P1", "10.00", **said)
    stage.paid("P1", "10.00", channel_serial=f"{MARKUP} again")
    page, second = stage.user(0), stage.user(1)
    search(page, f"{MARKUP} unknown")
    stays_text(page, 1)
    page.goto("/admin/payments/P1")
    stays_text(page, 8)
    fill_dialog(page, "Refund", {"Amount": MARKUP, "Reason": MARKUP})
    button(page, "Send refund").click()
    expect(page.get_by_role("alert")).to_contain_text("Amount must be a decimal")
    page.get_by_label("Amount in CNY").fill("1.00")
    submit(page, "Send refund")
    fill_dialog(page, "Abandon", {"written answer": MARKUP})
    submit(page, "Ask for approval")
    stays_text(page, 8)
    second.goto(page.url)
    fill_dialog(second, "Approve", {"Note": MARKUP})
    submit(second, "Abandon it")
    stays_text(second, 8)

    page.goto("/admin/issues/bulk")
    page.get_by_label("Note").fill(MARKUP)
    submit(page, "Apply to 1")
    page.locator("tbody a").first.click()
    page.get_by_label("Comment").fill(MARKUP)
    submit(page, "Add comment")
    for opener, action in (("Ignore", "Mark ignored"), ("Resolve", "Mark resolved")):
        fill_dialog(page, opener, {"Note": MARKUP})
        submit(page, action)
    stays_text(page, 6)
    for path, label in (("payments", "Order"), ("refunds", "Payment"), ("issues", "Number")):
        page.goto(f"/admin/{path}")
        stays_text(page, int(path != "issues"))
        page.get_by_label(label, exact=True).fill(MARKUP)
        submit(page, "Filter")
        stays_text(page, 0)
    expect(page.get_by_label("Number", exact=True)).to_have_value(MARKUP)

    submit(page, "Sign out")
    for label in ("User name", "Password"):
        page.get_by_label(label).fill(MARKUP)
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("is wrong")
    stays_text(page, 0)


def late_page(stage: Stage) -> None:
    stage.create("P1", "10.00")
    page = stage.user()
    held: list[Route] = []
    awaited: list[str] = []

    def intercept(route: Route) -> None:
        if awaited and route.request.url.endswith(awaited[0]):
            awaited.clear()
            held.append(route)
        else:
            route.continue_()

    # One handler throughout, because Playwright lets held requests go when a handler expires.
    page.route("**/*", intercept)

    def click_and_hold(selector: str, ending: str) -> Route:
        """Playwright's own click would wait for the page that is being held."""
        awaited.append(ending)
        box = boxes[selector]
        assert box
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        while not held:
            page.wait_for_timeout(20)
        return held.pop()

    refunds, refresh, apply = "nav a[href='/admin/refunds']", ".actions .lone button", ".filters button"
    page.goto("/admin/payments")
    page.get_by_label("Status").select_option("CREATED")
    boxes = {it: page.locator(it).bounding_box() for it in (refunds, apply)}
    slow_list = click_and_hold(apply, "/admin/payments?status=CREATED")
    reply = slow_list.fetch()
    click_and_hold(refunds, "/admin/refunds").continue_()
    page.wait_for_url("/admin/refunds")
    slow_list.fulfill(response=reply)
    page.wait_for_timeout(500)
    expect(page.get_by_role("heading", level=1)).to_have_text("Refunds")

    # A form's reply lands while the page that the user has since asked for is still loading.
    page.goto("/admin/payments/P1")
    boxes[refresh] = page.locator(refresh).bounding_box()
    slow_form = click_and_hold(refresh, "/refresh")
    newer = click_and_hold(refunds, "/admin/refunds")
    with page.expect_response("**/refresh") as answered:
        slow_form.continue_()
    assert answered.value.status == 204
    page.wait_for_timeout(500)
    newer.continue_()
    expect(page).to_have_url("/admin/refunds")


def tour(stage: Stage) -> None:
    stage.troubled_refund()
    stage.refund("R3", "P1", "100.00")
    stage.api("refunds/R3/query-result", outcome="unknown")
    stage.create("P2", "36.00", "生椰拿铁 × 2", metadata={"till": "3"})
    stage.paid("P2", "3.60")
    stage.create("P3", "59.00", "Day ticket", order_no="order-20417-b")
    stage.api("payments/P3/callback", outcome="pending")
    stage.create("P4", "59.00", "Day ticket", order_no="order-20417-b")
    stage.paid("P4", "59.00")
    stage.paid("P3", "59.00")
    stage.create("L" * 64, "99999999999.00", "W" * 120)
    issue = stage.api("issues?business_no=P2")["data"][0]["id"]
    chosen = stage.api("refunds/R2")["position"]
    paths = {
        "payments": "payments",
        "payment": "payments/P1",
        "stranded": "payments/P3",
        "long": f"payments/{'L' * 64}",
        "refunds": "refunds",
        "refund": f"refunds/R2?at={chosen}",
        "issues": "issues",
        "issue": f"issues/{issue}",
        "bulk": "issues/bulk",
        "search": "search?q=order-20417-b",
        "account": "account",
        "sign-in": "sign-in",
    }
    page = stage.photograph(stage.user(), paths)
    page.goto("/admin/payments")
    button(page, "Menu").click()
    page.get_by_role("link", name="Issues").click()
    expect(page).to_have_url("/admin/issues")


if __name__ == "__main__":
    play(globals())
