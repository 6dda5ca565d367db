// The People page: its form, the player, the list of edges and the sentences behind them.
import { Picture, counted, figure, shape } from "./graph.js";

const byId = (id) => document.getElementById(id);
const form = byId("query");

const element = (tag, className, ...children) => {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
};

// Shows the marked part of another of our pages, or why there is none. The latest request wins.
const fill = async (place, address) => {
  place.dataset.address = address;
  let part;
  try {
    const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
    const problem = (page.querySelector("main") ?? page.body).textContent;
    part = page.querySelector("[data-fragment]") ?? element("p", "empty", problem);
  } catch {
    part = element("p", "empty", "The server did not answer. Load the page again.");
  }
  if (place.dataset.address !== address) return;
  place.replaceChildren(part);
  dispatchEvent(new Event("chartsadded"));
};

// The links of a part's pagers bring the next page into the same place.
const turnPagesIn = (place, afterwards) =>
  place.addEventListener("click", async (event) => {
    const turn = event.target.closest(".pager a");
    if (!turn) return;
    event.preventDefault();
    await fill(place, place.dataset.address.split("?")[0] + turn.search);
    afterwards?.();
  });

const completeNamesIn = (field) => {
  let waiting;
  const suggest = async () => {
    const typed = field.value;
    const reply = await fetch(`${byId("person").dataset.names}&${new URLSearchParams({ typed })}`);
    const names = reply.ok ? await reply.json() : [];
    // A browser lists only the options whose value or label holds what was typed, and aliases do not.
    const label = (name) => (name.toLowerCase().includes(typed.toLowerCase()) ? name : typed);
    if (field.value === typed) byId("names").replaceChildren(...names.map((name) => new Option(label(name), name)));
  };
  field.addEventListener("focus", suggest);
  field.addEventListener("input", () => {
    clearTimeout(waiting);
    waiting = setTimeout(suggest, 150);
  });
};

const say = (text) => {
  const toast = document.querySelector(".toast");
  toast.textContent = text;
  setTimeout(() => toast.textContent === text && (toast.textContent = ""), 4000);
};

const setUpMending = (mending) => {
  const { name, other_name: into } = mending.elements;
  for (const button of mending.querySelectorAll("button")) {
    button.addEventListener("click", () => (into.required = button.value === "merge"));
  }
  // In the capturing phase, before the click can add the person to the query.
  const pick = (event) => {
    const picked = event.shiftKey && event.target.dataset.name;
    if (!picked) return;
    event.stopPropagation();
    if (!name.value || into.value) {
      [name.value, into.value] = [picked, ""];
      say(`Shift-click the person to merge ${picked} into, or the same one to remove it.`);
    } else {
      into.value = picked === name.value ? "" : picked;
      mending.querySelector(into.value ? "[value=merge]" : "[value=remove]").focus();
    }
  };
  byId("canvas")?.addEventListener("click", pick, true);
};

const DAY_MS = 86_400_000;
const LABELLED_LANES = 4;

// Each listed event goes under its days of the timeline, in the first lane that has room.
const markEvents = (start, days) => {
  const share = (day, after) => Math.min(Math.max(((Date.parse(day) - start) / DAY_MS + after) / days, 0), 1);
  const top = (lane) => lane * 7 + Math.min(lane, LABELLED_LANES) * 11;
  const lanes = [];
  const marks = [...byId("event-list").querySelectorAll("a.event")].flatMap(({ href, textContent, dataset }) => {
    const [left, right] = [share(dataset.first, 0), share(dataset.last, 1)];
    if (left === right) return [];
    const span = { left, right: Math.max(right, left + 0.025) };
    let lane = lanes.findIndex((spans) => spans.every((other) => other.right <= left || span.right <= other.left));
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push(span);
    const title = `${textContent}, ${dataset.first} to ${dataset.last}`;
    const label = lane < LABELLED_LANES && right - left > 0.06 ? textContent : "";
    const mark = Object.assign(element("a", "event", label), { href, title, ariaLabel: title });
    const across = { left: `${left * 100}%`, width: `${(right - left) * 100}%` };
    Object.assign(mark.style, across, { top: `${top(lane)}px`, height: `${top(lane + 1) - top(lane) - 2}px` });
    return [mark];
  });
  byId("marks").replaceChildren(...marks);
  byId("marks-hint").hidden = !marks.length;
  byId("marks").style.height = `${top(lanes.length)}px`;
};

