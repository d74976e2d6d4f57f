// Hands Airflow's theme on to the sandboxed page, which cannot see it, and follows a run that is going.
"use strict";

const POLL_MS = 3000;
const airflow = parent.document.documentElement;
const frame = () => document.querySelector("iframe");

function passTheme() {
  const theme = airflow.style.colorScheme;
  document.documentElement.style.colorScheme = theme;
  frame()?.contentWindow.postMessage({ theme }, "*");
}

async function follow() {
  if (!document.getElementById("going")) return;
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  // After a failed request, as while the server restarts, the next one may succeed.
  const answer = await fetch(location.href).catch(() => null);
  if (answer?.ok) show(new DOMParser().parseFromString(await answer.text(), "text/html"));
  follow();
}

// A report that is open already keeps its scroll position and its filter.
function show(latest) {
  const [shown, news] = [document, latest].map((page) => page.getElementById("news"));
  if (!news || news.dataset.package !== shown.dataset.package) location.reload();
  else if (!news.isEqualNode(shown)) shown.replaceWith(news);
}

if (parent !== window) {
  new MutationObserver(passTheme).observe(airflow, { attributeFilter: ["style"] });
  // The framed page says when it is ready for the theme.
  addEventListener("message", (event) => event.source === frame()?.contentWindow && passTheme());
  passTheme();
}
follow();
