const patience = 60_000;

export async function get(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Makes a function that runs work one at a time. Calls made meanwhile become one more run. */
export function serial(work) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

/** Keeps a view's settings in the address, so that it can be shared, without adding to the browser's history. */
export function remember(path, settings) {
  const query = new URLSearchParams(Object.entries(settings).filter(([, value]) => value)).toString();
  const hash = query ? `${path}?${query}` : path;
  if (hash !== location.hash) history.replaceState(null, '', hash);
}
