// A plan, on its own page or opened in Home's queue: saves each tick, and previews as a lock is typed.

import { enhance } from "./app.js";

const PAUSE_MILLISECONDS = 200;
let timer, request;

document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "adjust") return;
  clearTimeout(timer);
  request?.abort();
  timer = setTimeout(preview, PAUSE_MILLISECONDS, target.form);
});

const pageOf = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** Puts a plan page's changes in the place of `changes`. Anything else, such as the sign-in page, is shown in full. */
function showChanges(changes, page, address) {
  const fresh = page.querySelector(".changes");
  if (!fresh) return location.assign(address);
  fresh.prepend(...page.querySelectorAll(".notice[role]"));
  const focused = document.activeElement.closest(".changes") === changes && document.activeElement.value;
  changes.replaceChildren(...fresh.childNodes);
  enhance(changes);
  [...changes.querySelectorAll("[name=done]")].find(({ value }) => value === focused)?.focus();
  const queued = changes.closest("[data-plan]");
  if (queued) queued.querySelector("summary").textContent = changes.querySelector("h2")?.textContent ?? "No change is left";
  else document.querySelector(".summary").replaceWith(page.querySelector(".summary"));
}

document.addEventListener("toggle", async ({ target }) => {
  if (!target.matches("[data-plan][open]")) return;
  const response = await fetch(target.dataset.plan);
  showChanges(target.querySelector(".changes"), await pageOf(response), response.url);
}, { capture: true });

// A form acts only once, so ticks go one after another, each with the ID that the last answer gave.
let saving = Promise.resolve();

function save(changes, address, fields) {
  const turn = (saving = saving.then(async () => {
    const ids = changes.querySelector("form.ticks").elements;
    const body = new URLSearchParams({ csrf_token: ids.csrf_token.value, form_id: ids.form_id.value, ...fields });
    const response = await fetch(address, { method: "POST", body });
    const page = await pageOf(response);
    const next = page.querySelector("form.ticks");
    if (turn !== saving && next) ids.form_id.value = next.elements.form_id.value;
    else showChanges(changes, page, response.url);
  }).catch(() => location.reload()));
}

document.addEventListener("change", ({ target }) => {
  if (target.form?.matches(".ticks")) save(target.closest(".changes"), target.form.action, { [target.checked ? "done" : "not_done"]: target.value });
});

// In the queue, marking a whole plan stays on Home.
document.addEventListener("submit", (event) => {
  const form = event.target;
  const changes = form.closest("[data-plan] .changes");
  if (form.action !== changes?.querySelector("form.ticks")?.action) return;
  event.preventDefault();
  save(changes, form.action, form.elements.undo ? { undo: 1 } : {});
});

async function preview(form) {
  const { signal } = (request = new AbortController());
  document.body.classList.add("is-updating");
  try {
    const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)), signal });
    const page = await pageOf(response);
    // Anything but the plan, such as the sign-in page, is best seen in full.
    if (page.getElementById("adjust")) swapIn(page.getElementById("plan"));
    else form.submit();
  } catch {
    if (signal.aborted) return;
    document.getElementById("refusal").textContent = "The preview could not be loaded. Check your connection.";
  }
  document.body.classList.remove("is-updating");
}

/** Rows change places, but what was open stays open, and the field with the cursor stays where it was. */
function swapIn(fresh) {
  const field = document.activeElement;
  const { name, selectionStart, selectionEnd } = field;
  const { top } = field.getBoundingClientRect();
  const opened = new Set([...document.querySelectorAll("#plan details[id][open]")].map(({ id }) => id));
  document.getElementById("plan").replaceWith(fresh);
  const twin = name && document.getElementById("adjust").elements[name];
  for (const details of fresh.querySelectorAll("details")) {
    details.open ||= opened.has(details.id) || details.contains(twin || null);
  }
  enhance(fresh);
  if (!twin?.setSelectionRange) return;
  twin.focus({ preventScroll: true });
  twin.setSelectionRange(selectionStart, selectionEnd);
  scrollBy(0, twin.getBoundingClientRect().top - top);
}
