// One incarnation's page, as it stands or as it stood after any record.

import { get, remember } from './api.js';
import { badge, date, h, nameOf, pageOf, showChanged } from './dom.js';
import { eventList } from './events.js';
import { incarnationList, objectList, targetGrid, whyTree } from './panels.js';
import { planGraph, timeline } from './runs.js';

// What an instance waits for can change with no new record of its own.
const askWhyEvery = 5000;

export function instanceView(key, incarnation, settings, refresh) {
  // at is 0 to follow the newest record, and run is 0 to follow the newest run.
  const chosen = { at: Number(settings.get('at')) || 0, run: Number(settings.get('run')) || 0, step: settings.get('step') ?? '' };
  const choose = (change) => {
    Object.assign(chosen, change);
    remember(pageOf(own.id), chosen);
    refresh();
  };
  const part = Object.fromEntries(['heading', 'why', 'plan', 'timeline', 'targets', 'objects', 'incarnations'].map((name) => [name, h('div', { id: name })]));
  const card = (title, ...content) => h('section.card', { 'aria-label': title }, h('h2', {}, title), content);
  const path = () => `histories/${key}/${incarnation}`;
  const events = eventList(path, choose);
  const targets = card('Targets', part.targets);

  const moveTo = (position) => choose({ at: position >= Number(slider.max) ? 0 : Math.max(position, Number(slider.min)) });
  const slider = h('input', { type: 'range', 'aria-label': 'Point in history', oninput: () => moveTo(slider.valueAsNumber) });
  const place = h('output');
  const latest = h('button', { type: 'button', onclick: () => choose({ at: 0 }) }, 'Latest');
  const history = h('div.card.history', {}, h('h2', {}, 'History'), slider, place, latest);
  const body = h('div', { hidden: true }, part.heading, history, card('Why', part.why), card('Plan', part.plan), h('div.columns', {},
    h('div', {}, card('Timeline', part.timeline), card('Events', events.node)),
    h('div', {}, targets, card('Objects', part.objects), card('Incarnations', part.incarnations))));

  let version, rows, own, lines, moment, loadedHead, loadedAt;
  let why = { position: 0, asked: 0 };

  async function read(status) {
    if (status.version !== version || !own) {
      rows = await get(`histories/${key}`);
      own = rows.find((row) => (incarnation ? row.id.incarnation === incarnation : row.instance.uid === settings.get('uid')));
      if (!own && incarnation) throw new Error('No such history is kept here.');
      own ??= rows[0];
      [version, incarnation] = [status.version, own.id.incarnation];
    }
    if (own.position !== loadedHead) {
      lines = await get(`${path()}/events`);
      loadedHead = own.position;
    }
    const at = chosen.at || own.position;
    if (at !== loadedAt) {
      moment = await get(`${path()}/moment`, { at });
      loadedAt = at;
    }
  }

  // The full answer asks the cluster, so the page does not wait for it.
  async function askWhy(status) {
    const { position } = own;
    if (chosen.at || why.asking || (why.position === position && (status.file || Date.now() - why.asked < askWhyEvery))) return;
    why.asking = true;
    why = { position, ...await get(`${path()}/why`).then((answer) => ({ answer }), (error) => ({ failure: error.message })), asked: Date.now() };
    refresh();
  }

  function draw(status) {
    const { instance } = own;
    const past = moment.position < own.position;
    const now = past ? moment.time : status.now;
    const runs = moment.runs ?? [];
    const run = runs.find(({ number }) => number === chosen.run) ?? runs.at(-1);
    document.title = `${nameOf(instance)} · Reckon`;
    body.hidden = false;

    showChanged(part.heading, [instance, moment.standing.state, moment.standing.attention, moment.summary], () => heading(instance, moment, `api/${path()}/export`));
    Object.assign(slider, { min: lines[0]?.position ?? 1, max: own.position, value: chosen.at || own.position });
    place.textContent = `Record ${moment.position} of ${own.position} · ${date(moment.time)}`;
    slider.setAttribute('aria-valuetext', place.textContent);
    history.classList.toggle('past', past);
    latest.setAttribute('aria-disabled', !past);

    const full = !past && why.position === own.position ? why : {};
    const answer = full.answer ?? moment.why;
    showChanged(part.why, [answer, past && now, full.failure], () => [
      whyTree(answer, past && now),
      full.failure && h('p.faint', {}, `The cause could not be followed any further: ${full.failure}`),
    ]);
    showChanged(part.plan, [run, chosen.run, chosen.step], () => planGraph(run, chosen, choose));
    showChanged(part.timeline, [runs, run, chosen.step, run && !run.ended && now], () => timeline(runs, run, now, chosen, choose));
    events.update(lines, moment.position, chosen);
    const remote = (moment.targets ?? []).filter(({ name }) => name !== 'local');
    targets.hidden = remote.length === 0;
    showChanged(part.targets, remote, () => targetGrid(remote));
    showChanged(part.objects, [moment.objects], () => objectList(moment.objects ?? []));
    showChanged(part.incarnations, rows, () => incarnationList(rows, own));
  }

  return {
    node: [h('nav', {}, h('a', { href: '#/' }, '← Instances')), body],

    async load(status, isShown) {
      await read(status);
      if (!isShown()) return;
      draw(status);
      askWhy(status);
    },

    press(event) {
      const move = { '[': -1, ']': 1 }[event.key];
      if (move && own && event.target.type !== 'search') moveTo((chosen.at || own.position) + move);
    },
  };
}

function heading(instance, { standing, summary }, download) {
  const done = (part) => part?.total > 0 && `${part.done} of ${part.total}`;
  // In a teardown the total is what has yet to go.
  const tally = summary.plan === 'delete' ? (part) => part?.total > 0 && `${part.total} left` : done;
  const facts = {
    Namespace: instance.namespace, Workflow: instance.workflow, UID: instance.uid,
    Steps: done(summary.steps), Resources: tally(summary.resources), Targets: tally(summary.targets),
  };
  return [
    h('div.title', {},
      h('h1', {}, h('span.faint', {}, `${instance.kind}/`), instance.name),
      badge(standing.state, standing.attention),
      h('a.button', { href: download, download: true, 'data-key': 'download' }, 'Download JSON')),
    h('dl.facts', {}, Object.entries(facts).map(([name, value]) => value && h('div', {}, h('dt', {}, name), h('dd', {}, value)))),
  ];
}
