// Comforts only. The server checks everything, and the pages work without this.
const form = document.querySelector("form[data-page]");
const all = (selector, within = form) => [...within.querySelectorAll(selector)];

// The second tap of a double tap lands on the next page's button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

function tidy(input) {
  const question = input.closest("fieldset");
  if (input.type === "checkbox" && input.checked) {
    const clashing = all("[type=checkbox]", question).filter((other) => other !== input);
    for (const other of clashing) if ("alone" in input.dataset || "alone" in other.dataset) other.checked = false;
  }
  if ("beside" in input.dataset && input.value) {
    const option = all("[type=radio], [type=checkbox]", question).find((each) => each.value === input.dataset.beside);
    if (option && !option.checked) option.click();
  }
}

function addUp() {
  for (const output of all("output[data-total]")) {
    const amounts = all("[data-amount]", output.closest("fieldset")).map((each) => Number(each.value.replace(",", ".")) || 0);
    const sum = Number(amounts.reduce((a, b) => a + b, 0).toFixed(6));
    output.textContent = `${sum} / ${output.dataset.total}`;
    output.classList.toggle("off", sum !== 0 && sum !== Number(output.dataset.total));
    output.parentElement.hidden = false;
  }
}

// What is typed outlasts a reload, or Back after the network was cut. It stays in this tab, for this page alone.
const fields = () => all("input:not([type=hidden]), select, textarea");
const isTick = (field) => field.type === "radio" || field.type === "checkbox";
const page = () => `${location.search} ${form.dataset.page}`;

function keep() {
  const values = fields().map((each) => (isTick(each) ? each.checked : each.value));
  sessionStorage.draft = JSON.stringify({ page: page(), values });
}

function restore() {
  const draft = JSON.parse(sessionStorage.draft ?? "{}");
  if (draft.page !== page() || draft.values.length !== fields().length) return sessionStorage.removeItem("draft");
  fields().forEach((each, place) => (each[isTick(each) ? "checked" : "value"] = draft.values[place]));
}

if (form) {
  form.addEventListener("input", (event) => {
    tidy(event.target);
    addUp();
    keep();
  });
  addUp();
  if (!form.dataset.page.startsWith("test") && !form.querySelector(".summary")) restore();
  addUp();
}
