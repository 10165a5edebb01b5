// Every view is a page that the browser loads itself, so a late reply cannot replace a newer one.
// This adds only dialogs, the search key, copying, and refusals shown within their form.
"use strict";

if (!document.cookie.includes("counterfoil_zone=")) {
  const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
  document.cookie = `counterfoil_zone=${zone}; path=/admin; samesite=lax`;
}

// Counts the times that the user has moved on. A reply to an earlier form then changes nothing.
let moves = 0;
addEventListener("beforeunload", () => moves++);

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    search.select();
  }
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("button, a");
  if (!control) return;
  if (control.matches("[aria-haspopup=dialog]")) {
    control.nextElementSibling.showModal();
  } else if (control.matches("[data-closes]")) {
    control.closest("dialog").close();
  } else if (control.matches("[data-copied]")) {
    // Selected too, for a browser that refuses the clipboard.
    const source = control.previousElementSibling;
    getSelection().selectAllChildren(source);
    navigator.clipboard?.writeText(source.textContent).then(() => (control.textContent = control.dataset.copied), () => {});
  } else if (control.matches(".menu")) {
    control.setAttribute("aria-expanded", document.body.classList.toggle("menu-open"));
  } else if (control.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

// Keeps blank filters out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters")) return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const move = ++moves;
  const fields = new FormData(form, event.submitter);
  const reply = await fetch(form.getAttribute("action"), {
    method: "POST",
    headers: { "X-Scripted": "1" },
    body: form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields),
  }).catch(() => null);
  const text = await reply?.text().catch(() => "");
  if (move === moves && reply?.status === 204) {
    // The form stays busy until the next page is here.
    return location.assign(reply.headers.get("Location"));
  }
  form.ariaBusy = null;
  const page = new DOMParser().parseFromString(text ?? "", "text/html");
  const main = page.querySelector("main");
  if (!reply?.ok) {
    showRefusal(form, page.querySelector("[role=alert]"));
  } else if (main && move === moves) {
    // A preview's form sends the file that was previewed.
    const [chosen, wanted] = [form, main].map((within) => within.querySelector("[type=file]"));
    document.querySelector("main").replaceWith(main);
    if (chosen && wanted) wanted.files = chosen.files;
    document.title = page.title;
    main.focus();
  }
});

addEventListener("pageshow", ({ persisted }) => {
  // The Back button can bring a page out of memory, with a secret that was to be shown once.
  if (persisted && document.querySelector(".once")) location.reload();
  for (const form of document.forms) form.ariaBusy = null;
});

function showRefusal(form, alert) {
  alert ??= Object.assign(document.createElement("div"), {
    className: "notice bad",
    role: "alert",
    textContent: document.body.dataset.offline,
  });
  for (const earlier of document.querySelectorAll("[role=alert]")) earlier.remove();
  for (const field of form.elements) field.ariaInvalid = null;
  (form.matches(".lone") ? document.querySelector("main") : form).prepend(alert);
  alert.scrollIntoView({ block: "nearest" });
  const field = [...form.elements].find(({ name }) => name === alert.dataset.field);
  if (field) field.ariaInvalid = "true";
  field?.focus();
}
