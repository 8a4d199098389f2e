// What every page gets. Every form also works without it.

import { enhanceTable } from "./tables.js";
import "./forms.js";
import "./grid.js";
import "./uploads.js";

/** Brings new content to life: the whole page, or a part that a script has replaced. */
export function enhance(root) {
  root.querySelectorAll("table[data-sortable]").forEach(enhanceTable);
  root.querySelectorAll("canvas[data-chart]").forEach((canvas) => chartsInView.observe(canvas));
}

// A plan has a folded chart for each row, and few are ever opened.
const chartsInView = new IntersectionObserver(async (entries) => {
  for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
    chartsInView.unobserve(target);
    const { drawChart } = await import("./charts.js");
    drawChart(target, JSON.parse(target.dataset.chart));
  }
}, { rootMargin: "100000px" });

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-autosubmit]") && target.value) target.form.requestSubmit();
});

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.querySelector("summary").contains(target)) menu.open = false;
  }
  if (target.closest("[data-print]")) print();
  const copier = target.closest("[data-copy]");
  if (copier) {
    await navigator.clipboard.writeText(copier.dataset.copy);
    copier.classList.add("copied");
    setTimeout(() => copier.classList.remove("copied"), 1200);
  }
});

for (const select of document.querySelectorAll("select[data-local-time-zone]")) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  if ([...select.options].some(({ value }) => value === timeZone)) select.value = timeZone;
}

// An address that names a folded part of the page opens it.
function openNamedPart() {
  const part = document.getElementById(location.hash.slice(1));
  for (let fold = part?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  part?.scrollIntoView();
}
addEventListener("hashchange", openNamedPart);
openNamedPart();

enhance(document);
