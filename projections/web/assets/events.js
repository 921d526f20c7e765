// The events of a history, each of which opens to what was stored and what it changed.

import { get } from './api.js';
import { clock, count, h, keeping, show, showChanged } from './dom.js';

const atATime = 100;

export function eventList(path, chosen, choose) {
  let lines = [];
  let position = 0;
  let limit = atATime;
  // Elements are kept, so that an event stays open while others arrive.
  const elements = keeping((line) => event(line, path, choose));

  const search = h('input', {
    type: 'search', value: chosen.q, 'aria-label': 'Filter events', placeholder: 'Filter events  ( / )', oninput: () => choose({ q: search.value }),
  });
  const everything = h('input', { type: 'checkbox', checked: chosen.all, onchange: () => choose({ all: everything.checked }) });
  const scope = h('span');
  const list = h('div.events');

  function draw() {
    const words = chosen.q.toLowerCase().split(/\s+/);
    const matched = lines.filter((line) => line.position <= position && (chosen.all || !line.detail)
      && (!chosen.run || line.run === chosen.run) && (!chosen.step || line.step === chosen.step || line.step?.startsWith(`${chosen.step}/`))
      && words.every((word) => `${line.text} ${line.type}`.toLowerCase().includes(word)));
    const shown = matched.slice(-limit).reverse();
    const more = () => {
      limit += atATime;
      draw();
    };
    showChanged(list, [shown, matched.length], () => [
      elements(shown),
      matched.length === 0 && h('p.faint', {}, 'No event matches.'),
      matched.length > limit && h('button', { type: 'button', 'data-key': 'more', onclick: more }, `Show earlier events (${count(matched.length - limit)})`),
    ]);
    showChanged(scope, [chosen.run, chosen.step], () => chosen.run > 0 && h('button.chip', {
      type: 'button', 'aria-pressed': 'true', title: 'Show every run', onclick: () => choose({ run: 0, step: '' }),
    }, `Run ${chosen.run}`, chosen.step && ` · ${chosen.step}`, ' ✕'));
  }

  return {
    node: [h('div.toolbar', {}, search, scope, h('label', {}, everything, 'Show bookkeeping')), list],
    update(...latest) {
      [lines, position] = latest;
      draw();
    },
  };
}

const keyOf = (line) => `${line.position} ${line.index} ${line.type}`;

function event(line, path, choose) {
  const inside = h('div.opened');
  const about = () => h('p.faint', {},
    `${line.type} · ${line.fact ? 'learned' : 'decided'} in record ${line.position} `,
    h('button', { type: 'button', onclick: () => choose({ at: line.position }) }, 'Show the state then'));
  const open = async () => {
    if (!details.open) return;
    try {
      const { stored, diff } = line.type === 'Snapshot' ? {} : await get(`${path()}/events/${line.position}/${line.index}`);
      const changed = (text) => h(`span.${{ '+': 'good', '-': 'bad', '@': 'faint' }[text[0]] ?? 'same'}`, {}, text);
      show(inside, about(), diff && h('pre.diff', {}, diff.trimEnd().split('\n').map(changed)), stored && h('pre', { tabindex: 0 }, stored));
    } catch (error) {
      show(inside, h('p.warning', {}, error.message));
    }
  };
  const details = h(`details.${line.tone ?? 'idle'}`, { ontoggle: open },
    h('summary', { 'data-key': keyOf(line) }, clock(line.time), h('span', {}, line.text), h('span.faint', {}, `#${line.position}`)),
    inside);
  return details;
}
