// Shows how far an upload has got, and that the server is at work on it.

const PATIENCE = 400; // milliseconds; a small file is done before anything needs showing

/** Puts a bar under an element. Returns it, with a method that sets its text and, if known, its fraction. */
export function showProgress(element, text) {
  const status = Object.assign(document.createElement("label"), { className: "progress", hidden: true });
  const words = Object.assign(document.createElement("span"), { role: "status" });
  const bar = document.createElement("progress");
  status.append(words, bar);
  element.after(status);
  setTimeout(() => (status.hidden = false), PATIENCE);
  addEventListener("pagehide", () => status.remove());
  status.update = (text, fraction) => {
    words.textContent = text;
    if (fraction === undefined) bar.removeAttribute("value");
    else bar.value = fraction;
  };
  status.update(text);
  return status;
}

function upload(form, input) {
  const name = input.files.length > 1 ? `${input.files.length} files` : input.files[0].name;
  const status = showProgress(input.closest("label"), `Uploading ${name}…`);
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.responseType = "document";
  request.setRequestHeader("X-Upload", "script");
  request.upload.onprogress = ({ loaded, total }) => status.update(`Uploading ${name}…`, loaded / total);
  request.upload.onload = () => status.update(`Reading ${name}…`);
  request.onloadend = () => {
    if (request.status === 201) return location.assign(request.getResponseHeader("Location"));
    const refusal = request.status === 400 && request.response?.querySelector(".notice.error");
    if (!refusal) return form.submit(); // the plain way, so that the server's own page says what failed
    status.replaceWith(refusal);
    input.value = "";
  };
  form.querySelector(".notice.error")?.remove();
  request.send(new FormData(form));
}

document.addEventListener("submit", (event) => {
  const input = event.target.querySelector(".drop-zone input");
  if (input?.files.length && /\/imports?$/.test(event.target.action)) {
    event.preventDefault();
    upload(event.target, input);
  }
});
