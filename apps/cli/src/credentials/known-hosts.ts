import { createHmac } from "node:crypto";

/** The lines of a `known_hosts` file that are about one host. Certificate authorities are left out. */
export function knownHostLines(text: string, host: string, port: number): string[] {
  const name = (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => {
      const [hosts = "", , key] = line.replace(/^@revoked\s+/, "").split(/\s+/);
      return key !== undefined && !/^[#@]/.test(hosts) && (hosts.startsWith("|1|") ? isHashOf : matches)(hosts, name);
    });
}

function isHashOf(hashed: string, name: string): boolean {
  const [, , salt = "", hash] = hashed.split("|");
  return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
}

function matches(patterns: string, name: string): boolean {
  const hits = patterns.split(",").filter((pattern) => {
    const literal = pattern.replace(/^!/, "").replace(/[\\^$.+()[\]{}|]/g, "\\$&");
    return new RegExp(`^${literal.replaceAll("?", ".").replace(/\*+/g, ".*")}$`, "i").test(name);
  });
  return hits.length > 0 && !hits.some((pattern) => pattern.startsWith("!"));
}
