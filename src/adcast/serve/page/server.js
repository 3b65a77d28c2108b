// Requests to the server that sent the page.

export async function get(path, request = {}) {
  const token = document.getElementById("token").value;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/models${path}`, { headers, ...request }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.status === 401) {
    document.getElementById("token-field").hidden = false;
    throw new Error("This server needs its token. Enter it at the top of the page.");
  }
  const answer = await response.json().catch(() => ({ error: `The server failed, with status ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function ask(model, route, body) {
  return get(`/${encodeURIComponent(model.model)}/${route}`, { method: "POST", body: JSON.stringify(body) });
}
