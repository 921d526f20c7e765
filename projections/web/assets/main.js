// Routing, the theme, and the poll that keeps a view live.

import { get, serial } from './api.js';
import { date, h, show, showChanged, tick } from './dom.js';
import { instanceView } from './instance.js';
import { listView } from './list.js';

const pollEvery = 1000;
const main = document.querySelector('main');

let view;
let status = { loading: true, now: new Date() };
let unreachable = false;
let failure = '';

const refresh = serial(async () => {
  const asked = view;
  try {
    await asked.load(status, () => asked === view);
    failure = '';
  } catch (error) {
    failure = asked === view && !status.loading ? error.message : '';
  }
  showStatus();
});

function showStatus() {
  const warnings = unreachable ? ['Reckon does not answer, so this page may be out of date. Is reckon ui still running?'] : [
    status.noWorker && 'No worker is running, so nothing will change and this page may be out of date. Start reckon serve.',
    status.problem,
    failure,
  ];
  showChanged(document.getElementById('warnings'), warnings, () => warnings.map((text) => text && h('p.warning', {}, text)));

  let source = ['good', 'Live'];
  if (status.file) source = ['idle', `${status.file}, exported ${date(status.now)}`];
  else if (unreachable || status.problem) source = ['bad', 'Not live'];
  else if (status.loading) source = ['busy', 'Reading histories…'];
  showChanged(document.getElementById('source'), source, () => h(`span.badge.${source[0]}`, {}, source[1]));
  tick(status.now);
}

async function poll() {
  if (!document.hidden) {
    try {
      status = await get('status');
      unreachable = false;
      refresh();
    } catch {
      unreachable = true;
    }
    showStatus();
  }
  setTimeout(poll, pollEvery);
}

function route() {
  const [, key, incarnation, query] = location.hash.match(/^#\/([0-9a-f]+)?(?:\/([0-9a-f-]+))?(?:\?(.*))?$/) ?? [];
  const settings = new URLSearchParams(query);
  view = key ? instanceView(key, incarnation, settings, refresh) : listView(settings, refresh);
  failure = '';
  show(main, view.node);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.getElementById('theme').textContent = theme === 'dark' ? 'Light theme' : 'Dark theme';
}

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const chooseTheme = () => setTheme(localStorage.getItem('theme') ?? (prefersDark.matches ? 'dark' : 'light'));
prefersDark.addEventListener('change', chooseTheme);
document.getElementById('theme').addEventListener('click', () => {
  localStorage.setItem('theme', document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark');
  chooseTheme();
});

addEventListener('hashchange', () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  refresh();
});

addEventListener('keydown', (event) => {
  // Many layouts need Alt, or Ctrl with Alt, to type a bracket.
  if (event.metaKey || (event.ctrlKey && !event.altKey)) return;
  if (event.key === '/' && event.target.type !== 'search') {
    event.preventDefault();
    main.querySelector('input[type=search]')?.focus();
  } else {
    view.press(event);
  }
});

chooseTheme();
route();
poll();
