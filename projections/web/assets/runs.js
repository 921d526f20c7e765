// How runs and their steps stand, and the timeline of all runs.

import { badge, date, duration, h, tone } from './dom.js';

const unfinished = ({ phase }) => phase === 'Running' || phase === 'Parked';

// The engine leaves a step as it was when its run stopped, and keeps the time of an end that a retry has undone.
const stepPhases = {
  Parked: { Running: 'Parked' },
  Failed: { Running: 'Interrupted' },
  Superseded: { Running: 'Interrupted', Pending: 'Not run' },
};

const phaseOf = (step, run) => stepPhases[run.phase]?.[step.phase] ?? (step.phase === 'Running' && step.asks ? 'Needs approval' : step.phase);

/** Gives a moment's runs, with what each step is really doing. */
export function runsOf(moment) {
  return (moment.runs ?? []).map((run) => ({
    ...run,
    ended: unfinished(run) ? undefined : run.ended,
    steps: (run.steps ?? []).map((step) => ({
      ...step, phase: phaseOf(step, run), ended: unfinished(step) ? undefined : step.ended,
    })),
  }));
}

/** Is the active run; or else one that waits for its turn, one whose failure still counts, or the last to be active. */
export function currentRun(runs, summary) {
  return runs.find(({ phase }) => phase === 'Running') ?? runs.findLast(unfinished)
    ?? runs.find(({ number }) => summary.failures?.some(({ run }) => run === number))
    ?? runs.find(({ number }) => number === summary.run) ?? runs.at(-1);
}

export function currentStep({ steps }) {
  return ['Failed', 'Needs approval', 'Running', 'Parked', 'Interrupted'].map((phase) => steps.find((step) => step.phase === phase && !step.items)).find(Boolean);
}

export function runCaption(run) {
  const steps = run.steps.filter(({ name }) => !name.startsWith('(') && !name.includes('/'));
  const done = steps.filter(({ phase }) => phase === 'Succeeded' || phase === 'Skipped');
  return [
    h('span', {}, h('b', {}, run.plan),
      h('span.faint', {}, ` · run ${run.number}`, run.cause && ` · ${run.cause}`, done.length > 0 && ` · ${done.length} of ${steps.length} steps`)),
    badge(run.phase),
  ];
}

// Choosing a step, or choosing it again, turns the filter on the events on or off.
export const stepButton = (run, step, chosen, choose) => {
  const pressed = chosen.run === run.number && chosen.step === step.name;
  return {
    type: 'button', 'data-key': `${run.number} ${step.name}`, 'aria-pressed': String(pressed),
    title: [step.name, step.phase, step.message].filter(Boolean).join(': '),
    onclick: () => choose(pressed ? { step: '' } : { run: run.number, step: step.name }),
  };
};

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
    run === shown && run.steps.map((step) => stepBar(run, step, run.ended ?? now, stepButton(run, step, chosen, choose))))));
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
