import { delimiter, dirname, join, resolve } from "node:path";
import type { Lookup } from "../text/interpolate.ts";
import { isFile, type Reader } from "./reader.ts";

const defaultNames = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const overrideNames = [
  "compose.override.yml",
  "compose.override.yaml",
  "docker-compose.override.yml",
  "docker-compose.override.yaml",
];

/** The files to read when none is named: those of COMPOSE_FILE, or the default ones in `cwd` or the nearest folder above. */
export function findFiles(cwd: string, lookup: Lookup, reader: Reader): string[] {
  const listed = lookup("COMPOSE_FILE");
  if (listed) return listed.split(lookup("COMPOSE_PATH_SEPARATOR") || delimiter).map((path) => resolve(cwd, path));

  for (let folder = cwd; ; folder = dirname(folder)) {
    const present = (names: string[]): string[] => names.map((name) => join(folder, name)).filter(isFile);
    const [main, passedOver] = present(defaultNames);
    if (main) {
      const [override] = present(overrideNames);
      const warn = (message: string): void => reader.report.warn(`${message}; name the files with -c to choose`);
      if (folder !== cwd) warn(`this folder has no Compose file, so ${main} is read`);
      if (passedOver) warn(`${reader.shown(main)} is read, and ${reader.shown(passedOver)} is not`);
      if (override) warn(`${reader.shown(override)} is merged over ${reader.shown(main)}`);
      return override ? [main, override] : [main];
    }
    if (folder === dirname(folder))
      return reader.report.fail(
        `found no compose.yaml or docker-compose.yml in ${cwd} or above it; name a file with -c`,
      );
  }
}
