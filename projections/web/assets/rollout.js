// A Workflow's latest rollout, and the links to each from the list.

import { listAddress } from './address.js';
import { get } from './api.js';
import { badge, clock, count, h, pageOf, progress, showChanged, tone } from './dom.js';
import { whyTree } from './panels.js';

const words = { RolledOut: 'Rolled out', Approval: 'Needs approval', Window: 'Waits for its window' };

const toneOf = ({ state, reason }) => (['Approval', 'Paused', 'Window'].includes(reason) ? 'pending' : tone(state));

const badges = (rollout) => h('span.badges', {},
  h(`span.badge.${toneOf(rollout)}`, {}, words[rollout.reason] ?? rollout.reason),
  rollout.suspended && rollout.reason !== 'Suspended' && badge('Suspended'));

const tally = ({ total, updated, failed, pinned }) =>
  [`${count(updated)} of ${count(total)} updated`, failed > 0 && `${count(failed)} failed`, pinned > 0 && `${count(pinned)} pinned`].filter(Boolean).join(', ');

export const rolloutPageOf = (workflow) => `#/workflow/${encodeURIComponent(workflow)}`;

/** Those that are over are reached by an instance's revision, unless there is nothing else to show. */
export function rolloutLinks(rollouts, showsAll) {
  const shown = rollouts.filter(({ reason, suspended }) => showsAll || reason !== 'RolledOut' || suspended);
  return shown.length > 0 && h('ul.rollouts', { 'aria-label': 'Rollouts' }, shown.map((rollout) => h('li.card', {},
    h('a', { href: rolloutPageOf(rollout.workflow), 'data-key': `rollout ${rollout.workflow}` }, h('span.faint', {}, 'Workflow/'), h('b', {}, rollout.workflow)),
    badges(rollout),
    h('span.faint', {}, tally(rollout.instances)))));
}

export function rolloutView(workflow) {
  document.title = `Workflow/${workflow} · Reckon`;
  const part = Object.fromEntries(['heading', 'why', 'waves', 'story'].map((name) => [name, h('div', { id: name })]));
  const card = (title, content) => h('section.card', { 'aria-label': title }, h('h2', {}, title), content);
  const body = h('div', { hidden: true }, part.heading, card('Why', part.why), h('div.columns', {}, part.waves, card('Events', part.story)));
  let version, rollout;
  return {
    node: [h('nav', {}, h('a', { href: listAddress() }, '← Instances')), body],

    async read(status) {
      if (status.version === version && rollout) return;
      rollout = await get(`rollouts/${encodeURIComponent(workflow)}`);
      version = status.version;
    },

    draw() {
      body.hidden = false;
      const { why, waves, unplaced, events, ...brief } = rollout;
      showChanged(part.heading, brief, () => heading(brief));
      showChanged(part.why, why, () => whyTree(why, false));
      showChanged(part.waves, [waves, unplaced], () => [waves.map(wave), unplaced.length > 0 && card('Instances', byPhase(unplaced))]);
      showChanged(part.story, events, () => h('ul.story', {}, events.toReversed().map((line) =>
        h(`li.${line.tone ?? 'plain'}`, {}, clock(line.time), h('span', {}, line.text)))));
    },

    press() {},
  };
}

function heading(rollout) {
  const { workflow, number, revision, stable, instances, state } = rollout;
  const facts = { Rollout: number, Revision: revision, From: stable !== revision && stable, Instances: tally(instances) };
  const due = instances.total - instances.pinned;
  return [
    h('div.title', {}, h('h1', {}, h('span.faint', {}, 'Workflow/'), workflow), badges(rollout)),
    h('dl.facts', {}, Object.entries(facts).map(([name, value]) => value && h('div', {}, h('dt', {}, name), h('dd', {}, value)))),
    progress(due > 0 ? (100 * instances.updated) / due : 100, state),
  ];
}

function wave({ number, policy, progress: { approval, verdict, passed }, current, phases }) {
  return h('section.card.wave', { 'aria-label': `Wave ${number}`, 'aria-current': current && 'step' },
    h('h2', {}, `Wave ${number}`),
    h('p.faint', {}, [policy, approval === 'Asked' && 'waits for approval', verdict, passed && 'the pause is over'].filter(Boolean).join(' · ')),
    byPhase(phases));
}

function byPhase(phases) {
  return phases.map(({ phase, count: all, named }) => h('div.phase', {},
    h('div', {}, badge(phase), ' ', h('span.faint', {}, count(all))),
    h('ul', {},
      named.map(({ name, note, id }) => h('li', {},
        id ? h('a', { href: pageOf(id), 'data-key': id.incarnation }, name) : name,
        note && h('span.faint', {}, ` ${note}`))),
      all > named.length && h('li.faint', {}, `and ${count(all - named.length)} more; reckon status -o yaml lists them all`))));
}
