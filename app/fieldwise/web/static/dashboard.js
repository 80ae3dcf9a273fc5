"use strict";

// A link can carry its key after the #, which the browser sends to no server.
const signin = document.getElementById("signin");
if (signin && location.hash.length > 1) {
  signin.elements.key.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  signin.submit();
}

const live = document.getElementById("live");
let shown = "";

async function refresh() {
  // Replacing the page would drop a selection that someone is copying, or a link that they have tabbed to.
  const busy = live.contains(document.activeElement) || !getSelection().isCollapsed;
  if (!document.hidden && !busy) {
    const response = await fetch(`${location.pathname}/live${location.search}`, { signal: AbortSignal.timeout(30000) }).catch(() => null);
    if ([401, 403, 404].includes(response?.status)) return location.reload();
    const html = response?.ok ? await response.text().catch(() => "") : "";
    document.getElementById("offline").hidden = Boolean(html);
    if (html && html !== shown) live.innerHTML = shown = html;
  }
  setTimeout(refresh, 2000);
}

if (live) setTimeout(refresh, 2000);
