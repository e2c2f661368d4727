import type { Report } from "./problems.ts";

export const MiB = 1024 * 1024;

export const limits = {
  fileBytes: MiB,
  files: 1000,
  /** Of mappings and lists, of `${…}`, of `extends` and of `include`. */
  nesting: 64,
  /** In one file: keys, values and punctuation. */
  tokens: 200_000,
  services: 2000,
  values: 200_000,
  textBytes: 32 * MiB,
  ingressPorts: 1000,
} as const;

/** Limits how far a project may expand, since aliases and variables can make a short file huge. */
export class Budget {
  #values = 0;
  #textBytes = 0;
  #files = 0;

  spend(values: number, textBytes: number, report: Report): void {
    this.#values += values;
    this.#textBytes += textBytes;
    const excess =
      this.#values > limits.values
        ? `${limits.values} values`
        : this.#textBytes > limits.textBytes && `${limits.textBytes / MiB} MiB of text`;
    if (excess) report.fail(`aliases, variables, extends and port ranges expand to more than the limit of ${excess}`);
  }

  spendOnCopy(value: unknown, report: Report): void {
    this.spend(1, typeof value === "string" ? value.length : 0, report);
    if (typeof value === "object" && value !== null)
      for (const item of Object.values(value)) this.spendOnCopy(item, report);
  }

  spendOnFile(report: Report): void {
    if (++this.#files > limits.files)
      report.fail(`more than the limit of ${limits.files} files, includes and YAML documents would be read`);
  }
}
