// Requests to the server that sent the page.

export async function request(path, { json, ...settings } = {}) {
  const token = document.getElementById("token")?.value;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, body: json && JSON.stringify(json), ...settings }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.status === 401) {
    document.getElementById("token-field").hidden = false;
    throw new Error("This server needs its token. Enter it at the top of the page.");
  }
  if (response.status === 403) throw new Error("This address is no longer valid. Open the one that adcast printed when it last started.");
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => ({ error: `The server failed, with status ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// An answer from another model than the one that the page's settings came from is not shown. The page starts afresh.
export async function ask(model, route, json) {
  const path = `v1/models/${encodeURIComponent(model.model)}`;
  const answer = await request(`${path}/${route}`, { method: "POST", json }).catch(async error => {
    const present = await request(path).catch(() => model);
    if (present.checksum === model.checksum) throw error;
    return present;
  });
  if (answer.checksum === model.checksum) return answer;
  dispatchEvent(new Event("model-replaced"));
  throw new Error("The model has been replaced.");
}
