// The preview: reads the file again when a column changes, and says when the server is at work.

import { showProgress } from "./uploads.js";

const form = document.querySelector("form.import");

form?.addEventListener("submit", ({ submitter }) => {
  const beside = submitter.closest(".actions") ?? submitter;
  showProgress(beside, `${submitter.dataset.busy ?? form.dataset.busy}…`);
});

// Only once the choice is made: arrow keys change a closed list at every step.
let byKeyboard = false;
form?.addEventListener("keydown", () => (byKeyboard = true));
form?.addEventListener("pointerdown", () => (byKeyboard = false));
form?.addEventListener("change", ({ target }) => {
  if (target.matches("[data-refresh]") && !byKeyboard) form.requestSubmit(form.querySelector("[data-refresher]"));
});

// A goal that is not about money has its budget in another unit.
const goal = form?.querySelector("[data-budgets]");
if (goal) {
  const budgets = JSON.parse(goal.dataset.budgets);
  let suggested = budgets[goal.value];
  goal.addEventListener("change", () => {
    if (budgets[goal.value] !== suggested) form.elements.budget.value = suggested = budgets[goal.value];
  });
}

for (const untick of form?.querySelectorAll("[data-untick]") ?? []) {
  untick.hidden = false;
  untick.addEventListener("click", () => {
    for (const box of untick.closest("details").querySelectorAll("[type=checkbox]")) box.checked = false;
  });
}
