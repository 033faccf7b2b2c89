// Stepping through stacks by slider and wheel, and single keys for whatever has a data-key.

function showPlane(stack, plane) {
  const slider = stack.querySelector("input");
  slider.value = plane;
  for (const planes of stack.querySelectorAll(".planes")) planes.setAttribute("transform", `translate(0 ${-100 * slider.value})`);
  stack.querySelector("output").value = slider.ariaValueText = stack.dataset.captions.split("|")[slider.value];
}

function step(stack, by) {
  const slider = stack.querySelector("input");
  slider.stepUp(by);
  const moved = slider.value - slider.defaultValue;
  const together = stack.closest("[data-together]")?.querySelectorAll(`.stack[data-plane="${stack.dataset.plane}"]`);
  for (const one of together ?? [stack]) showPlane(one, +one.querySelector("input").defaultValue + moved);
}

function isCommand(event) {
  return !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=text]"));
}

addEventListener("input", ({ target }) => target.closest(".stack") && step(target.closest(".stack"), 0));

let scrolledAt = -Infinity;
let turned = 0;
addEventListener("wheel", (event) => {
  const stack = event.target.closest(".stack .frame")?.parentNode;
  // A page that is already scrolling goes on, although a picture passes under the pointer.
  if (!stack || event.ctrlKey || event.timeStamp - scrolledAt < 400) return void (scrolledAt = event.timeStamp);
  event.preventDefault();
  turned += event.deltaMode ? 40 * event.deltaY : event.deltaY;
  if (Math.abs(turned) < 30) return;
  step(stack, -Math.sign(turned));
  turned = 0;
}, { passive: false });

addEventListener("keydown", (event) => {
  const key = `[data-key="${CSS.escape(event.key.toLowerCase())}"]`;
  const control = isCommand(event) && document.querySelector(`.current ${key}, .toolbar ${key}`);
  if (!control) return;
  event.preventDefault();
  if (!event.repeat) control.matches("input[type=text]") ? control.focus() : control.click();
});
