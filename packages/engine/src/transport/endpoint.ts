export type ParsedEndpoint =
  | { kind: "unix"; path: string }
  /** With no `port`, it is Docker's usual one: 2376 with TLS, else 2375. */
  | { kind: "tcp"; host: string; port?: number }
  /** `path` is the engine's socket on that host. A missing port or user is left to ssh's configuration. */
  | { kind: "ssh"; host: string; port?: number; user?: string; path?: string };

export type EndpointCheck = ({ ok: true } & ParsedEndpoint) | { ok: false; problem: string };

export const defaultSocket = "/var/run/docker.sock";
const forms = "unix:///var/run/docker.sock, tcp://HOST:2376 or ssh://USER@HOST";

const wrong = (problem: string): EndpointCheck => ({ ok: false, problem });

/** A problem never quotes the endpoint, which may hold a password. */
export function checkEndpoint(endpoint: string): EndpointCheck {
  if (endpoint.length > 1024 || /\p{Cc}/u.test(endpoint)) {
    return wrong(`The endpoint is too long or has control characters. Write it as ${forms}.`);
  }
  if (endpoint.startsWith("unix://")) {
    const path = endpoint.slice("unix://".length) || defaultSocket;
    return path.startsWith("/")
      ? { ok: true, kind: "unix", path }
      : wrong("A unix:// endpoint needs an absolute path, as in unix:///var/run/docker.sock.");
  }
  if (!/^(tcp|ssh):\/\//.test(endpoint)) return wrong(`The endpoint's scheme is unknown. Write it as ${forms}.`);

  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (!url || !/^([\w.-]+|\[[\da-f:.]+\])$/i.test(url.hostname) || url.port === "0" || url.search || url.hash) {
    return wrong(`The endpoint has no valid host and port. Write it as ${forms}.`);
  }
  if (url.password) return wrong("An endpoint cannot hold a password. Use an ssh key or TLS certificates.");
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const port = url.port ? Number(url.port) : undefined;
  const path = url.pathname.length > 1 ? url.pathname : undefined;

  if (url.protocol === "tcp:") {
    if (url.username || path) return wrong("A tcp:// endpoint takes only a host and a port, as in tcp://HOST:2376.");
    return { ok: true, kind: "tcp", host, port };
  }
  const user = url.username.replaceAll("%40", "@");
  if (!/^[\w.@-]*$/.test(user) || host.startsWith("-")) {
    return wrong("The endpoint has no valid user name and host. Write it as ssh://USER@HOST.");
  }
  // The path may end up in a remote shell's command.
  if (path && !/^[\w./-]+$/.test(path)) {
    return wrong("The socket path of an ssh:// endpoint may hold only letters, digits, '_', '.', '-' and '/'.");
  }
  return { ok: true, kind: "ssh", host, port, user: user || undefined, path };
}
