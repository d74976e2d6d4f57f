// Hands Airflow's theme on to the sandboxed page, which cannot see it, and follows the run.
"use strict";

// A run that has ended may be cleared, and then writes another report.
const POLL_MS = { going: 3000, ended: 10000 };
const airflow = parent.document.documentElement;
const frame = () => document.querySelector("iframe");

function passTheme() {
  const theme = airflow.style.colorScheme;
  document.documentElement.style.colorScheme = theme;
  frame()?.contentWindow.postMessage({ theme }, "*");
}

async function follow() {
  const pause = document.getElementById("going") ? POLL_MS.going : POLL_MS.ended;
  await new Promise((resolve) => setTimeout(resolve, pause));
  // After a failed request, as while the server restarts, the next one may succeed.
  const answer = document.hidden ? null : await fetch(location.href).catch(() => null);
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
if (document.querySelector("#news[data-package]")) follow();
