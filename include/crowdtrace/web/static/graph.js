// Drawing one frame of a person graph as SVG. Names only ever become text nodes.
const MARGIN = { x: 70, y: 34 };
const COMMUNITY_COLOURS = 6;

export const shape = (tag, attributes = {}, ...children) => {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
};

export const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const counted = (count, one, many = `${one}s`) => `${figure(count)} ${count === 1 ? one : many}`;

// From blue to red, as in the SocGraph paper.
const heat = (normalised) => {
  const level = normalised * 200;
  const [from, to, share] = level < 100 ? ["light", "middle", level] : ["middle", "heavy", level - 100];
  return `color-mix(in oklab, var(--${from}-node), var(--${to}-node) ${share.toFixed(1)}%)`;
};

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// The first nodes get the room, and `insisted` of them may cover other nodes. A name that fits nowhere still
// shows on hover.
export const placeLabels = (canvas, shown, insisted) => {
  const { width, height } = canvas.getBoundingClientRect();
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `600 11.5px ${getComputedStyle(canvas).fontFamily}`;
  const taken = shown.map(({ x, y, r }) => ({ left: x - r, right: x + r, top: y - r, bottom: y + r }));
  return shown.flatMap(({ name: whole, chosen, x, y, r }, rank) => {
    const name = whole.length > 28 ? `${whole.slice(0, 27)}…` : whole;
    const length = ruler.measureText(name).width;
    const boxes = [
      [x - length / 2, y + r + 1],
      [x - length / 2, y - r - 14],
      [x + r + 3, y - 6.5],
      [x - r - 3 - length, y - 6.5],
    ].map(([left, top]) => ({ left, top, right: left + length, bottom: top + 13 }));
    const inside = boxes.filter((box) => box.left > 0 && box.top > 0 && box.right < width && box.bottom < height);
    const clear = (others) => inside.find((box) => !others.some((other) => overlap(box, other)));
    const box = clear(taken) ?? ((chosen || rank < insisted) && clear(taken.slice(shown.length)));
    if (!box) return [];
    taken.push(box);
    const at = { x: box.left + length / 2, y: box.top + 10.5, "text-anchor": "middle" };
    return [shape("text", { ...at, class: chosen ? "chosen" : "" }, name)];
  });
};

export class Picture {
  constructor(canvas, people, { onEdge, onPerson }) {
    Object.assign(this, { canvas, people, onEdge });
    [this.edges, this.nodes, this.labels] = [shape("g"), shape("g"), shape("g")];
    canvas.append(this.edges, this.nodes, this.labels);
    // Circles last from frame to frame, so that they grow and shrink in place.
    this.circles = people.map((person) => {
      const attributes = { class: person.chosen ? "node chosen" : "node", "data-name": person.name };
      const circle = shape("circle", attributes, shape("title"));
      circle.addEventListener("click", () => onPerson(person));
      return circle;
    });
    this.nodes.append(...this.circles);
  }

  // Returns the edges' elements, in the frame's order.
  draw(frame, colourBy) {
    const { width, height } = this.canvas.getBoundingClientRect();
    const place = (number) => ({
      x: MARGIN.x + this.people[number].x * (width - 2 * MARGIN.x),
      y: MARGIN.y + this.people[number].y * (height - 2 * MARGIN.y),
    });
    const largest = this.people.length > 60 ? 15 : 20;
    const shown = frame.nodes.map(([number, weight, normalised, entries]) => {
      const [person, circle, { x, y }] = [this.people[number], this.circles[number], place(number)];
      const r = 3.5 + largest * Math.sqrt(normalised);
      for (const [name, value] of Object.entries({ cx: x, cy: y, r })) circle.setAttribute(name, value);
      const group = person.community <= COMMUNITY_COLOURS ? `series-${person.community}` : "neutral";
      circle.style.fill = colourBy === "weight" ? heat(normalised) : `var(--${group})`;
      circle.firstChild.textContent =
        `${person.name}\nWeight ${figure(weight)} (normalised ${figure(normalised)}), ` +
        counted(entries, "entry", "entries");
      return { name: person.name, chosen: person.chosen, circle, x, y, r };
    });
    const visible = new Set(shown.map(({ circle }) => circle));
    for (const circle of this.circles) circle.toggleAttribute("hidden", !visible.has(circle));
    this.labels.replaceChildren(...placeLabels(this.canvas, shown, 8));

    const lines = frame.edges.map(([source, target, weight, normalised]) => {
      const [from, to] = [place(source), place(target)];
      const ends = { x1: from.x, y1: from.y, x2: to.x, y2: to.y };
      const names = [this.people[source].name, this.people[target].name];
      const line = shape(
        "g",
        { class: "edge" },
        shape("title", {}, `${names.join(" – ")}\nWeight ${figure(weight)}`),
        shape("line", { ...ends, class: "seen", "stroke-width": 0.8 + 5 * normalised }),
        shape("line", { ...ends, class: "reach" }),
      );
      line.addEventListener("click", () => this.onEdge(names));
      return line;
    });
    this.edges.replaceChildren(...lines.toReversed());
    return lines;
  }
}
