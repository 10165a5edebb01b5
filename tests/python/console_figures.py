"""Uses the overview, statements, settlements and reports in Chromium."""

import re
from pathlib import Path

from console_stage import MARKUP, Stage, button, fill_dialog, play, stays_text, submit
from playwright.sync_api import Page, expect

DAY = "2026-03-09"
HEADER = "type,payment_no,amount,currency\n"


def choose(page: Page, rows: str) -> None:
    file = (HEADER + rows).encode()
    page.locator("[type=file]").set_input_files({"name": f"{MARKUP}.csv", "mimeType": "text/csv", "buffer": file})


def trade(stage: Stage) -> None:
    for no, amount in (("P1", "1288.50"), ("P2", "20.00"), ("P3", "30.00")):
        stage.create(no, amount)
        stage.paid(no, amount, occurred_at=f"{DAY}T12:00:00Z", fee="0.12")


def close_the_day(stage: Stage) -> None:
    trade(stage)
    page = stage.user()
    expect(page).to_have_url("/admin/overview")
    chart = page.get_by_role("img", name="Volume")
    readout = chart.locator(".slot", has_text=re.compile(r"· [1-9]")).first
    expect(readout.locator("text")).to_be_hidden()
    readout.hover()
    expect(readout.locator("text")).to_be_visible()
    page.get_by_text("These figures as a table").press("Enter")
    expect(page.locator(".plotted tbody tr").first).to_be_visible()

    page.goto(f"/admin/statements?channel=outside&from={DAY}&to=2026-03-10")
    expect(page.locator("tbody .badge")).to_have_text(["Missing", "Missing"])
    page.get_by_role("link", name=DAY).click()
    page.get_by_role("link", name="Upload a statement").click()
    expect(page.get_by_label("Day (optional)", exact=False).first).to_have_value(DAY)
    choose(page, "payment,P1,1288.50\n")
    button(page, "Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("line 2")

    events = len(stage.api("events")["data"])
    choose(page, "payment,P1,1288.50,CNY\npayment,P2,21.00,CNY\npayment,@SUM(1),5.00,CNY\n")
    button(page, "Preview").click()
    expect(page.get_by_role("status")).to_contain_text("Nothing has been recorded")
    expect(page.locator(".tiles .figure")).to_have_text(["3", "1", "1", "1", "1"])
    expect(page.locator("tbody tr")).to_contain_text(["P2", "@SUM(1)", "P3"])
    assert len(stage.api("events")["data"]) == events

    submit(page, "Import")
    expect(page).to_have_url(f"/admin/statements/outside/{DAY}")
    expect(page.get_by_role("status")).to_have_text("Imported. Rows matched: 1 of 3. Findings: 3.")
    imported = stage.api("events")["data"][-1]
    assert (imported["type"], imported["actor"]) == ("statement.imported", "user:first")
    rows = page.locator("main > .table tbody tr")
    page.get_by_role("link", name="Matched", exact=True).click()
    expect(rows).to_have_text([re.compile("P1")])
    page.get_by_role("link", name="Unmatched (3)").click()
    expect(rows).to_have_count(3)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    exported = Path(download.value.path()).read_text(encoding="utf-8")
    assert len(exported.splitlines()) == 4 and "\"'@SUM(1)\"" in exported, exported
    rows.first.locator(".badge").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Issues")
    expect(page.locator("tbody tr")).to_have_text([re.compile("P2")])

    page.get_by_role("link", name="Reports").click()
    expect(page.locator(".tiles .figure").last).to_have_text("1,338.14 CNY")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download hledger journal").click()
    assert "1288.50 CNY" in Path(download.value.path()).read_text(encoding="utf-8")


def markup_and_tour(stage: Stage) -> None:
    """The tenant has a Huifu channel, with a settlement for a merchant whose name is markup."""
    trade(stage)
    page = stage.user()
    page.goto("/admin/settlements")
    assert "<img src=x" in page.locator("tbody").inner_text()
    labels = ("Merchant id or name", "Phone", "Merchant type")
    for label in labels:
        page.get_by_label(label).fill(MARKUP)
    submit(page, "Filter")
    for label in labels:
        expect(page.get_by_label(label)).to_have_value(MARKUP)
    stays_text(page, 0)
    for label in ("Merchant", "Currency", "As of"):
        page.goto("/admin/reports")
        page.get_by_label(label).fill(MARKUP)
        submit(page, "Filter")
        expect(page.get_by_role("alert")).to_be_visible()
        stays_text(page, 0)

    page.goto("/admin/statements")
    fill_dialog(page, "Fetch", {"Day": DAY, "Only this merchant": MARKUP})
    button(page, "Fetch and match").click()
    expect(page.get_by_role("alert")).to_contain_text("must be 1 to 64")
    page.goto(f"/admin/statements/import?channel=outside&day={DAY}")
    quoted = MARKUP.replace('"', '""')
    choose(page, f'payment,P1,1288.50,CNY\npayment,"P{quoted}",5.00,CNY\n')
    page.get_by_label("Merchant (optional)").fill(MARKUP)
    button(page, "Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("must be 1 to 64")
    page.get_by_label("Merchant (optional)").clear()
    button(page, "Preview").click()
    expect(button(page, "Import")).to_be_visible()
    stays_text(page, 1)
    page.screenshot(path=f"{stage.folder}/console-preview-en-1360.png", full_page=True)
    submit(page, "Import")
    stays_text(page, 1)

    paths = ["overview", "statements?from=2026-03-08&to=2026-03-10", f"statements/outside/{DAY}"]
    paths += ["statements/import", "settlements", "reports", "reports/balances"]
    stage.photograph(page, {re.sub(r"\?.*", "", path).replace("/", "-"): path for path in paths})


if __name__ == "__main__":
    play(globals())
