// Comforts only: every page works without this.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// A link can carry its key after the #, which the browser sends to no server.
if ($("#signin") && location.hash.length > 1 && location.pathname.endsWith("/signin")) {
  $("#signin").elements.key.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  $("#signin").submit();
}

// Changes only what differs, so that focus, a selection and the reader's place all stay.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
  if (!node.attributes) return void (node.nodeValue = fresh.nodeValue);
  for (const { name } of [...node.attributes]) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [ours, theirs] = [[...node.childNodes], [...fresh.childNodes]];
  theirs.forEach((child, place) => (ours[place] ? update(ours[place], child) : node.append(child)));
  ours.slice(theirs.length).forEach((child) => child.remove());
}

function localTime() {
  for (const time of all("time")) time.textContent = new Date(time.dateTime).toLocaleTimeString();
}

async function refresh() {
  if (!document.hidden) {
    const options = { headers: { "X-Poll": "1" }, signal: AbortSignal.timeout(30000) };
    const response = await fetch(location.href, options).catch(() => null);
    if ([401, 403, 404].includes(response?.status)) return location.assign(location.pathname + location.search);
    // The service has answered that this view can no longer be made, and its page says why.
    if ([413, 422].includes(response?.status)) return location.reload();
    const page = response?.ok ? await parsed(response).catch(() => null) : null;
    $("#offline").hidden = Boolean(page);
    for (const id of page ? ["#live", "#updated", "#state"] : []) if ($(id) && $(id, page)) update($(id), $(id, page));
    localTime();
  }
  setTimeout(refresh, 1000 * $("#live").dataset.seconds);
}

// A view's controls must say what its figures show, also after Back.
addEventListener("pageshow", () => all("[data-view]").forEach((form) => form.reset()));

// Leaving by any way but a form's own button would lose what was typed into it.
const edited = new Set();
addEventListener("input", ({ target }) => target.form?.method === "post" && !target.form.matches("#signin, #checking, [data-in-place]") && edited.add(target.form));
addEventListener("beforeunload", (event) => edited.size && event.preventDefault());

// A form with a file is sent from here, so that the file stays chosen for the next try.
addEventListener("submit", async (event) => {
  const form = event.target;
  edited.delete(form);
  if (!form.matches("[data-in-place]")) return;
  event.preventDefault();
  const body = new FormData(form, event.submitter);
  all("button", form).forEach((button) => (button.disabled = true));
  const response = await fetch(location.pathname, { method: "POST", body }).catch(() => null);
  all("button", form).forEach((button) => (button.disabled = false));
  if (response?.redirected) return location.assign(response.url);
  const news = response && $("#news", await parsed(response));
  const failed = Object.assign(document.createElement("p"), { className: "notice problem", role: "alert" });
  failed.textContent = "The file did not get through. If you have changed it, choose it again.";
  $("#news").replaceChildren(...(news?.childNodes ?? [failed]));
  scrollTo(0, 0);
});

for (const button of all("[data-tick-all]")) {
  button.hidden = false;
  button.onclick = () => all("[name=person]").forEach((box) => (box.checked = true));
}

localTime();
if ($("#live")) setTimeout(refresh, 1000 * $("#live").dataset.seconds);
