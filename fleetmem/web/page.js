// Fetches the page again and again, and marks it as out of date when no newer pass arrives.
"use strict";

const main = () => document.querySelector("main");
let receivedAt = Date.now();

function markIfStale() {
  const { age, staleAfter } = main().dataset;
  const stale = Number(age) + (Date.now() - receivedAt) / 1000 > Number(staleAfter);
  main().classList.toggle("stale", stale);
  if (stale) document.title = "Out of date · fleetmem";
}

async function refresh() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    // Swapping the page would drop the selection of someone who is copying a fix.
    if (reply.ok && page.querySelector("main") && getSelection().isCollapsed) {
      main().replaceWith(page.querySelector("main"));
      document.title = page.title;
      receivedAt = Date.now();
    }
  } catch (error) {
    console.warn("the controller did not answer:", error); // markIfStale tells the reader
  }
  setTimeout(refresh, main().dataset.refresh * 1000);
}

setInterval(markIfStale, 1000);
setTimeout(refresh, main().dataset.refresh * 1000);
