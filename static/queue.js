// Home's queue: a plan is reviewed against the live budgets, and applied, in its place.

import { follow } from "./jobs.js";
import { showNetChange } from "./review.js";

const isApplying = (address) => /\/apply(\/|$)/.test(new URL(address).pathname);

/** Shows the answer's cards in the place of `changes`. Anything else, such as the sign-in page, is shown in full. */
async function show(changes, address, options) {
  changes.inert = true;
  const response = await fetch(address, options).catch(() => location.reload());
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!isApplying(response.url)) return location.assign(response.url);
  const part = Object.assign(document.createElement("div"), { className: "applying", tabIndex: -1 });
  part.append(...page.querySelectorAll("main > div > :is(.notice, .card)"));
  part.querySelectorAll("script").forEach((script) => script.remove());
  part.querySelectorAll("form:not([action])").forEach((form) => form.setAttribute("action", response.url));
  changes.replaceChildren(part);
  changes.inert = false;
  part.focus({ preventScroll: true });
  showNetChange();
  const job = part.querySelector("[data-job]");
  if (job) follow(job).then(() => show(changes, response.url));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-plan] .changes a");
  if (!link || event.ctrlKey || event.metaKey) return;
  const queued = link.closest("[data-plan]");
  if (isApplying(link.href)) show(link.closest(".changes"), link.href);
  else if (link.getAttribute("href") === queued.dataset.plan) queued.dispatchEvent(new Event("toggle")); // loads the plan again
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || !form.closest("[data-plan] .applying")) return;
  event.preventDefault();
  show(form.closest(".changes"), form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
});
