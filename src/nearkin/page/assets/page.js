"use strict";
// Every number and sentence comes ready from Python. Text is only ever added as text nodes, never as markup.

const { cases, steps, columns, start } = JSON.parse(document.getElementById("numbers").textContent);
const byId = (id) => document.getElementById(id);
const SVG_TAGS = ["svg", "use", "line", "circle"];
let compared = 0; // Which neighbour stands beside the row.

function make(tag, attributes = {}, ...children) {
  const { namespaceURI } = SVG_TAGS.includes(tag) ? byId("map") : document.body;
  const node = document.createElementNS(namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const fill = (selector, ...children) => document.querySelector(selector)?.replaceChildren(...children);
const all = (selector) => document.querySelectorAll(selector);
const text = (words) => make("bdi", {}, words);
const circle = ([x, y], r, kind) => make("circle", { cx: `${x}%`, cy: `${y}%`, r, class: kind });
const mark = (tone) =>
  make("svg", { class: "mark", viewBox: "-1.6 -1.6 3.2 3.2" }, make("use", { href: `#tone${tone}` }));
const colour = (tone) => byId(`tone${tone}`)?.getAttribute("fill") ?? "var(--faint)";

function bar(share, size = share, tone = null) {
  const length = make("i", { style: `--size:${size};--colour:${colour(tone)}` });
  return make("td", { class: "share" }, share ? make("div", { class: "bar" }, length, make("span", {}, share)) : "");
}

function show() {
  const chosen = cases[byId("row").value];
  const step = steps[byId("k").value];
  const vote = chosen.votes[byId("k").value];
  fill("#k-value", step.k);
  fill("#k-note", step.note);
  byId("k").setAttribute("aria-valuetext", step.k);
  byId("regions")?.setAttribute("href", step.regions);
  showMap(chosen, vote);
  showAnswer(chosen, vote);
  showNeighbours(chosen, vote);
  showComparison(chosen, chosen.listed[compared]);
}

function showMap(chosen, vote) {
  const [x1, y1] = chosen.at;
  const voting = vote.lines
    .map((strength, rank) => [strength / 100, rank, ...chosen.voters[rank]])
    .filter(([strength]) => strength)
    .reverse(); // The nearest is drawn last, on top.
  fill("#lines", ...voting.map(([strength, rank, x, y]) => make("line", {
    x1: `${x1}%`, y1: `${y1}%`, x2: `${x}%`, y2: `${y}%`, "stroke-width": 0.6 + 1.2 * strength,
    opacity: 0.2 + 0.55 * strength, class: rank === compared ? "picked" : "",
  })));
  fill(
    "#voters",
    ...voting.map(([strength, , x, y, tone]) =>
      make("use", { href: `#voter${tone}`, x: `${x}%`, y: `${y}%`, "stroke-opacity": 0.15 + 0.85 * strength })),
    circle(chosen.voters[compared], 11, "halo"),
  );
  fill("#chosen", circle(chosen.at, 7, "asked"), circle(chosen.at, 2.5, "pupil"));

  // Places are percentages, so a larger inner frame spreads the marks without enlarging them.
  const zoom = byId("zoom").checked ? vote.zoom : 1;
  for (const frame of all("[data-zooms]")) {
    for (const [side, size, at] of [["x", "width", x1], ["y", "height", y1]]) {
      if (!frame.dataset.zooms.includes(side)) continue;
      const shift = Math.min(0, Math.max(100 - 100 * zoom, 50 - at * zoom));
      for (const [name, value] of [[size, `${100 * zoom}%`], [side, `${shift}%`]]) {
        if (frame.getAttribute(name) !== value) frame.setAttribute(name, value); // Each change lays out every mark.
      }
    }
  }
}

function showAnswer(chosen, vote) {
  fill("#title", chosen.title);
  byId("unusual").hidden = !chosen.unusual;
  if (!("answer" in vote)) return;
  fill("#answer", mark(vote.tone), text(vote.answer));
  fill("#actual", ...(chosen.actual ? ["actually ", text(chosen.actual)] : []));
  fill("#detail", vote.detail);
  const tally = vote.tally ?? [];
  fill("#tally", ...tally.map(([tone, , share]) =>
    make("i", { style: `width:${share};background:${colour(tone)}` })));
  fill("#tally-legend", ...tally.map(([tone, label, share]) =>
    make("li", {}, tone === null ? "" : mark(tone), text(label), ": ", make("b", {}, share))));
}

function showNeighbours(chosen, vote) {
  const focused = byId("neighbours").contains(document.activeElement);
  fill("#neighbours tbody", ...chosen.listed.map((neighbour, rank) => {
    const [picked, voting, tone] = [rank === compared, vote.lines[rank] > 0, chosen.voters[rank][2]];
    const line = make(
      "tr",
      { class: `${picked ? "picked" : ""} ${voting ? "" : "out"}` },
      make("th", { scope: "row" }, make("button", { type: "button", "aria-pressed": picked }, neighbour.row)),
      ...(vote.weights ? [make("td", {}, mark(tone), text(neighbour.target))] : []),
      ...(byId("adjusted") ? [make("td", { class: "number" }, (voting && vote.adjustments?.[rank]) || "")] : []),
      make("td", { class: "number" }, neighbour.distance),
      ...(vote.weights ? [bar(voting && vote.weights[rank], `${vote.lines[rank]}%`, tone)] : []),
    );
    line.addEventListener("click", () => {
      compared = rank;
      show();
    });
    return line;
  }));
  if (focused) document.querySelector("#neighbours .picked button").focus();
  fill("#tail", vote.tail ?? "");
}

function showComparison(chosen, neighbour) {
  const cell = (value) => make("td", {}, value === "" ? make("i", { class: "out" }, "empty") : text(value));
  fill("#compared", neighbour.row);
  fill("#theirs", `Row ${neighbour.row}`);
  const lines = neighbour.columns.map(([column, ours, theirs, share]) =>
    make("tr", {}, make("th", { scope: "row" }, text(columns[column])), cell(ours), cell(theirs), bar(share)));
  if (neighbour.rest) {
    const [others, share] = neighbour.rest;
    lines.push(make("tr", { class: "out" }, make("td", { colspan: 3 }, others), bar(share)));
  }
  fill("#comparison tbody", ...lines);
}

function isolate(pressed) {
  const alone = pressed.ariaPressed === "false";
  for (const button of all("[data-tone]")) button.ariaPressed = alone && button === pressed;
  const kept = `#m${pressed.dataset.tone}`;
  for (const row of all("#known use")) row.classList.toggle("aside", alone && row.href.baseVal !== kept);
}

function choose(number) {
  byId("row").value = (number + cases.length) % cases.length;
  compared = 0;
  show();
}

for (const button of all("[data-tone]")) button.addEventListener("click", () => isolate(button));
if (cases.length) {
  fill("#row", ...cases.map(({ name }, value) => make("option", { value }, name)));
  fill("#others", ...cases.map(({ at }, number) => {
    const ring = circle(at, 4.5, "asked");
    ring.addEventListener("click", () => choose(number));
    return ring;
  }));
  byId("k").value = start;
  byId("k").addEventListener("input", show);
  byId("zoom").addEventListener("change", show);
  byId("row").addEventListener("change", () => choose(byId("row").selectedIndex));
  byId("previous").addEventListener("click", () => choose(byId("row").selectedIndex - 1));
  byId("next").addEventListener("click", () => choose(byId("row").selectedIndex + 1));
  for (const link of all("[data-case]")) link.addEventListener("click", () => choose(Number(link.dataset.case)));
  for (const part of all("[data-needs-script]")) part.hidden = false;
  choose(0);
}
