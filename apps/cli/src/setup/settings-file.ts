// systemd's EnvironmentFile. Node's `parseEnv` would cut a value at a `#`, which systemd keeps.

export type Settings = Record<string, string | undefined>;

const ASSIGNMENT = /^\s*([A-Za-z_]\w*)\s*=\s*(.*?)\s*$/;

function unquote(value: string): string {
  if (/^'.*'$/.test(value)) return value.slice(1, -1);
  if (/^".*"$/.test(value)) return value.slice(1, -1).replaceAll(/\\(["\\`$])/g, "$1");
  return value.replaceAll(/\\(.)/g, "$1");
}

export function parseSettings(text: string): Settings {
  const assignments = text.split("\n").map((line) => ASSIGNMENT.exec(line));
  return Object.fromEntries(assignments.flatMap((match) => (match ? [[match[1], unquote(match[2]!)]] : [])));
}

/** The file with these values set. Its other lines stay as they are. */
export function withSettings(text: string, settings: Settings): string {
  const added = Object.entries(settings).flatMap(([name, value]) =>
    value === undefined ? [] : [`${name}="${value.replaceAll(/["\\`$]/g, "\\$&")}"`],
  );
  const kept = text.split("\n").filter((line) => settings[ASSIGNMENT.exec(line)?.[1] ?? ""] === undefined);
  return `${[kept.join("\n").trimEnd(), ...added].filter(Boolean).join("\n")}\n`;
}
