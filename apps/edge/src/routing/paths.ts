const UNUSUAL = /[%\\;#]|\/[./]/;
const UNRESERVED = /[\w.~-]/;
const ESCAPE = /%[\da-f]{2}/gi;

const decoded = (escape: string): string => String.fromCharCode(Number.parseInt(escape.slice(1), 16));

function withoutDotSegments(path: string): string {
  const segments = path.split("/").slice(1);
  const kept: string[] = [];
  for (const [index, segment] of segments.entries()) {
    if (segment === "..") kept.pop();
    if (segment !== "." && segment !== "..") kept.push(segment);
    else if (index === segments.length - 1) kept.push("");
  }
  return `/${kept.join("/")}`;
}

/** Whether every server reads it the same way. */
export const isPlain = (path: string): boolean => !UNUSUAL.test(path);

/** Normalizes a path as in RFC 3986, section 6.2.2. */
export const normalPath = (path: string): string =>
  withoutDotSegments(
    path.replace(ESCAPE, (escape) => (UNRESERVED.test(decoded(escape)) ? decoded(escape) : escape.toUpperCase())),
  );

export const unescaped = (text: string): string => text.replace(ESCAPE, decoded);

/** Without its port or a final dot. */
export function hostName(host: string): string {
  const colon = host.lastIndexOf(":");
  const name = colon < 0 || host.endsWith("]") ? host : host.slice(0, colon);
  return (name.endsWith(".") ? name.slice(0, -1) : name).toLowerCase();
}

/** The wildcard that covers a host: `*.example.com` for `shop.example.com`. */
export const wildcardOf = (name: string): string => (name.includes(".") ? `*${name.slice(name.indexOf("."))}` : "*.");
