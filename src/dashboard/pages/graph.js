// The steps of a workflow as a graph. The daemon says where each stands, and at what height each edge crosses a column.

import { link } from "./address.js";
import { h } from "./dom.js";
import { table } from "./parts.js";
import { SIGNS, TROUBLE_FIRST, badge, share, stateName } from "./status.js";
import { say } from "./words.js";

const BETWEEN_COLUMNS = 56;
const MARGIN = 3;
const PADDING = 12;
const NARROWEST_BOX = 130;
/** As the style sheet has them. */
const NAME_FONT = "600 14px system-ui, sans-serif";
const STATE_FONT = "12px system-ui, sans-serif";

/**
 * @param {Data} stage
 * @returns {{status: Status, summary: string}}
 */
export function standing({ jobs, when }) {
  const counts = {};
  for (const { status } of jobs) counts[status] = (counts[status] ?? 0) + 1;
  const status = TROUBLE_FIRST.find((candidate) => counts[candidate]);
  const hasFailed = status === "failed" || status === "crashed";
  const parts = [
    (jobs.length === 1 || !hasFailed) && stateName(status),
    jobs.length > 1 && (hasFailed || counts[status] < jobs.length) && share(counts),
    when !== "success" && say(`when-${when}`),
  ];
  return { status, summary: parts.filter(Boolean).join(" · ") };
}

/**
 * Each column is as wide as its longest text, so that no name is cut.
 * @param {Data[]} stages
 * @param {Data[]} boxes
 * @returns {{left: number, right: number}[]}
 */
function columnsOf(stages, boxes) {
  const pen = document.createElement("canvas").getContext("2d");
  const measure = (/** @type {string} */ text, /** @type {string} */ font) => Object.assign(pen, { font }).measureText(text).width;
  const widths = [];
  stages.forEach((stage, at) => {
    const text = Math.max(measure(`${SIGNS.failed} ${stage.name}`, NAME_FONT), measure(standing(stage).summary, STATE_FONT));
    widths[boxes[at].column] = Math.max(widths[boxes[at].column] ?? NARROWEST_BOX, Math.ceil(text) + 2 * PADDING);
  });
  let right = MARGIN - BETWEEN_COLUMNS;
  return widths.map((width) => {
    const left = right + BETWEEN_COLUMNS;
    right = left + width;
    return { left, right };
  });
}

/**
 * It bends only between columns, and goes straight through each in its lane.
 * @param {Data} edge
 * @param {Data[]} boxes
 * @param {{left: number, right: number}[]} columns
 */
function pathOfEdge({ from, to, lanes }, boxes, columns) {
  const first = boxes[from].column;
  const heights = [boxes[from].middle, ...lanes, boxes[to].middle];
  const stretches = heights.slice(1).map((height, at) => {
    const { left, right } = columns[first + at + 1];
    const bend = left - BETWEEN_COLUMNS / 2;
    return `C${bend} ${heights[at]} ${bend} ${height} ${left} ${height}${at < lanes.length ? `H${right}` : ""}`;
  });
  const arrow = "m-7 -4l7 4l-7 4";
  return `M${columns[first].right} ${heights[0]}${stretches.join("")}${arrow}`;
}

/**
 * For a workflow that is too large to draw.
 * @param {string} path
 * @param {Data[]} stages
 */
function stepTable(path, stages) {
  return table(stages.map((stage, at) => ({ ...stage, at })), ({ at }) => at, {
    step: ({ name, at }) => h("a", { href: link(path, { step: at }) }, name),
    status: (stage) => [badge(standing(stage).status), h("small.line", {}, standing(stage).summary)],
    after: ({ after }) => after.map((at) => stages[at].name).join(", "),
  });
}

/**
 * @param {string} batch
 * @param {Data[]} stages
 * @param {Data} layout
 * @param {number} chosen
 */
export function graph(batch, stages, { boxes, edges, box_height: height }, chosen) {
  const path = `batches/${batch}`;
  if (boxes.length !== stages.length) return stepTable(path, stages);
  const columns = columnsOf(stages, boxes);
  const lines = edges.map((edge) => h(`path.edge.when-${stages[edge.to].when}`, { d: pathOfEdge(edge, boxes, columns) }));
  const nodes = stages.map((stage, at) => {
    const { status, summary } = standing(stage);
    const { left, right } = columns[boxes[at].column];
    const top = boxes[at].middle - height / 2;
    const after = stage.after.length > 0 && `${say("after")} ${stage.after.map((earlier) => stages[earlier].name).join(", ")}`;
    return h(`a.node.${status}`, { href: link(path, { step: at }), "aria-current": at === chosen && "step" },
      h("title", {}, [stage.name, summary, after].filter(Boolean).join(" · ")),
      h("rect", { x: left, y: top, width: right - left, height, rx: 8 }),
      h("text.name", { x: left + PADDING, y: top + 23 }, `${SIGNS[status]} ${stage.name}`),
      h("text", { x: left + PADDING, y: top + 43 }, summary));
  });
  const heights = [...boxes.flatMap(({ middle }) => [middle - height / 2, middle + height / 2]), ...edges.flatMap(({ lanes }) => lanes)];
  const top = Math.min(...heights) - MARGIN;
  const extent = { width: columns.at(-1).right + MARGIN, height: Math.max(...heights) + MARGIN - top };
  return h("div.graph.card", {}, h("svg", { ...extent, viewBox: `0 ${top} ${extent.width} ${extent.height}` }, lines, nodes));
}
