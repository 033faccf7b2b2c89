// The current finding, which the keys act on, and the ways from one finding to another.

const findings = [...document.querySelectorAll(".finding")];
const current = () => document.querySelector(".finding.current");

function makeCurrent(finding) {
  current()?.classList.remove("current");
  finding?.classList.add("current");
}

function goTo(finding) {
  document.activeElement.blur();
  makeCurrent(finding);
  finding ? finding.scrollIntoView() : scrollTo(0, 0);
}

function move(by) {
  goTo(findings[findings.indexOf(current()) + by]);
}

function isInView(finding) {
  const { top, bottom } = finding.querySelector(".views").getBoundingClientRect();
  return bottom > 120 && top < innerHeight - 200;
}

// A key must never decide on a finding that has been scrolled out of sight.
addEventListener("scroll", () => {
  if (!current() || !isInView(current()) || !scrollY) makeCurrent(scrollY ? findings.find(isInView) : null);
});
for (const kind of ["pointerdown", "focusin"]) {
  addEventListener(kind, ({ target }) => target.closest?.(".finding") && makeCurrent(target.closest(".finding")));
}
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link) makeCurrent(findings.find((finding) => `#${finding.id}` === link.getAttribute("href")));
});

addEventListener("keydown", (event) => {
  if (!isCommand(event) || event.target.matches("input[type=range]") && event.key.startsWith("Arrow")) return;
  const across = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const through = { ArrowDown: -1, ArrowUp: 1 }[event.key];
  if (across) move(across);
  else if (through && current()) step(current().querySelector(".stack:hover") ?? current().querySelector(".stack"), through);
  else return;
  event.preventDefault();
});
