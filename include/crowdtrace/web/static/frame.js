// Living in Airflow's frame: its theme, its address, and its ban on opening other windows.
// This runs before the first paint, so that a dark page never flashes white.
"use strict";
{
  const root = document.documentElement;
  const airflow = window.frameElement?.ownerDocument.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");

  const followTheme = () => {
    const chosen = ["dark", "light"].find((name) => airflow?.classList.contains(name));
    const theme = chosen ?? (system.matches ? "dark" : "light");
    if (root.dataset.theme !== theme) {
      root.dataset.theme = theme;
      dispatchEvent(new Event("themechange"));
    }
  };
  followTheme();
  system.addEventListener("change", followTheme);

  // Airflow puts the view of a side-bar page into its own address, but looks at it only when the frame loads.
  const tellAirflow = () => frameElement.dispatchEvent(new Event("load"));

  // A run's tab always opens at its first page, so its view waits after the # of Airflow's address.
  const keepViewOfTab = () => {
    const { location: outer, history: outerHistory } = window.parent;
    const base = new URL(root.dataset.root, location.href).href;
    const kept = new URL(base + outer.hash.slice(2)).href;
    if (frameElement.dataset.openedAt === outer.pathname) {
      outerHistory.replaceState(outerHistory.state, "", `${outer.pathname}${outer.search}#/${location.href.slice(base.length)}`);
    } else if (outer.hash.startsWith("#/") && kept.startsWith(base)) {
      // Whatever a link has put there, only our own pages may open.
      location.replace(kept);
    }
    frameElement.dataset.openedAt = outer.pathname;
  };

  if (airflow) {
    // The address that a form was posted to cannot be opened again.
    if (!("canReload" in root.dataset) && document.referrer) history.replaceState(null, "", document.referrer);
    if (/\/runs\/.*\/plugin\/[^/]+$/.test(parent.location.pathname)) keepViewOfTab();
    else for (const event of ["hashchange", "viewchange"]) addEventListener(event, tellAirflow);
    root.classList.add("framed");
    new MutationObserver(followTheme).observe(airflow, { attributeFilter: ["class"] });

    // Following the link would load the other site in the frame, which most sites refuse.
    addEventListener("click", async (event) => {
      const link = event.target.closest("a[rel~=external]");
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      const toast = document.querySelector(".toast");
      try {
        await navigator.clipboard.writeText(link.href);
        toast.textContent = "Address copied. Paste it into a new tab: Airflow cannot open other sites here.";
      } catch {
        toast.textContent = "Airflow cannot open other sites here. Right-click the link to open a new tab.";
      }
      setTimeout(() => (toast.textContent = ""), 5000);
    });
  }
}
