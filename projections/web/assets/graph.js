// A run's plan as a graph.

import { h, svg, tone } from './dom.js';
import { stepButton } from './runs.js';

// In pixels. A name is broken at a hyphen or a slash once it is wider than a line.
const box = { width: 132, height: 52, line: 170, lineHeight: 20, around: 42, across: 30, down: 14 };
const marks = { Succeeded: '✓', Failed: '✕', Running: '●', 'Needs approval': '?', Skipped: '–', Parked: '‖', Interrupted: '–' };

const ruler = document.createElement('canvas').getContext('2d');

function widthOf(text) {
  const { fontSize, fontFamily } = getComputedStyle(document.body);
  ruler.font = `600 ${fontSize} ${fontFamily}`;
  return Math.ceil(ruler.measureText(text).width);
}

function linesOf(name) {
  const lines = [];
  for (const word of name.split(/(?<=[-/])/)) {
    if (lines.length > 0 && widthOf(lines.at(-1) + word) <= box.line) lines[lines.length - 1] += word;
    else lines.push(word);
  }
  return lines;
}

/** Puts each step one column after the last that it waits for, and leaves out the waits that others imply. */
function columnsOf(steps) {
  const nodes = new Map(steps.map((step) => [step.name, { step, lines: linesOf(step.name) }]));
  const columns = [];
  const place = (node) => {
    if (node.earlier) return node;
    node.earlier = new Set();
    const after = (node.step.after ?? []).filter((name) => nodes.has(name)).map((name) => place(nodes.get(name)));
    after.forEach((other) => [other, ...other.earlier].forEach((one) => node.earlier.add(one)));
    node.after = after.filter((one) => !after.some((other) => other.earlier.has(one)));
    node.column = Math.max(-1, ...after.map((other) => other.column ?? -1)) + 1;
    (columns[node.column] ??= []).push(node);
    return node;
  };
  nodes.forEach(place);
  return columns;
}

/** Makes each box large enough for its whole name. */
function layOut(steps) {
  const columns = columnsOf(steps);
  const heightOf = (node) => box.height + (node.lines.length - 1) * box.lineHeight;
  const stacked = (column) => column.reduce((sum, node) => sum + heightOf(node) + box.down, -box.down);
  const height = Math.max(...columns.map(stacked));
  let x = 0;
  for (const column of columns) {
    const width = Math.max(box.width, ...column.flatMap((node) => node.lines.map((line) => widthOf(line) + box.around)));
    let y = (height - stacked(column)) / 2;
    for (const node of column) {
      Object.assign(node, { x, y, width, height: heightOf(node) });
      y += node.height + box.down;
    }
    x += width + box.across;
  }
  return { nodes: columns.flat(), width: x - box.across, height };
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width, from.y + from.height / 2, to.x, to.y + to.height / 2];
  const bend = x2 - box.across / 2;
  return svg('path', { class: tone(from.step.phase), d: `M${x1} ${y1}H${x2 - box.across}C${bend} ${y1} ${bend - 6} ${y2} ${x2 - 2} ${y2}m-5 -4l5 4l-5 4` });
}

function captionOf(step) {
  if (step.phase === 'Succeeded' || step.phase === 'Pending') return [step.verb || 'built in', step.attempt > 1 && ` · try ${step.attempt}`];
  if (step.items) return `${step.items.done} of ${step.items.total} done`;
  return [step.phase.toLowerCase(), step.attempt > 1 && ` · try ${step.attempt}`];
}

export function planGraph(run, chosen, choose) {
  const { nodes, width, height } = layOut(run.steps);
  const size = (across, down) => ({ width: `${across}px`, height: `${down}px` });
  return h('div.graph', { style: size(width, height) },
    svg('svg', { width, height, 'aria-hidden': 'true' }, nodes.map((node) => node.after.map((from) => edge(from, node)))),
    nodes.map(({ step, lines, x, y, ...node }) => h(`button.node.${tone(step.phase)}`,
      { ...stepButton(run, step, chosen, choose), style: { left: `${x}px`, top: `${y}px`, ...size(node.width, node.height) } },
      h('i', { 'aria-hidden': 'true' }, marks[step.phase] ?? '○'),
      lines.map((line) => h('b', {}, line)),
      h('span', {}, captionOf(step)))));
}
