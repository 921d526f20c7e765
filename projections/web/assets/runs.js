// A run's plan as a graph, and the timeline of all runs.

import { badge, date, duration, h, svg, tone } from './dom.js';

const box = { width: 140, height: 52, across: 36, down: 14 };
const marks = { Succeeded: '✓', Failed: '✕', Running: '●', Skipped: '–' };

// Choosing a step, or choosing it again, turns the filter on the events on or off.
const stepButton = (run, step, chosen, choose) => {
  const pressed = chosen.run === run.number && chosen.step === step.name;
  return {
    type: 'button', 'data-key': `${run.number} ${step.name}`, 'aria-pressed': String(pressed),
    title: [step.name, step.phase, step.message].filter(Boolean).join(': '),
    onclick: () => choose(pressed ? { step: '' } : { run: run.number, step: step.name }),
  };
};

/** Puts each step one column after the last that it waits for, and leaves out the waits that others imply. */
function layOut(steps) {
  const nodes = new Map(steps.map((step) => [step.name, { step }]));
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
  const tallest = Math.max(...columns.map((column) => column.length));
  for (const column of columns) {
    column.forEach((node, row) => {
      node.x = node.column * (box.width + box.across);
      node.y = (row + (tallest - column.length) / 2) * (box.height + box.down);
    });
  }
  return { nodes: columns.flat(), width: columns.length * (box.width + box.across) - box.across, height: tallest * (box.height + box.down) - box.down };
}

export function planGraph(run, chosen, choose) {
  if (!run) return h('p.faint', {}, 'No run has started.');
  const caption = h('p', {}, h('b', {}, run.plan), h('span.faint', {}, ` · run ${run.number}`, run.cause && ` · ${run.cause}`));
  if (!run.steps) return caption;
  const { nodes, width, height } = layOut(run.steps);
  const edge = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + box.width, from.y + box.height / 2, to.x, to.y + box.height / 2];
    const bend = x2 - box.across / 2;
    return svg('path', { class: tone(from.step.phase), d: `M${x1} ${y1}H${x2 - box.across}C${bend} ${y1} ${bend - 6} ${y2} ${x2 - 2} ${y2}m-5 -4l5 4l-5 4` });
  };
  const size = (across, down) => ({ width: `${across}px`, height: `${down}px` });
  return [caption, h('div.graph', { style: size(width, height) },
    svg('svg', { width, height, 'aria-hidden': 'true' }, nodes.map((node) => node.after.map((from) => edge(from, node)))),
    nodes.map(({ step, x, y }) => h(`button.node.${tone(step.phase)}`,
      { ...stepButton(run, step, chosen, choose), style: { left: `${x}px`, top: `${y}px`, ...size(box.width, box.height) } },
      h('b', {}, h('i', { 'aria-hidden': 'true' }, marks[step.phase] ?? '○'), step.name),
      h('span', {}, step.phase === 'Succeeded' || step.phase === 'Pending' ? step.verb || 'built in' : step.phase.toLowerCase(), step.attempt > 1 && ` · try ${step.attempt}`))))];
}

/** Lists the runs, the newest first, with a bar for each step of the one that is shown. */
export function timeline(runs, shown, now, chosen, choose) {
  if (runs.length === 0) return h('p.faint', {}, 'No run has started.');
  return h('ol.runs', {}, runs.toReversed().map((run) => h('li', {},
    h('button.run', {
      type: 'button', 'data-key': `run ${run.number}`, 'aria-expanded': String(run === shown),
      onclick: () => choose({ run: run.number === chosen.run ? 0 : run.number, step: '' }),
    },
    h('span', {}, h('b', {}, `Run ${run.number} · ${run.plan}`), h('span.faint', {}, ` ${run.cause}`)),
    badge(run.phase), h('time', { datetime: run.started }, date(run.started)), h('span.length', {}, duration(run.started, run.ended ?? now))),
    run === shown && run.steps?.map((step) => stepBar(run, step, run.ended ?? now, stepButton(run, step, chosen, choose))))));
}

function stepBar(run, step, end, button) {
  const whole = Math.max(1, new Date(end) - new Date(run.started));
  const percent = (time) => Math.min(100, Math.max(0, (100 * (new Date(time) - new Date(run.started))) / whole));
  const from = step.started ?? step.ended;
  const to = step.ended ?? end;
  return h(`button.step.${tone(step.phase)}`, button,
    h('span', {}, step.name),
    h('span.track', {}, from && h('span', { style: { left: `${percent(from)}%`, width: `${percent(to) - percent(from)}%` } })),
    h('span.faint', {}, step.phase),
    h('span.length', {}, from && duration(from, to)));
}
