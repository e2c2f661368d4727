import type { Client, Differences, Release } from "@baton/api/client";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { shortImage } from "../progress/describe.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printJson } from "../terminal/output.ts";
import { oneLine, shorten } from "../terminal/text.ts";
import { ago } from "../terminal/time.ts";
import { parseName, parseRelease, withExamples } from "./usage.ts";

const MAX_CELL_LENGTH = 100;
const MAX_IMAGES_LENGTH = 60;

const isAboutImage = (detail: string): boolean => detail.startsWith("image: ");

/** The images that a release brought to a service which did not run them. */
function newImages({ services, differences }: Pick<Release, "services"> & Partial<Release>): string {
  const changes = differences?.services.filter(
    ({ change, details }) => change === "added" || details.some(isAboutImage),
  );
  const changed = services.filter(({ name }) => changes?.some((one) => one.name === name));
  return [...new Set(changed.map(({ image }) => shortImage(image)))].join(", ");
}

/** An earlier API sends no differences with a release. */
function summarizeChanges({ stack, differences }: Partial<Release> & { stack: string }): string {
  const changes = (differences?.services ?? []).map(({ name, change, details }) => {
    const what = details.find(isAboutImage) ?? details[0];
    return `${name.slice(stack.length + 1)} ${change === "changed" ? `(${what})` : change}`;
  });
  return changes.join(", ");
}

function describeBasis({ release, from, recorded, services }: Differences): string {
  if (recorded) return `Release ${release} ${services.length > 0 ? "set out to change:" : "changed nothing that ran."}`;
  const unrecorded = `Release ${release} has no record of what it changed`;
  if (from === undefined) return services.length > 0 ? `Release ${release} has:` : `${unrecorded}.`;
  return `${unrecorded}. Its settings ${services.length > 0 ? `differ from those of release ${from} in:` : `are those of release ${from}.`}`;
}

async function showRelease(client: Client, stack: string, number: number, { format }: FormatOptions): Promise<void> {
  const differences = await client.differences(stack, number);
  if (format === "json") return printJson(differences);
  print(describeBasis(differences), "bold");
  for (const { name, change, details } of differences.services) {
    print(`  ${name} ${change}`);
    for (const detail of details) print(`      ${oneLine(detail)}`);
  }
}

export function addReleasesCommand(program: Command): void {
  const command = program
    .command("releases")
    .description("list a stack's releases, the newest first, or show what one changed")
    .argument("<stack>", "the stack's name", parseName)
    .argument("[release]", "a release's number", parseRelease);
  addFormatOption(command).action(async (stack: string, only: number | undefined, options: FormatOptions) => {
    if (only !== undefined) return showRelease(connect(), stack, only, options);
    printList(await connect().releases(stack), options, {
      empty: `${stack} has no releases.`,
      columns: {
        RELEASE: ({ number }) => number,
        STATE: ({ state }) => state,
        CAUSE: ({ cause, summary }) => summary || cause,
        CREATED: ({ createdAt }) => ago(createdAt),
        BY: ({ token = "" }) => token,
        "NEW IMAGES": (release) => shorten(newImages(release), MAX_IMAGES_LENGTH),
        REASON: ({ reason = "" }) => shorten(oneLine(reason), MAX_CELL_LENGTH),
        CHANGES: (release) => shorten(oneLine(summarizeChanges(release)), MAX_CELL_LENGTH),
      },
    });
  });
  withExamples(command, "releases shop", "releases shop 7");
}
