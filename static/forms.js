// Ignores a second press while a form is on its way. The server would give it the first one's answer anyway.

// A form that answers with a download, or whose loading is stopped, leaves its page in place.
const PATIENCE = 4000;

function release(form) {
  delete form.dataset.sending;
  form.querySelectorAll("[aria-busy]").forEach((button) => button.removeAttribute("aria-busy"));
}

// First of all listeners, so that no question is asked a second time.
window.addEventListener("submit", (event) => {
  if (!("sending" in event.target.dataset)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });

// Last of all, to leave alone a form that a script sends itself or holds back.
window.addEventListener("submit", ({ target: form, submitter, defaultPrevented }) => {
  if (defaultPrevented || form.getAttribute("method") !== "post" || submitter?.hasAttribute("formaction")) return;
  form.dataset.sending = "";
  submitter?.setAttribute("aria-busy", "true");
  setTimeout(release, PATIENCE, form);
});

window.addEventListener("pageshow", () => document.querySelectorAll("form[data-sending]").forEach(release));
