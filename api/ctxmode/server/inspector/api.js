// Calls the service. The key is kept for this tab only.

const KEY = "ctxmode-key";
const PAGE = 1000;

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (token) => sessionStorage.setItem(KEY, token),
  forget: () => sessionStorage.removeItem(KEY),
};

// A browser resolves the segments . and .. however they are escaped, so the service spells them @. and @..
const segment = (name) => (/^\.\.?$/.test(name) ? `@${name}` : encodeURIComponent(name));

const given = (fields) => Object.entries(fields).filter(([, value]) => value != null && value !== "");

async function call(method, path, query, body) {
  const headers = { "Content-Type": "application/json" };
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const url = `${path.map(segment).join("/")}?${new URLSearchParams(given(query))}`;
  let response;
  try {
    response = await fetch(url, { method, headers, body: body && JSON.stringify(Object.fromEntries(given(body))) });
  } catch (cause) {
    throw new Error("The server does not answer. Check that `ctxmode serve` is still running.", { cause });
  }
  if (response.ok) return response.status === 204 ? null : response.json();
  const ours = response.headers.get("Content-Type")?.includes("json") && (await response.json()).error?.message;
  if (response.status === 401) dispatchEvent(new Event("keyneeded"));
  throw Object.assign(new Error(ours || `The server answered ${response.status}.`), { status: response.status });
}

/** The resource at a path, given as unescaped segments. */
export function resource(...path) {
  return {
    at: (...more) => resource(...path, ...more),
    get: (query = {}) => call("GET", path, query),
    post: (body = {}) => call("POST", path, {}, body),
    patch: (body) => call("PATCH", path, {}, body),
    delete: () => call("DELETE", path, {}),
    async all(query = {}) {
      const items = [];
      let after;
      do {
        const page = await call("GET", path, { ...query, after, limit: PAGE });
        items.push(...page.items);
        after = page.next;
      } while (after);
      return items;
    },
  };
}

export const store = resource("v1");
