"""Plays the payer in Chromium. Arguments: an order's link, and a folder for screenshots."""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

link, folder = sys.argv[1:]

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.goto(link)
    expect(page.get_by_text("<b>咖啡</b> & cake")).to_be_visible()
    expect(page.get_by_role("heading")).to_have_text("¥88.50")
    page.screenshot(path=f"{folder}/sandbox-order.png")
    page.get_by_role("button", name="Pay", exact=True).click()
    expect(page.locator(".badge")).to_have_text("paid")

    page.get_by_role("link", name="huifu").click()
    page.get_by_role("button", name="Pay out").click()
    toggle = page.get_by_role("switch", name="drop callback")
    toggle.click()
    expect(toggle).to_be_checked()
    toggle.click()
    expect(toggle).not_to_be_checked()

    form = page.locator("#lose_reply")
    form.locator("summary").click()
    form.get_by_role("combobox").select_option("refund")
    form.get_by_label("Times").fill("2")
    form.get_by_label("Delay").fill("3s")
    form.get_by_label("Delay").press("Enter")
    expect(form).to_contain_text("refund, 2 left, 3000 ms")
    page.screenshot(path=f"{folder}/sandbox-channel.png", full_page=True)
