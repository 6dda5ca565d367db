// Drawing a link graph: its many links on a canvas, and its nodes as SVG. Names only ever become text nodes.
import { placeLabels, shape } from "./graph.js";

const MARGIN = { x: 60, y: 36 };
const LEAST_LABELS = 5;
const MOST_LABELS = 24;
const MOST_ARROWS = 400;
const MOST_ZOOM = 16;

const show = (stage) => {
  const { nodes, links, directed } = JSON.parse(stage.dataset.drawing);
  const [canvas, svg] = stage.children;
  const pen = canvas.getContext("2d");
  // The middle of what is in sight, in the layout's units.
  const sight = { x: 0.5, y: 0.5, zoom: 1 };
  const largest = nodes.length > 300 ? 13 : 20;
  let pointedAt = null;

  const marks = nodes.map((node, number) => {
    const group = node.group === null ? "" : `\nGroup ${node.group}`;
    const title = shape("title", {}, `${node.node}\nPlace ${node.place}, Urank ${node.urank.toPrecision(4)}${group}`);
    const circle = shape("circle", { "data-name": node.node, class: node.found ? "found" : "" }, title);
    circle.style.setProperty("--tone", `var(--${node.tone})`);
    const href = `${stage.dataset.node}&${new URLSearchParams({ node: node.node })}`;
    // The ranking's table is the way there by keyboard.
    const mark = shape("a", { href, tabindex: -1 }, circle);
    mark.addEventListener("pointerenter", () => point(number));
    mark.addEventListener("pointerleave", () => point(null));
    return mark;
  });
  const labels = shape("g");
  const found = [...nodes.keys()].filter((number) => nodes[number].found);
  // What a search found lies on top.
  svg.append(shape("g", {}, ...marks.toReversed()), labels);
  svg.firstChild.append(...found.toReversed().map((number) => marks[number]));

  const span = () => ({
    x: (stage.clientWidth - 2 * MARGIN.x) * sight.zoom,
    y: (stage.clientHeight - 2 * MARGIN.y) * sight.zoom,
  });

  const place = () => {
    const [size, { clientWidth, clientHeight }] = [span(), stage];
    nodes.forEach((node, number) => {
      node.at = {
        x: clientWidth / 2 + (node.x - sight.x) * size.x,
        y: clientHeight / 2 + (node.y - sight.y) * size.y,
        r: Math.max(node.found ? 5 : 1.5, largest * Math.sqrt(node.urank / nodes[0].urank)) * sight.zoom ** 0.3,
      };
      const { x, y, r } = node.at;
      for (const [name, value] of Object.entries({ cx: x, cy: y, r })) marks[number].firstChild.setAttribute(name, value);
    });
    paint();
  };

  const arrow = (from, to) => {
    const angle = Math.atan2(from.y - to.y, from.x - to.x);
    const towards = (start, turn, length) => ({
      x: start.x + length * Math.cos(angle + turn),
      y: start.y + length * Math.sin(angle + turn),
    });
    const tip = towards(to, 0, to.r + 1);
    pen.beginPath();
    for (const { x, y } of [tip, towards(tip, 0.35, 8), towards(tip, -0.35, 8)]) pen.lineTo(x, y);
    pen.fill();
  };

  const paint = () => {
    const { clientWidth, clientHeight } = stage;
    Object.assign(canvas, { width: clientWidth * devicePixelRatio, height: clientHeight * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    const shown = pointedAt === null ? links : links.filter((ends) => ends.includes(pointedAt));
    const style = getComputedStyle(stage);
    const tones = new Set(["neutral", ...nodes.map((node) => node.tone)]);
    const colours = new Map([...tones].map((tone) => [tone, style.getPropertyValue(`--${tone}`)]));
    pen.globalAlpha = Math.min(0.6, (14 * Math.sqrt(sight.zoom)) / (shown.length + 1) ** 0.58);
    for (const [source, target] of shown) {
      const [from, to] = [nodes[source], nodes[target]];
      pen.strokeStyle = pen.fillStyle = colours.get(from.tone === to.tone ? from.tone : "neutral");
      pen.beginPath();
      pen.moveTo(from.at.x, from.at.y);
      pen.lineTo(to.at.x, to.at.y);
      pen.stroke();
      if (directed && shown.length <= MOST_ARROWS) arrow(from.at, to.at);
    }
    const near = new Set(pointedAt === null ? [...found, ...nodes.keys()] : [pointedAt, ...shown.flat().sort((a, b) => a - b)]);
    marks.forEach((mark, number) => mark.classList.toggle("apart", !near.has(number)));
    const named = [...near]
      .map((number) => ({ name: nodes[number].name, chosen: nodes[number].found, ...nodes[number].at }))
      .filter(({ x, y }) => x > 0 && x < clientWidth && y > 0 && y < clientHeight);
    labels.replaceChildren(...placeLabels(svg, named.slice(0, MOST_LABELS), LEAST_LABELS));
  };

  let waiting = false;
  const redraw = () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      place();
    });
  };
  const point = (number) => {
    pointedAt = number;
    redraw();
  };
  const look = (zoom, across = 0, down = 0) => {
    sight.zoom = Math.min(Math.max(zoom, 1), MOST_ZOOM);
    const within = (middle) => Math.min(Math.max(middle, 0.5 / sight.zoom), 1 - 0.5 / sight.zoom);
    Object.assign(sight, { x: within(sight.x - across / span().x), y: within(sight.y - down / span().y) });
    stage.classList.toggle("zoomed", sight.zoom > 1);
    redraw();
  };

  document.querySelector("#zoom-in").addEventListener("click", () => look(sight.zoom * 2));
  document.querySelector("#zoom-out").addEventListener("click", () => look(sight.zoom / 2));
  stage.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && sight.zoom > 1) look(sight.zoom, event.movementX, event.movementY);
  });
  new ResizeObserver(redraw).observe(stage);
  addEventListener("themechange", redraw);
};

document.querySelectorAll("#drawing").forEach(show);
