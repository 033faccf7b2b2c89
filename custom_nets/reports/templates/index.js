// Sorting and filtering the worklist.

const body = document.querySelector("tbody");
const rows = [...body.rows];
const texts = rows.map((row) => row.textContent.toLowerCase());
const [words, group, shown] = ["#words", "#group", "#shown"].map((id) => document.querySelector(id));

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  rows.forEach((row, index) => {
    row.hidden = !wanted.every((word) => texts[index].includes(word)) || (group.value && !row.classList.contains(group.value));
  });
  const count = rows.filter((row) => !row.hidden).length;
  shown.value = count < rows.length ? `${count} of ${rows.length} shown` : "";
}
addEventListener("input", filter);
addEventListener("pageshow", filter);

const { compare } = new Intl.Collator("en", { numeric: true });
document.querySelector("thead").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const heading = target.parentNode;
  const before = heading.getAttribute("aria-sort");
  const rising = before ? before === "descending" : heading.cellIndex === 1;
  document.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const key = (row) => row.cells[heading.cellIndex].dataset.sort;
  body.replaceChildren(...[...rows].sort((a, b) => (rising ? 1 : -1) * compare(key(a), key(b))));
});
