// Keeps a page up to date, and says so when it cannot. Every page also works without it, except for its plots.
"use strict";

const byId = (id) => document.getElementById(id);
const page = byId("page");
let receivedAt = Date.now();
let trouble = null; // the id of the banner that tells why the last refresh failed

function showFreshness() {
  // A tab that has slept is out of date until the answer comes, but that is not the controller's fault.
  const overdue = Number(page.dataset.freshFor) < (asking ? (Date.now() - receivedAt) / 1000 : 0);
  const banner = trouble ?? (Number(page.dataset.freshFor) < 0 ? "no-pass" : null);
  for (const id of ["no-pass", "no-answer", "no-page"]) byId(id).hidden = id !== banner;
  document.body.classList.toggle("stale", Boolean(banner) || overdue);
  if (banner || overdue) {
    document.title = "Out of date · fleetmem";
    byId("headline")?.replaceChildren("Out of date: the fleet's state is unknown");
  }
}

// Only what differs is changed, so the selection, the focus and the scroll stay as they are.
function take(fresh) {
  const beforeNodeMorphed = (old, next) => {
    if (!old.dataset?.plot) return true;
    old.dataset.plot = next.dataset.plot;
    return false; // plots.js owns what is inside
  };
  // White space between blocks would be matched, and the blocks moved around it.
  for (const list of [document, fresh].flatMap((each) => [...each.querySelectorAll("main, section, article, ul, dl")])) {
    for (const node of [...list.childNodes]) if (node.nodeType === Node.TEXT_NODE && !node.data.trim()) node.remove();
  }
  Idiomorph.morph(page, fresh.getElementById("page"), { callbacks: { beforeNodeMorphed, beforeAttributeUpdated: (name) => name !== "open" } });
  document.title = fresh.title;
  document.dispatchEvent(new Event("refreshed"));
}

let asking = false;
let timer;

async function refresh() {
  if (asking || !page.dataset.refresh || document.hidden) return;
  clearTimeout(timer);
  asking = true;
  showFreshness();
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (reply.status === 401) return location.reload();
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    // What is not the console's own page comes from a proxy.
    trouble = !fresh.getElementById("page") ? "no-answer" : reply.ok ? null : "no-page";
    if (!trouble) {
      take(fresh);
      receivedAt = Date.now();
    }
  } catch (error) {
    console.warn("the controller did not answer:", error);
    trouble = "no-answer";
  }
  asking = false;
  showFreshness();
  schedule();
}

function schedule() {
  if (page.dataset.refresh) timer = setTimeout(refresh, page.dataset.refresh * 1000);
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // a browser has no clipboard for a plain-HTTP page on another machine
  }
  button.ariaLabel = `${button.textContent} ${code.textContent}`;
}

let loadingTimer;

function showLoading(isLoading) {
  clearTimeout(loadingTimer);
  if (isLoading) loadingTimer = setTimeout(() => (byId("loading").hidden = false), 400);
  else byId("loading").hidden = true;
}

function signInByLink() {
  const form = byId("by-link");
  if (!form || !location.hash || location.hash === "#page") return;
  form.elements.link.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  form.submit();
}

document.addEventListener("click", (event) => {
  if (event.target.matches(".copy")) copy(event.target);
});
document.addEventListener("visibilitychange", refresh);
addEventListener("beforeunload", () => showLoading(true));
addEventListener("pagehide", () => showLoading(false));
addEventListener("hashchange", signInByLink);
signInByLink();
schedule();
