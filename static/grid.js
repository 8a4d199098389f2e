// Makes tables marked data-grid behave like a spreadsheet: paste a block, and move with the arrows.
// With data-grid="grow", a block that is too long adds rows.
//
// Bare figures go where they are pasted. A block with words is sent to the address in data-paste, where the
// file reader makes out its header, names and totals. The answer has `rows` to put from the cursor's row on,
// `cells` to put by the name of their input, and `notes`. With `elsewhere`, the block is no fit for the grid,
// and is offered to the page's box for whole tables.

const inputsOf = (row) => [...row.querySelectorAll("input:not([type=hidden])")];
const rowOf = (target) => target.closest?.("table[data-grid] tbody tr");

document.addEventListener("paste", async (event) => {
  const [input, row] = [event.target, rowOf(event.target)];
  const text = event.clipboardData.getData("text/plain").replace(/[\r\n]+$/, "");
  const isTable = input.inputMode ? /\p{L}/u.test(text) : /\t|[,;| ]\s*\d+\s*[,;| ]\s*\d/.test(text);
  if (!row || !(/[\t\n]/.test(text) || (isTable && /[,;|]|\d +\d/.test(text)))) return;
  event.preventDefault();
  const table = row.closest("table");
  if (!isTable) {
    const lines = text.split(/\r?\n/).map((line) => line.split("\t"));
    return report(table, putRows(lines, row, inputsOf(row).indexOf(input)));
  }
  table.ariaBusy = "true";
  const { rows = [], cells = {}, notes, elsewhere } = await read(text, input, table);
  table.ariaBusy = null;
  for (const [name, value] of Object.entries(cells)) input.form.elements[name].value = value;
  report(table, [...notes, ...putRows(rows, row, 0)], elsewhere && text);
});

async function read(text, input, table) {
  const body = new FormData();
  body.set("text", text);
  body.set("cell", input.name);
  for (const { name } of inputsOf(rowOf(input))) body.append("columns", name);
  for (const name of ["csrf_token", "start", "length"]) body.set(name, input.form.elements.namedItem(name)?.value ?? "");
  const response = await fetch(table.dataset.paste, { method: "POST", body, redirect: "error" }).catch(() => null);
  return response?.ok ? response.json() : { notes: ["Nothing was pasted, as the server did not take it."] };
}

/** Returns a note on what had no place. */
function putRows(lines, firstRow, firstColumn) {
  let [row, unplaced] = [firstRow, 0];
  for (const line of lines) {
    row ??= grow(firstRow.parentElement);
    const inputs = row ? inputsOf(row).slice(firstColumn) : [];
    line.forEach((value, at) => (inputs[at] ? (inputs[at].value = value.trim()) : (unplaced += Boolean(value))));
    row = row?.nextElementSibling;
  }
  return unplaced ? [`The grid has no place for ${unplaced} of the pasted cells.`] : [];
}

function grow(body) {
  if (body.parentElement.dataset.grid !== "grow") return null;
  const row = body.appendChild(body.lastElementChild.cloneNode(true));
  for (const input of inputsOf(row)) {
    input.value = "";
    input.ariaLabel &&= input.ariaLabel.replace(/\d+/, body.rows.length);
  }
  return row;
}

function report(table, notes, wholeTable) {
  const frame = table.parentElement;
  frame.parentElement.querySelector(".paste-report")?.remove();
  if (!notes.length) return;
  const notice = { className: "notice warning paste-report", role: "alert", textContent: `${notes.join(" ")} ` };
  frame.before(Object.assign(document.createElement("p"), notice));
  if (!wholeTable) return;
  const box = document.querySelector("textarea[name=text]");
  const offer = { className: "quiet small", type: "button", textContent: "Read it as a whole table" };
  frame.previousSibling.appendChild(Object.assign(document.createElement("button"), offer)).onclick = () => {
    box.value = wholeTable;
    box.form.requestSubmit();
  };
}

document.addEventListener("keydown", (event) => {
  const row = rowOf(event.target);
  const neighbour = { ArrowDown: "nextElementSibling", Enter: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const input = row?.[neighbour] && inputsOf(row[neighbour])[inputsOf(row).indexOf(event.target)];
  if (!input) return;
  event.preventDefault();
  input.focus();
  input.select();
});
