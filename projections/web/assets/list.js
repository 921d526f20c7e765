// The list of instances. The server filters and pages it, so its size makes no difference here.

import { remember } from './address.js';
import { get } from './api.js';
import { age, concernsOf, count, h, keeping, pageOf, progress, showChanged, standingBadges, tone } from './dom.js';
import { rolloutLinks, rolloutPageOf } from './rollout.js';

export function listView(settings, refresh) {
  document.title = 'Instances · Reckon';
  const chosen = { q: settings.get('q') ?? '', state: settings.get('state') ?? '', page: settings.get('page') ?? '' };
  const choose = (change) => {
    Object.assign(chosen, { page: '' }, change);
    remember('#/', chosen);
    refresh();
  };
  const search = h('input', {
    type: 'search', value: chosen.q, 'aria-label': 'Filter instances', placeholder: 'Filter by name or message  ( / )',
    oninput: () => choose({ q: search.value }),
  });
  const states = h('div.chips', { role: 'group', 'aria-label': 'State' });
  const underWay = h('div');
  const rows = h('tbody');
  const footer = h('div.pager');
  const headings = ['Instance', 'Namespace', 'State', 'Plan', 'Message', 'Revision', 'Changed'];

  const chip = (state, number) => h(`button.chip.${tone(state)}`, {
    type: 'button', 'data-key': `state ${state}`, 'aria-pressed': String(chosen.state === state), onclick: () => choose({ state }),
  }, { '': 'All', Attention: 'Needs attention' }[state] ?? state, h('b', {}, count(number)));

  const turn = (label, page, list) => h('button', {
    type: 'button', 'data-key': label, disabled: page < 1 || page > list.pages,
    onclick: () => {
      choose({ page });
      scrollTo(0, 0);
    },
  }, label);

  const elements = keeping(row);
  let loaded, list, rollouts;
  return {
    node: [
      h('h1', {}, 'Instances'),
      underWay,
      h('div.toolbar', {}, search, states),
      h('div.card.flush', {}, h('table.instances', {}, h('thead', {}, h('tr', {}, headings.map((text) => h('th', { scope: 'col' }, text)))), rows)),
      footer,
    ],

    async read(status) {
      const wanted = JSON.stringify([status.version, status.loading, chosen]);
      if (wanted === loaded) return;
      [list, rollouts] = await Promise.all([get('instances', chosen), get('rollouts')]);
      loaded = wanted;
    },

    draw(status) {
      showChanged(states, [list.found, list.tallies, chosen.state], () => [
        chip('', list.found),
        list.tallies.map((tally) => chip(tally.state, tally.count)),
      ]);
      showChanged(underWay, [rollouts, list.total], () => rolloutLinks(rollouts, list.total === 0));
      const latest = new Map(rollouts.map(({ workflow, revision }) => [workflow, revision]));
      const shown = list.rows.map((one) => ({ ...one, latest: latest.get(one.instance.workflow) }));
      const nothing = emptyText(list, status);
      showChanged(rows, [shown, nothing], () => (nothing ? h('tr', {}, h('td.empty', { colspan: headings.length }, nothing)) : elements(shown)));
      showChanged(footer, [list.matched, list.total, list.page, list.pages], () => [
        h('span', { role: 'status' }, `${count(list.matched)} of ${count(list.total)}`),
        list.pages > 1 && [turn('Previous', list.page - 1, list), `Page ${list.page} of ${count(list.pages)}`, turn('Next', list.page + 1, list)],
      ]);
    },

    press(event) {
      const links = [search, ...rows.querySelectorAll('td:first-child a')];
      const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (move && links.includes(event.target)) {
        event.preventDefault();
        links[links.indexOf(event.target) + move]?.focus();
      }
    },
  };
}

function emptyText(list, status) {
  if (list.matched > 0) return '';
  if (status.loading) return 'Reading histories…';
  if (list.total > 0) return 'No instance matches.';
  if (status.namespace) return `No instances in namespace ${status.namespace}.`;
  return status.file ? 'The file has no history of an instance.' : 'No instances yet. Apply a Workflow and an instance of it, and it appears here.';
}

function row({ id, instance, message, plan, phase, percent, revision, latest, changed, ...standing }) {
  return h('tr', {},
    h('td', {}, h('a', { href: pageOf(id), 'data-key': id.incarnation, title: `workflow ${instance.workflow}` },
      h('span.faint', {}, `${instance.kind}/`), h('b', {}, instance.name))),
    h('td', {}, instance.namespace),
    h('td', {}, standingBadges(standing)),
    h('td', {}, plan && h('div.planned', {}, h('span', {}, plan),
      progress(percent, standing.state, concernsOf(standing)), h('span.faint', {}, phase === 'Failed' ? 'failed' : `${percent}%`))),
    h('td.message', {}, message),
    h('td.revision', {}, revision && revisionOf(id, instance, revision, latest)),
    h('td.faint', {}, age(changed)));
}

/** Latest is undefined if the Workflow's rollout is not here. */
function revisionOf(id, { workflow }, revision, latest) {
  const hash = h('code', { title: revision }, revision.slice(0, 8));
  if (!latest) return hash;
  return h('a', { href: rolloutPageOf(workflow), 'data-key': `revision ${id.incarnation}` }, hash, revision !== latest && h('span.faint', {}, 'not the latest'));
}
