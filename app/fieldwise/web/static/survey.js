// Comforts only. The server checks everything, and the pages work without this.
const form = document.querySelector("form[data-page]");
const all = (selector, within = form) => [...within.querySelectorAll(selector)];

// The second tap of a double tap lands on the next page, so the place of the first is covered for a moment.
const SHIELD_MILLISECONDS = 600;
const SLOWEST_PAGE_MILLISECONDS = 5000;

function shieldLastTap() {
  const tap = JSON.parse(sessionStorage.tap ?? "null");
  sessionStorage.removeItem("tap");
  if (!tap || Date.now() - tap.at > SLOWEST_PAGE_MILLISECONDS) return;
  const shield = Object.assign(document.createElement("div"), { className: "shield" });
  Object.assign(shield.style, { left: `${tap.x}px`, top: `${tap.y}px` });
  document.body.append(shield);
  setTimeout(() => shield.remove(), SHIELD_MILLISECONDS);
}

let hasBeenClicked = false;

function onClick(event) {
  const isSecondTap = event.detail > 1 && (!hasBeenClicked || event.target.closest("button"));
  hasBeenClicked = true;
  if (isSecondTap) return event.preventDefault();
  if (event.detail && event.target.closest("button")) {
    sessionStorage.tap = JSON.stringify({ x: event.clientX, y: event.clientY, at: Date.now() });
  }
  const link = event.target.closest(".summary a");
  if (link) {
    event.preventDefault();
    goTo(document.getElementById(link.hash.slice(1)));
  }
}

// An error link leads to its question's first field, and leaves the address and the history as they are.
function goTo(target) {
  const question = target.matches("legend") ? target.parentElement : target;
  question.scrollIntoView();
  question.querySelector("input:not([type=hidden]), select, textarea")?.focus({ preventScroll: true });
}

function tidy(input) {
  const question = input.closest("fieldset");
  const ticks = all("[type=radio], [type=checkbox]", question);
  const optionOf = (box) => ticks.find((tick) => tick.value === box.dataset.beside);
  if (input.type === "checkbox" && input.checked) {
    const clashing = ticks.filter((other) => other !== input && ("alone" in input.dataset || "alone" in other.dataset));
    for (const other of clashing) other.checked = false;
  }
  if ("beside" in input.dataset) {
    delete input.dataset.typed;
    if (input.value && optionOf(input)?.checked === false) optionOf(input).click();
    return;
  }
  // What was typed beside an option goes when the option does, and comes back with it.
  for (const box of all("[data-beside]", question).filter(optionOf)) {
    if (!optionOf(box).checked && box.value) [box.dataset.typed, box.value] = [box.value, ""];
    else if (optionOf(box).checked && !box.value) box.value = box.dataset.typed ?? "";
  }
}

// As on the server, a mark before exactly three digits is for thousands, unless it is the language's decimal mark.
function amountIn(box) {
  const thousands = form.dataset.decimal === "," ? /[.\s'’](?=\d{3}(\D|$))/g : /[,\s'’](?=\d{3}(\D|$))/g;
  return Number(box.value.replace(/^0[.,]/, "0·").replace(thousands, "").replace(/[,·]/, ".")) || 0;
}

function addUp() {
  const written = (number) => String(number).replace(".", form.dataset.decimal || ".");
  for (const output of all("output[data-total]")) {
    const amounts = all("[data-amount]", output.closest("fieldset")).map(amountIn);
    const sum = Number(amounts.reduce((a, b) => a + b, 0).toFixed(6));
    output.textContent = `${written(sum)} / ${written(output.dataset.total)}`;
    output.classList.toggle("off", sum !== 0 && sum !== Number(output.dataset.total));
    output.parentElement.hidden = false;
  }
}

// What is typed outlasts a reload, a cut in the network, and a look at an earlier page. It stays in this tab, until
// its page has been sent or the survey has ended.
const fields = () => all("input:not([type=hidden]), select, textarea");
const isTick = (field) => field.type === "radio" || field.type === "checkbox";
const wording = () => all(".prompt").map((prompt) => prompt.firstElementChild?.textContent ?? "").join();
const fieldNames = () => fields().map((field) => field.name + (isTick(field) ? field.value : "")).join();
const asked = () => [wording(), fieldNames(), form.elements.revisit?.value].join();

function loadDrafts() {
  const stored = JSON.parse(sessionStorage.drafts ?? "null");
  const found = form && stored?.link === location.search ? stored : { link: location.search, pages: {} };
  if (found.sent !== form?.dataset.page) delete found.pages[found.sent];
  return found;
}

const drafts = loadDrafts();
const saveDrafts = () => (sessionStorage.drafts = JSON.stringify(drafts));

function keep() {
  const values = fields().map((field) => (isTick(field) ? field.checked : field.value));
  drafts.pages[form.dataset.page] = { asked: asked(), values };
  saveDrafts();
}

// A draft is not put back if its page asks something else now, or has been answered since.
function restore() {
  const draft = drafts.pages[form.dataset.page];
  if (draft?.asked !== asked()) return;
  fields().forEach((field, place) => (field[isTick(field) ? "checked" : "value"] = draft.values[place]));
}

shieldLastTap();
document.addEventListener("click", onClick);
saveDrafts();
if (form) {
  form.addEventListener("input", (event) => {
    tidy(event.target);
    addUp();
    keep();
  });
  form.addEventListener("submit", (event) => {
    drafts.sent = event.submitter?.name === "back" ? undefined : form.dataset.page;
    saveDrafts();
  });
  if (!form.dataset.page.startsWith("test") && !form.querySelector(".summary")) restore();
  addUp();
}
