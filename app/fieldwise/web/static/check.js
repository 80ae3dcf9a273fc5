// Checking by keyboard. The page works without this, by its boxes and buttons.
"use strict";

const form = document.querySelector("#checking");
const search = document.querySelector("#search");
const boxes = [...document.querySelectorAll("#codes input")];
const none = boxes.at(-1);
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
let ticked = boxes.filter((box) => box.checked);
let shown = boxes;
let active = -1;
let isSent = false;

// A value goes before a label, a label's start before its middle, and the label before the description.
function rank(box, typed) {
  const label = plain(box.dataset.label);
  const hasAll = (text) => typed.split(/\s+/).every((word) => text.includes(word));
  const tests = [box.value === typed, label === typed, label.startsWith(typed), hasAll(label), hasAll(plain(box.parentNode.textContent))];
  return tests.indexOf(true);
}

function highlight(place) {
  active = place;
  for (const box of boxes) box.parentNode.classList.toggle("active", box === shown[active]);
  shown[active]?.parentNode.scrollIntoView({ block: "nearest" });
  const names = ticked.map((box) => box.dataset.label).join("; ");
  const next = shown[active] ? `Enter ${shown[active].checked ? "unticks" : "ticks"} ${shown[active].dataset.label}.` : "";
  const nothing = shown.length ? "" : "No code has those words. Enter starts a new one.";
  document.querySelector("#chosen").textContent = `${names ? `Ticked: ${names}.` : "Nothing is ticked."} ${next}${nothing}`;
}

function filter() {
  const typed = plain(search.value);
  const ranks = new Map(boxes.map((box) => [box, typed ? rank(box, typed) : 0]));
  shown = boxes.filter((box) => ranks.get(box) >= 0).sort((one, other) => ranks.get(one) - ranks.get(other));
  for (const box of boxes) box.parentNode.hidden = !shown.includes(box);
  document.querySelector("#codes").prepend(...shown.map((box) => box.parentNode));
  highlight(typed ? 0 : -1);
}

function noteTick(box) {
  for (const other of box === none ? boxes : [none]) if (other !== box && box.checked) other.checked = false;
  ticked = [...ticked.filter((other) => other.checked && other !== box), ...(box.checked ? [box] : [])];
  highlight(active);
}

function toggle(box) {
  box.checked = !box.checked;
  noteTick(box);
  search.value = "";
  filter();
}

function startNewCode() {
  document.querySelector("#adding").open = true;
  form.elements.label.value = search.value.trim();
  form.elements.label.focus();
}

function onEnter() {
  if (shown[active]) toggle(shown[active]);
  else if (search.value.trim()) startNewCode();
  else if (ticked.length) form.requestSubmit(document.querySelector("#save"));
  else document.querySelector("#chosen").textContent = "Tick a code first. If none applies, type none.";
}

function onKey(event) {
  const actions = {
    Enter: onEnter,
    ArrowDown: () => highlight(Math.min(active + 1, shown.length - 1)),
    ArrowUp: () => highlight(Math.max(active - 1, search.value ? 0 : -1)),
    Escape: () => ((search.value = ""), filter()),
    Backspace: !search.value && ticked.length && (() => toggle(ticked.at(-1))),
  };
  if (event.isComposing || !actions[event.key]) return;
  event.preventDefault();
  // A key that is held down must not tick, save or untick again.
  if (!event.repeat || event.key.startsWith("Arrow")) actions[event.key]();
}

if (form) {
  for (const part of document.querySelectorAll("[data-with-script]")) part.hidden = false;
  search.addEventListener("input", filter);
  search.addEventListener("keydown", onKey);
  for (const box of boxes) box.addEventListener("change", () => noteTick(box));
  document.querySelector("#adding").addEventListener("keydown", (event) => {
    if (event.key === "Escape") search.focus();
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    event.preventDefault();
    form.requestSubmit(form.querySelector("[value=add]"));
  });
  filter();
  search.focus({ preventScroll: true });
}

addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.repeat;
  const isTyping = event.target.matches("input:not([type=checkbox])") && event.target.value;
  if (!isUndo || isTyping) return;
  event.preventDefault();
  document.querySelector("#last button")?.click();
});

// A second press, while the first is on its way, would act on an answer that is no longer shown.
addEventListener("submit", (event) => {
  if (isSent) event.preventDefault();
  isSent = true;
});
addEventListener("pageshow", () => (isSent = false));
