// What every page's forms and wide tables need beyond their markup.
"use strict";
{
  // The chosen contents stay, and the rest gives way: no choice must turn a shared export into a plain one.
  const ruleOut = (form) => {
    for (const option of form.querySelectorAll("[data-not-with]")) {
      option.disabled = option.dataset.notWith.split(" ").includes(form.elements.contents.value);
      if (option.disabled && option.selected) option.closest("select").value = "";
    }
    for (const select of form.querySelectorAll("select")) {
      if (select.selectedIndex < 0) select.value = select.querySelector("option:not([disabled])").value;
    }
  };
  // Going back, the browser restores the choices and tells nobody.
  for (const event of ["pageshow", "change"]) {
    addEventListener(event, () => document.querySelectorAll("form.export").forEach(ruleOut));
  }

  const DOUBLE_CLICK_MS = 1500;
  const sentAt = new WeakMap();
  addEventListener("submit", (event) => {
    const pressed = event.submitter ?? event.target;
    if (event.target.getAttribute("method") !== "post") return;
    if (event.timeStamp - (sentAt.get(pressed) ?? -Infinity) < DOUBLE_CLICK_MS) event.preventDefault();
    else sentAt.set(pressed, event.timeStamp);
  });

  // Only what has the focus scrolls by keyboard.
  const scrollers = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const scrolls = target.scrollWidth > target.clientWidth || target.scrollHeight > target.clientHeight;
      if (scrolls) target.tabIndex = 0;
      else target.removeAttribute("tabindex");
    }
  });
  const watchScrollers = () => document.querySelectorAll(".scroll, pre").forEach((box) => scrollers.observe(box));
  watchScrollers();
  addEventListener("chartsadded", watchScrollers);

  document.querySelector("[aria-invalid=true]")?.focus();
}
