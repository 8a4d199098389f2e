// Choosing another period opens it, unless something has been typed: then the numbers move with the date.
// Leaving the page with numbers that are not saved asks first.

const form = document.getElementById("results");
const TYPING_PAUSE_MILLISECONDS = 700;
let timer;
let isSending = false;

const isUnsaved = () =>
  "unsaved" in form.dataset || [...form.querySelectorAll("tbody input")].some((input) => input.value !== input.defaultValue);

function openChosenPeriod() {
  const { start, length } = Object.fromEntries(new FormData(form));
  if (!isUnsaved() && form.start.validity.valid && start !== form.start.defaultValue && !start.startsWith("00")) {
    location.search = new URLSearchParams({ start, length });
  }
}

if (form) {
  form.start.addEventListener("change", () => {
    clearTimeout(timer);
    timer = setTimeout(openChosenPeriod, TYPING_PAUSE_MILLISECONDS);
  });
  addEventListener("submit", ({ target, defaultPrevented }) => {
    clearTimeout(timer);
    isSending ||= !defaultPrevented && (target === form || target.id === "delete");
  });
  addEventListener("pageshow", () => (isSending = false));
  addEventListener("beforeunload", (event) => {
    if (!isSending && isUnsaved()) event.preventDefault();
  });
  form.querySelector("tbody [aria-invalid]")?.focus();
}
