// Says what the ticked changes do to the daily total, since leaving out a decrease spends more.

const note = document.querySelector("[data-net-change]");
const form = note.closest("form");
const money = new Intl.NumberFormat(document.documentElement.dataset.locale, { style: "currency", currency: note.dataset.currency });

function update() {
  const ticked = [...form.querySelectorAll("[data-difference]:checked")];
  const net = ticked.reduce((sum, box) => sum + Number(box.dataset.difference), 0);
  const isSame = Math.abs(net) < 0.005;
  note.textContent = `The daily total ${isSame ? "stays the same" : `${net > 0 ? "rises" : "falls"} by ${money.format(Math.abs(net))}`}.`;
  note.classList.toggle("warn", !isSame && net > 0);
}

form.addEventListener("change", update);
update();
