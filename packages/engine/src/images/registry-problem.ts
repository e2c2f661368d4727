import { registryOf, type RegistryProblem } from "@baton/core";

/** Says what a registry's error means, and what to do about it. `reason` is what the engine passed on. */
export function registryProblem(image: string, reason: string, loggedIn: boolean): RegistryProblem & { next: string } {
  const registry = registryOf(image);
  const login = registry === "docker.io" ? "`docker login`" : `\`docker login ${registry}\``;
  if (/toomanyrequests|too many requests|rate limit/i.test(reason)) {
    return {
      kind: "unavailable",
      what: `${registry} is limiting requests`,
      next: `Wait, or run ${login} and deploy again.`,
    };
  }
  if (/x509|HTTP response to HTTPS client/.test(reason)) {
    return {
      kind: "unavailable",
      what: `the engine does not trust ${registry} (${reason})`,
      next: `Put its CA in /etc/docker/certs.d/${registry}/, or list it under insecure-registries in daemon.json.`,
    };
  }
  if (/dial tcp|proxyconnect|timeout|deadline exceeded|no answer|connection re(set|fused)/i.test(reason)) {
    return {
      kind: "unavailable",
      what: `${registry} cannot be reached (${reason})`,
      next: "Check the name and the node's network.",
    };
  }
  if (/unauthorized|denied|no basic auth|authentication required|forbidden/i.test(reason)) {
    return loggedIn
      ? {
          kind: "denied",
          what: `${registry} refused the login, or has no such image`,
          next: `Check the name, or run ${login} again and then \`baton registry login STACK\`.`,
        }
      : {
          kind: "denied",
          what: `${registry} has no such image, or asks for a login`,
          next: `Check the name, or run ${login}.`,
        };
  }
  if (/no matching manifest/.test(reason))
    return { kind: "missing", what: reason, next: "Push it for this node's platform too." };
  if (/manifest unknown|name unknown|not found/i.test(reason)) {
    return {
      kind: "missing",
      what: `${registry} does not have it (${reason})`,
      next: "Check its name and tag, or build or push it.",
    };
  }
  return { kind: "unavailable", what: reason, next: "Check the registry, or push the image again." };
}
