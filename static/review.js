// Says what the ticked changes do to the daily total, since leaving out a decrease spends more.

export function showNetChange() {
  for (const note of document.querySelectorAll("[data-net-change]")) {
    const money = new Intl.NumberFormat(document.documentElement.dataset.locale, { style: "currency", currency: note.dataset.currency });
    const ticked = [...note.closest("form").querySelectorAll("[data-difference]:checked")];
    const net = ticked.reduce((sum, box) => sum + Number(box.dataset.difference), 0);
    const isSame = Math.abs(net) < 0.005;
    note.textContent = `The daily total ${isSame ? "stays the same" : `${net > 0 ? "rises" : "falls"} by ${money.format(Math.abs(net))}`}.`;
    note.classList.toggle("warn", !isSame && net > 0);
  }
}

document.addEventListener("change", showNetChange);
showNetChange();
