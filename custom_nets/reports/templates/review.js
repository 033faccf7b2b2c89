// Sends each decision to the server at once, and shows what the server then says of the scan.

const unsaved = document.querySelector("#unsaved");
let queue = Promise.resolve();
let waiting = 0;

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  // Changes above the current finding must not move it.
  const anchor = current() ?? document.body;
  const top = anchor.getBoundingClientRect().top;
  for (const part of page.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (!shown.isEqualNode(part)) shown.replaceWith(part);
  }
  for (const note of page.querySelectorAll(".note")) {
    const shown = document.getElementById(note.id);
    if (shown !== document.activeElement && waiting === 1) shown.value = note.value;
  }
  scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// In turn, so that the server has the decisions in the order in which they were made.
function send(action, decision = {}) {
  waiting++;
  queue = queue.then(async () => {
    try {
      const response = await fetch(action, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(decision) });
      if (!response.ok) throw new Error(await response.text());
      const { finding, page } = await response.json();
      show(page);
      if (action === "undo" && finding) goTo(document.getElementById(`finding-${finding}`));
    } catch (error) {
      const what = decision.finding ? `The decision on finding ${decision.finding}` : "Undoing";
      const why = error instanceof TypeError ? "The server has stopped: run nodules review again, and open its new address." : error.message;
      unsaved.textContent = `${what} was NOT saved. ${why}`;
      unsaved.hidden = false;
    }
    waiting--;
  });
}

const numberOf = (element) => +element.closest(".finding").dataset.finding;

addEventListener("click", async (event) => {
  const control = event.target.closest("[data-decision], #undo, a[href^='.']");
  if (control?.id === "undo") send("undo");
  else if (control?.dataset.decision) {
    // The next finding's button comes to lie under the pointer, so a double click would decide on both.
    if (event.detail > 1) return;
    send("decide", { finding: numberOf(control), ...JSON.parse(control.dataset.decision) });
    makeCurrent(control.closest(".finding"));
    move(1);
  } else if (control && waiting) {
    event.preventDefault();
    await queue;
    if (unsaved.hidden) location = control.href;
  }
});
addEventListener("change", ({ target }) => {
  if (target.matches(".note")) send("decide", { finding: numberOf(target), note: target.value });
});
addEventListener("keydown", ({ key, target }) => target.matches(".note") && ["Enter", "Escape"].includes(key) && target.blur());
addEventListener("beforeunload", (event) => {
  document.activeElement.blur();
  if (waiting) event.preventDefault();
});
