import { registryOf, type RegistryProblem } from "@baton/core";

type Explained = RegistryProblem & { next: string };

const denied = (what: string, next: string): Explained => ({ kind: "denied", what, next });
const missing = (what: string, next: string): Explained => ({ kind: "missing", what, next });
const unavailable = (what: string, next: string): Explained => ({ kind: "unavailable", what, next });

/** Says what a registry's error means, and what to do about it. `reason` is what the engine passed on. */
export function registryProblem(image: string, reason: string, loggedIn: boolean): Explained {
  const registry = registryOf(image);
  const login = registry === "docker.io" ? "`docker login`" : `\`docker login ${registry}\``;
  if (/toomanyrequests|too many requests|rate limit/i.test(reason))
    return unavailable(`${registry} is limiting requests`, `Wait, or run ${login} and deploy again.`);
  if (/x509|HTTP response to HTTPS client/.test(reason)) {
    const next = `Put its CA in /etc/docker/certs.d/${registry}/, or list it under insecure-registries in daemon.json.`;
    return unavailable(`the engine does not trust ${registry} (${reason})`, next);
  }
  if (/dial tcp|proxyconnect|timeout|deadline exceeded|no answer|connection re(set|fused)/i.test(reason))
    return unavailable(`${registry} cannot be reached (${reason})`, "Check the name and the node's network.");
  if (/unauthorized|denied|no basic auth|authentication required|forbidden/i.test(reason)) {
    const next = `Check the name, or run ${login}`;
    if (!loggedIn) return denied(`${registry} has no such image, or asks for a login`, `${next}.`);
    const what = `${registry} refused the login, or has no such image`;
    return denied(what, `${next} again and then \`baton registry login STACK\`.`);
  }
  if (/no matching manifest/.test(reason)) return missing(reason, "Push it for this node's platform too.");
  if (/manifest unknown|name unknown|not found/i.test(reason))
    return missing(`${registry} does not have it (${reason})`, "Check its name and tag, or build or push it.");
  return unavailable(reason, "Check the registry, or push the image again.");
}
