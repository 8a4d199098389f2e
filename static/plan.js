// The plan page: previews as a lock is typed, and counts the changes that are ticked.

import { enhance } from "./app.js";

const PAUSE_MILLISECONDS = 200;
let timer, request;

document.addEventListener("input", ({ target }) => {
  if (target.form?.id === "applied") countTicks(target.form);
  if (target.form?.id !== "adjust") return;
  clearTimeout(timer);
  request?.abort();
  timer = setTimeout(preview, PAUSE_MILLISECONDS, target.form);
});

/** With some ticked, only those count as applied. */
function countTicks(form) {
  const all = form.dataset.changes;
  const ticked = new FormData(form).getAll("done").length;
  form.querySelector("button").textContent = ticked && ticked < all ? `Mark ${ticked} of ${all} as applied` : "Mark as applied";
}

async function preview(form) {
  const { signal } = (request = new AbortController());
  document.body.classList.add("is-updating");
  try {
    const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)), signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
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