const setUpForm = () => {
  document.querySelectorAll("[list=names]").forEach(completeNamesIn);
  for (const slider of form.querySelectorAll("[type=range]")) {
    slider.addEventListener("input", () => (slider.parentElement.querySelector("output").value = slider.value));
    // Not on `change`, which each arrow key would fire.
    slider.addEventListener("pointerup", () => setTimeout(() => form.requestSubmit()));
  }
  // The typed name joins the end of those already chosen.
  form.addEventListener("formdata", ({ formData }) => {
    const [typed, ...chosen] = formData.getAll("person");
    formData.delete("person");
    for (const name of [...chosen, typed].filter(Boolean)) formData.append("person", name);
  });
  form.elements.contacts?.addEventListener("change", () => form.requestSubmit());
  form.elements.collection.addEventListener("change", ({ target }) => {
    location.search = new URLSearchParams({ collection: target.value });
  });
};

const setUpStage = (stage) => {
  const { people, whole, windows } = JSON.parse(stage.dataset.drawing);
  const [colour, speed, play, timeline] = ["colour", "speed", "play", "timeline"].map(byId);
  // -1 is the static graph of the whole span.
  let at = windows.findIndex(({ first }) => first === stage.dataset.window);
  let edge = JSON.parse(stage.dataset.edge);
  // The address of the open event's sentences.
  let eventAddress;
  let timer;

  const seconds = () => Math.min(Math.max(speed.valueAsNumber || 1, 0.1), 60);
  const address = () => {
    const url = new URL(stage.dataset.address, location);
    url.searchParams.set("colour", colour.value);
    url.searchParams.set("speed", seconds());
    if (at >= 0) url.searchParams.set("window", windows[at].first);
    for (const name of edge) url.searchParams.append("edge", name);
    return url;
  };
  const picture = new Picture(byId("canvas"), people, {
    onEdge: (names) => open(names),
    onPerson: ({ name }) => {
      const url = new URL(stage.dataset.address, location);
      url.searchParams.append("person", name);
      location.assign(url);
    },
  });

  const tallest = Math.max(1, ...windows.map(({ count }) => count));
  timeline.setAttribute("viewBox", `0 0 ${windows.length} 1`);
  const bars = windows.map(({ first, last, count }, x) => {
    const height = count && Math.max(count / tallest, 0.04);
    return shape(
      "g",
      { "data-count": count },
      shape("title", {}, `${first} to ${last}: ${counted(count, "edge")}`),
      shape("rect", { class: "slot", x, width: 1, height: 1 }),
      shape("rect", { class: "bar", x: x + 0.08, y: 1 - height, width: 0.84, height }),
    );
  });
  timeline.append(...bars);

  const listEntry = ([source, target, weight, normalised, entries], line) => {
    const names = [people[source].name, people[target].name];
    const pair = element("span", "", element("bdi", "", names[0]), " – ", element("bdi", "", names[1]));
    const button = element("button", "", pair, element("span", "n muted", figure(weight)));
    button.title = `${counted(entries, "entry", "entries")}, normalised weight ${figure(normalised)}`;
    button.addEventListener("click", () => open(names));
    for (const event of ["pointerenter", "focus", "pointerleave", "blur"]) {
      button.addEventListener(event, () => line.classList.toggle("lit", button.matches(":hover, :focus")));
    }
    const isOpen = names.every((name) => edge.includes(name));
    for (const part of [line, button]) part.classList.toggle("open", isOpen);
    return element("li", "", button);
  };

  const draw = () => {
    const frame = windows[at] ?? whole;
    const lines = picture.draw(frame, colour.value);
    byId("edges").replaceChildren(...frame.edges.map((row, place) => listEntry(row, lines[place])));
    const span = at < 0 ? "The whole span" : `${frame.first} to ${frame.last}`;
    const drawn = frame.edges.length < frame.count ? `, of which ${figure(frame.edges.length)} drawn` : "";
    byId("caption").textContent = `${span} · ${counted(frame.count, "edge")}${drawn}`;
    bars.forEach((bar, place) => bar.classList.toggle("now", place === at));
    timeline.ariaValueNow = at + 1;
    timeline.ariaValueText = span;
    byId("whole").ariaPressed = at < 0;
    byId("ramp").hidden = colour.value !== "weight";
  };

  const update = () => {
    draw();
    const url = address();
    byId("permalink").href = url;
    // Browsers limit how often the address may change.
    if (!timer) {
      history.replaceState(null, "", url);
      dispatchEvent(new Event("viewchange"));
    }
    const evidence = edge.length ? stage.dataset.evidence + url.search : eventAddress;
    byId("evidence").hidden = !evidence;
    byId("edge-list").hidden = Boolean(evidence);
    if (evidence && byId("evidence-body").dataset.address !== evidence) fill(byId("evidence-body"), evidence);
  };

  const pause = () => {
    clearTimeout(timer);
    timer = undefined;
    play.textContent = "Play";
  };
  const go = (place) => {
    pause();
    at = Math.min(Math.max(place, -1), windows.length - 1);
    update();
  };
  const advance = () => {
    at = (at + 1) % windows.length;
    if (at === windows.length - 1) pause();
    else timer = setTimeout(advance, seconds() * 1000);
    update();
  };
  const open = (names, ofEvent) => {
    [edge, eventAddress] = [names, ofEvent];
    delete byId("evidence-body").dataset.address;
    byId("evidence-body").replaceChildren(element("p", "empty", "Finding the sentences…"));
    go(at);
    byId("close").focus({ preventScroll: true });
  };
  const close = () => {
    const place = [...byId("edges").querySelectorAll("button")].findIndex((b) => b.matches(".open"));
    [edge, eventAddress] = [[], undefined];
    update();
    byId("edges").querySelectorAll("button")[Math.max(place, 0)]?.focus();
  };

  play.addEventListener("click", () => {
    if (timer) return go(at);
    [edge, eventAddress] = [[], undefined];
    play.textContent = "Pause";
    advance();
  });
  byId("whole").addEventListener("click", () => go(-1));
  byId("back").addEventListener("click", () => go(at < 0 ? windows.length - 1 : Math.max(at - 1, 0)));
  byId("forward").addEventListener("click", () => go(at + 1));
  for (const event of ["pointerdown", "pointermove"]) {
    timeline.addEventListener(event, ({ buttons, clientX }) => {
      const { left, width } = timeline.getBoundingClientRect();
      const place = Math.max(Math.floor(((clientX - left) / width) * windows.length), 0);
      if (buttons === 1 && place !== at) go(place);
    });
  }
  timeline.addEventListener("keydown", (event) => {
    const place = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: windows.length }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    go(place);
  });
  for (const control of [colour, speed]) control.addEventListener("change", update);
  byId("close").addEventListener("click", close);
  byId("evidence").addEventListener("keydown", ({ key }) => key === "Escape" && close());
  turnPagesIn(byId("evidence-body"), () => byId("close").focus());
  const events = byId("event-list");
  const mark = () => markEvents(Date.parse(windows[0].first), windows.length * stage.dataset.days);
  fill(events, events.dataset.address).then(mark);
  turnPagesIn(events, mark);
  for (const place of [events, byId("marks")]) {
    place.addEventListener("click", (event) => {
      const chosen = event.target.closest("a.event");
      if (!chosen || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      open([], chosen.href);
      byId("close").scrollIntoView({ block: "nearest" });
    });
  }
  byId("permalink").addEventListener("click", async (event) => {
    // Without a clipboard, as over plain HTTP, it is an ordinary link.
    if (!navigator.clipboard) return;
    event.preventDefault();
    await navigator.clipboard.writeText(address().href).then(
      () => say("Link copied."),
      () => say("The browser did not allow copying. Right-click the link instead."),
    );
  });
  form.addEventListener("formdata", ({ formData }) => {
    for (const name of ["colour", "speed", "window"]) formData.set(name, address().searchParams.get(name) ?? "");
  });
  new ResizeObserver(draw).observe(byId("canvas"));
  update();
};

setUpForm();
if (byId("stage")) setUpStage(byId("stage"));
if (byId("mend-form")) setUpMending(byId("mend-form"));
for (const place of ["profile", "mend-lists"].map(byId)) fill(place, place.dataset.address);
turnPagesIn(byId("mend-lists"));
