"use strict";
// Only the cards in view exist as elements, so the size of the tree does not slow the page.
// The model's text reaches the page through textContent alone.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = byId("view");
const WIDTH = 204, HEIGHT = 88, COLUMN = 252, ROW = 98, MARGIN = 20, OVERSCAN = 300;

const count = data.left.length;
const parents = new Int32Array(count).fill(-1);
const depths = new Int32Array(count);
const unfolded = new Uint8Array(count);
const tops = new Float64Array(count);
let shown = [];
let selected = 0;
let markedFeature = -1;

// Nodes are in level order, and a right child follows its left sibling.
const isSplit = (node) => data.left[node] >= 0;
const childrenOf = (node) => [data.left[node], data.left[node] + 1];
const outcome = (node) => (data.position ? "mean " : "") + data.outcome[node];
const leftOf = (node) => MARGIN + depths[node] * COLUMN;
const counted = (n, one, many) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : `${+(100 * share).toFixed(1)}%`;
}

function element(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

function bar(parts) {
  return element("div", "bar", ...parts.map(([share, colour]) => {
    const part = element("span", "");
    Object.assign(part.style, { width: `${100 * share}%`, background: colour });
    return part;
  }));
}

const line = (text, note) => element("div", "line", element("span", "", text), element("span", "note", note));

function classShares(output, node) {
  const flat = output.shares[node];
  return Array.from({ length: flat.length / 2 }, (_, i) => ({ number: flat[2 * i], share: flat[2 * i + 1] }));
}

function pathTo(node) {
  const path = [];
  for (; node > 0; node = parents[node]) path.push(node);
  return path.reverse();
}

// Each subtree keeps the top and bottom of its levels, deepest first, so that merging two costs only the
// levels that they share. Siblings then sit as close as those outlines allow.
function layOut() {
  shown = [0];
  for (const node of shown) if (unfolded[node]) shown.push(...childrenOf(node));
  const outlines = new Map();
  const reach = new Float64Array(count);
  for (let i = shown.length - 1; i >= 0; i--) {
    const node = shown[i];
    let outline = { first: [], last: [], shift: 0 };
    if (unfolded[node]) {
      const [upper, lower] = childrenOf(node).map((child) => outlines.get(child));
      const shared = Math.min(upper.first.length, lower.first.length);
      let apart = 0;
      for (let k = 1; k <= shared; k++) {
        apart = Math.max(apart, upper.last.at(-k) + upper.shift - lower.first.at(-k) - lower.shift + ROW);
      }
      reach[node] = Math.ceil(apart / 2);
      upper.shift -= reach[node];
      lower.shift += reach[node];
      outline = upper.first.length > shared ? upper : lower;
      const [other, edge] = outline === upper ? [lower, "last"] : [upper, "first"];
      for (let k = 1; k <= shared; k++) {
        outline[edge][outline[edge].length - k] = other[edge].at(-k) + other.shift - outline.shift;
      }
    }
    outline.first.push(-outline.shift);
    outline.last.push(-outline.shift);
    outlines.set(node, outline);
  }
  const { first, last, shift } = outlines.get(0);
  const above = -first.reduce((a, b) => Math.min(a, b)) - shift;
  const height = above + last.reduce((a, b) => Math.max(a, b)) + shift + HEIGHT;
  const margin = Math.max(MARGIN, Math.floor((view.clientHeight - height) / 2));
  tops[0] = margin + above;
  for (const node of shown) {
    if (!unfolded[node]) continue;
    tops[data.left[node]] = tops[node] - reach[node];
    tops[data.left[node] + 1] = tops[node] + reach[node];
  }
  const size = { width: first.length * COLUMN + MARGIN, height: height + 2 * margin };
  Object.assign(byId("cards").style, { width: `${size.width}px`, height: `${size.height}px` });
  return size;
}

function card(node, onPath) {
  const title = element("div", "title", element("span", "words", data.title[node]));
  if (data.missing[node]) title.append(" ", element("span", "note", "or missing"));
  const output = data.outputs[0];
  const parts = output ? classShares(output, node).map(({ number, share }) => [share, output.colours[number], number])
    : [[data.position[node], "var(--accent)"]];
  const tint = parts[0]?.[1];
  const summary = line(outcome(node), counted(data.rows[node], "row", "rows"));
  const made = element("div", "card", title, element("div", "", bar(parts.sort((a, b) => a[2] - b[2])), summary));
  made.id = `node-${node}`;
  made.title = data.condition[node];
  made.dataset.node = node;
  made.style.cssText = `left:${leftOf(node)}px;top:${tops[node]}px;width:${WIDTH}px;height:${HEIGHT}px;--tint:${tint}`;
  made.classList.toggle("leaf", data.leaves[node] === 1);
  made.classList.toggle("on-path", onPath);
  made.classList.toggle("marked", node > 0 && data.feature[parents[node]] === markedFeature);
  made.setAttribute("role", "treeitem");
  made.setAttribute("aria-level", depths[node] + 1);
  made.setAttribute("aria-selected", node === selected);
  if (data.leaves[node] > 1) {
    const leaves = counted(data.leaves[node], "leaf", "leaves");
    const toggle = element("button", "toggle", !isSplit(node) ? "…" : unfolded[node] ? "−" : "+");
    toggle.title = isSplit(node) ? leaves : `${leaves} that are not on this page`;
    toggle.tabIndex = -1;
    made.append(toggle);
    made.setAttribute("aria-expanded", Boolean(unfolded[node]));
  }
  return made;
}

function link(node, left, top, onPath) {
  const path = document.createElementNS(byId("links").namespaceURI, "path");
  const [x0, y0] = [leftOf(parents[node]) + WIDTH - left, tops[parents[node]] + HEIGHT / 2 - top];
  const [x1, y1] = [leftOf(node) - left, tops[node] + HEIGHT / 2 - top];
  const middle = (x0 + x1) / 2 + 4;
  path.setAttribute("d", `M${x0} ${y0}C${middle + 8} ${y0} ${middle - 8} ${y1} ${x1} ${y1}`);
  path.setAttribute("stroke-width", 1.5 + (12 * data.rows[node]) / data.rows[0]);
  path.classList.toggle("on-path", onPath);
  return path;
}

function draw() {
  const [left, top] = [view.scrollLeft - OVERSCAN, view.scrollTop - OVERSCAN];
  const right = Math.min(view.scrollLeft + view.clientWidth + OVERSCAN, byId("cards").offsetWidth);
  const bottom = Math.min(view.scrollTop + view.clientHeight + OVERSCAN, byId("cards").offsetHeight);
  const onPath = new Set([0, ...pathTo(selected)]);
  const cards = [], links = [];
  for (const node of shown) {
    if (leftOf(node) + WIDTH < left || leftOf(node) - COLUMN > right) continue;
    const from = tops[Math.max(0, parents[node])], to = tops[node];
    if (Math.max(from, to) + HEIGHT < top || Math.min(from, to) > bottom) continue;
    if (node > 0) links.push(link(node, left, top, onPath.has(node)));
    if (to + HEIGHT >= top && to <= bottom) cards.push(card(node, onPath.has(node)));
  }
  byId("links").style.cssText = `left:${left}px;top:${top}px;width:${right - left}px;height:${bottom - top}px`;
  byId("links").replaceChildren(...links);
  byId("cards").replaceChildren(...cards);
}

function describe(node) {
  const rows = `${counted(data.rows[node], "row", "rows")} (${percent(data.rows[node] / data.rows[0])})`;
  const below = data.leaves[node] > 1 ? ` · ${counted(data.leaves[node], "leaf", "leaves")}` : "";
  byId("heading").textContent = node === 0 ? "All rows" : `${below ? "Node" : "Leaf"} ${data.number[node]}`;
  byId("outcome").textContent = outcome(node);
  byId("facts").textContent = `${rows}${below}\n${data.criterion} ${data.impurity[node]}`;
  byId("shares").replaceChildren(...data.outputs.flatMap((output, i) => [
    ...(data.outputs.length > 1 ? [element("div", "note", `Output ${i}`)] : []),
    ...classShares(output, node).map(({ number, share }) =>
      element("div", "", line(output.labels[number], percent(share)), bar([[share, output.colours[number]]]))),
  ]));
  byId("way").hidden = node === 0;
  byId("path").replaceChildren();
  for (const step of pathTo(node)) byId("path").append(element("li", "", data.condition[step]));
  view.setAttribute("aria-activedescendant", `node-${node}`);
}

// Select a node and scroll just far enough to show it, with its children where they fit.
function select(node) {
  selected = node;
  const within = (scroll, start, end, room) => Math.min(Math.max(scroll, end + MARGIN - room), start - MARGIN);
  const end = leftOf(node) + WIDTH + (unfolded[node] ? COLUMN : 0);
  view.scrollLeft = within(view.scrollLeft, leftOf(node), end, view.clientWidth);
  view.scrollTop = within(view.scrollTop, tops[node], tops[node] + HEIGHT, view.clientHeight);
  describe(node);
  draw();
}

// Fold or unfold, keeping the selected node, or the ancestor that hides it, where it is on the screen.
function refold(change) {
  change();
  selected = [0, ...pathTo(selected)].find((node) => !unfolded[node]) ?? selected;
  const offset = tops[selected] - view.scrollTop;
  layOut();
  view.scrollTop = tops[selected] - offset;
  select(selected);
}

function toggle(node) {
  selected = node;
  refold(() => { unfolded[node] = isSplit(node) && !unfolded[node]; });
}

// Start with the largest splits that fit the window.
function reset() {
  unfolded.fill(0);
  const levels = Math.max(2, Math.floor((view.clientWidth - MARGIN) / COLUMN));
  const waiting = [0];
  while (waiting.length) {
    const node = waiting.sort((a, b) => data.rows[a] - data.rows[b]).pop();
    if (!isSplit(node) || depths[node] + 2 > levels) continue;
    unfolded[node] = 1;
    if (node > 0 && layOut().height > view.clientHeight) unfolded[node] = 0;
    else waiting.push(...childrenOf(node));
  }
  layOut();
  select(0);
}

function listImportances() {
  const buttons = data.importances.map(([feature, name, share]) => {
    const button = element("button", "", line(name, percent(share)), bar([[share / data.importances[0][2], "var(--muted)"]]));
    button.title = `Mark the conditions on ${name}`;
    button.onclick = () => {
      markedFeature = markedFeature === feature ? -1 : feature;
      for (const other of buttons) other.setAttribute("aria-pressed", other === button && markedFeature >= 0);
      const largest = data.feature.reduce((best, tested, node) =>
        (tested === markedFeature && (best < 0 || data.rows[node] > data.rows[best]) ? node : best), -1);
      if (largest < 0) return draw();
      selected = largest;
      refold(() => { for (const node of [0, ...pathTo(largest)]) unfolded[node] = 1; });
    };
    return button;
  });
  for (const button of buttons) byId("importances").append(button);
  if (!buttons.length) byId("importances").append(element("p", "note", "No split lowers the impurity."));
}

function neighbour(step) {
  const next = shown[shown.indexOf(selected) + step];
  return depths[next] === depths[selected] ? next : selected;
}

const KEYS = {
  ArrowUp: () => select(neighbour(-1)),
  ArrowDown: () => select(neighbour(1)),
  ArrowLeft: () => select(Math.max(0, parents[selected])),
  ArrowRight: () => (unfolded[selected] ? select(data.left[selected]) : toggle(selected)),
  Enter: () => toggle(selected),
  Home: () => select(0),
};

for (let node = 0; node < count; node++) {
  if (!isSplit(node)) continue;
  for (const child of childrenOf(node)) [parents[child], depths[child]] = [node, depths[node] + 1];
}
view.onscroll = draw;
view.onkeydown = (event) => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
view.onclick = (event) => {
  const clicked = event.target.closest(".card");
  if (!clicked) return;
  const node = Number(clicked.dataset.node);
  if (event.target.matches(".toggle") || !unfolded[node]) toggle(node);
  else select(node);
  view.focus({ preventScroll: true });
};
byId("more").onclick = () => refold(() => shown.forEach((node) => { unfolded[node] = isSplit(node); }));
byId("all").onclick = () => refold(() => data.left.forEach((_, node) => { unfolded[node] = isSplit(node); }));
byId("fewer").onclick = () => refold(() => {
  const deepest = depths[shown.at(-1)];
  depths.forEach((depth, node) => { if (depth >= deepest - 1) unfolded[node] = 0; });
});
byId("reset").onclick = reset;
byId("summary").textContent = data.summary;
listImportances();
reset();
// A notebook may give its frame a size only after the page has loaded.
let sized = view.clientHeight > 0;
window.onresize = () => {
  if (sized) refold(() => {});
  else reset();
  sized = view.clientHeight > 0;
};
