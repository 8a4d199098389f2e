// Keeps each progress bar up to date, and moves on when its job has finished.

const FIRST_PAUSE = 300;
const LONGEST_PAUSE = 2000;

/** Null while the server cannot say, as during a restart. A job that it no longer knows has ended. */
async function statusAt(address) {
  const response = await fetch(address, { redirect: "manual" }).catch(() => null);
  if (!response || response.status === 429 || response.status >= 500) return null;
  return response.ok ? response.json() : { finished: true };
}

/** Resolves once the job has finished. */
export async function follow(job) {
  for (let pause = FIRST_PAUSE; ; pause = Math.min(pause * 1.2, LONGEST_PAUSE)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const status = await statusAt(job.dataset.job);
    if (!status) continue;
    if (status.finished) return;
    const stage = job.querySelector("[role=status]");
    if (stage.textContent !== status.stage) stage.textContent = status.stage;
    if (status.progress !== null) job.querySelector("progress").value = status.progress;
  }
}

for (const job of document.querySelectorAll("[data-job]")) {
  follow(job).then(() => (job.dataset.then ? location.replace(job.dataset.then) : location.reload()));
}
