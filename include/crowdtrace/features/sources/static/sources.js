// The Sources pages: the parts that load by themselves, links into Airflow, and files that are too large.
"use strict";
{
  const POLL_MS = 3000;
  const toast = document.querySelector(".toast");
  const shown = new WeakMap();
  const statesIn = (part) => [...part.querySelectorAll("[data-run]")].map(({ dataset }) => dataset);

  const say = (words) => {
    toast.textContent = words;
    setTimeout(() => toast.textContent === words && (toast.textContent = ""), 6000);
  };

  const fill = (part, markup) => {
    if (shown.get(part) === markup) return;
    shown.set(part, markup);
    const focused = part.contains(document.activeElement) && document.activeElement.href;
    // Our own templates have made this markup, and have escaped all text in it.
    part.innerHTML = markup;
    [...part.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
    dispatchEvent(new Event("chartsadded"));
  };

  const explain = (part, words) => {
    shown.delete(part);
    part.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent: words }));
  };

  const load = async (part) => {
    const before = statesIn(part);
    let mayPass = true;
    try {
      const reply = await fetch(part.dataset.load);
      const markup = await reply.text();
      if (reply.ok) {
        fill(part, markup);
        mayPass = false;
      } else {
        const problem = new DOMParser().parseFromString(markup, "text/html").querySelector(".problem :is(p, pre)");
        explain(part, problem?.textContent ?? "This could not be loaded. Load the page again.");
        mayPass = reply.status >= 500;
      }
    } catch {
      explain(part, "The server does not answer. Trying again…");
    }
    const now = statesIn(part);
    const ended = now.find((run, at) => !("underWay" in run) && "underWay" in (before[at] ?? {}));
    if (ended) {
      say(`${ended.run}: ${ended.state}.`);
      // What it has stored changes the dry run.
      for (const other of document.querySelectorAll("[data-load]")) if (other !== part) load(other);
    }
    if (mayPass || now.some((run) => "underWay" in run)) setTimeout(load, POLL_MS, part);
  };
  document.querySelectorAll("[data-load]").forEach(load);

  // A plain link would open a second Airflow inside the frame, so the one around it is told to go there.
  addEventListener("click", (event) => {
    const link = event.target.closest("a[data-in-airflow]");
    if (!link || !window.frameElement || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new parent.PopStateEvent("popstate"));
  });

  // The server refuses them too, but a browser shows that only once it has sent everything.
  addEventListener("change", ({ target: { form } }) => {
    const fields = [...(form?.querySelectorAll("[data-most-bytes]") ?? [])];
    for (const field of fields) {
      if (!field.checkVisibility()) field.value = "";
    }
    const bytes = fields.flatMap((field) => [...field.files]).reduce((sum, file) => sum + file.size, 0);
    for (const field of fields) {
      const most = Number(field.dataset.mostBytes);
      const isOver = field.files.length > 0 && bytes > most;
      field.setCustomValidity(isOver ? `That is more than the ${most / 2 ** 20} MB that this form takes.` : "");
      if (isOver) field.reportValidity();
    }
  });

  addEventListener("submit", ({ target }) => {
    if (target.dataset.slow) toast.textContent = target.dataset.slow;
  });
  addEventListener("pageshow", ({ persisted }) => persisted && (toast.textContent = ""));
}
