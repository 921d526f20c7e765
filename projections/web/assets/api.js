const patience = 60_000;

/** Asks the server. If it refuses, the error has the HTTP status as its code. */
export async function get(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { code: response.status });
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
