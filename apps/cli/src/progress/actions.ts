// `scale`, `promote`, `abort` and `rollback`: showing what they do, and doing only what was shown.
import { type Action, ApiError, type Client, type Expectation, type Preview } from "@baton/api/client";
import { type Command, InvalidArgumentError } from "commander";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJson, warn } from "../terminal/output.ts";
import { runChanges } from "./follow.ts";
import { printPlan } from "./plan.ts";
import { addWaitOptions, type WaitOptions } from "./waiting.ts";

export interface ActionOptions extends WaitOptions, FormatOptions {
  dryRun?: boolean;
  expect?: Expectation;
}

type Guarded = Exclude<Action, { kind: "scale" }>;

function parseExpectation(text: string): Expectation {
  if (!/^[1-9]\d{0,8}(,[^,=\s]+=[1-9]\d?)*$/.test(text))
    throw new InvalidArgumentError("Give a release, and optionally each canary's step, such as 5 or 5,web=1.");
  const [release, ...pairs] = text.split(",");
  const steps = pairs.map((pair) => pair.split("=")).map(([short, step]) => [short!, Number(step)] as const);
  return { release: Number(release), steps: steps.length > 0 ? Object.fromEntries(steps) : undefined };
}

const formatExpectation = ({ release, steps = {} }: Expectation): string =>
  [release, ...Object.entries(steps).map(([short, step]) => `${short}=${step}`)].join(",");

export function addDryRunOptions(command: Command): Command {
  addWaitOptions(command).option("--dry-run", "show what it would do to what runs now, and change nothing");
  return addFormatOption(command).hook("preAction", () => {
    const { format, dryRun } = command.opts<ActionOptions>();
    if (format === "json" && !dryRun) throw new CliError("--format json prints a preview. Add --dry-run.", 2);
  });
}

export const addActionOptions = (command: Command): Command =>
  addDryRunOptions(command).option(
    "--expect <release[,service=step]...>",
    "refuse unless this is the newest release, and its canaries are at these steps",
    parseExpectation,
  );

function printPreview(stack: string, { kind }: Action, preview: Preview, verb: "would" | "will"): void {
  const { release } = preview.expected;
  const subject = {
    scale: `Scaling in ${stack}`,
    promote: `Promoting release ${release} of ${stack}`,
    abort: `Aborting release ${release} of ${stack}`,
    rollback: `Rolling ${stack} back from release ${release}${preview.restores ? ` to ${preview.restores}` : ""}`,
  }[kind];
  const nothing = `${subject} ${verb} ${preview.unchanged ? "change nothing" : "start and stop no task"}.`;
  const changing = preview.unchanged ? `${nothing} What is under way will:` : `${subject} ${verb}:`;
  const stages = new Set(preview.plan.flatMap(({ action, stage }) => (action === "keep" ? [] : stage)));
  if (stages.size > 1) print(changing, "bold");
  printPlan(preview.plan, { changing, nothing });
}

export async function showPreview(
  client: Client,
  stack: string,
  action: Action,
  { format }: FormatOptions,
): Promise<void> {
  const preview = await retryBriefly(() => client.preview(stack, action));
  if (format === "json") return printJson(preview);
  printPreview(stack, action, preview, "would");
  for (const warning of preview.warnings) warn(warning);
  if (action.kind === "scale" || preview.unchanged) return;
  const to = preview.restores ? `--to ${preview.restores} ` : "";
  print(`To do this unless ${stack} moves on first, pass: ${to}--expect ${formatExpectation(preview.expected)}`);
}

/** A canary that moves on by itself must not get the user's abort or rollback refused. */
const expectationOf = ({ kind }: Guarded, { expected }: Preview): Expectation =>
  kind === "promote" ? expected : { release: expected.release };

/** Prints what the action will do, and sends it with what that was worked out on. */
export async function runAction(client: Client, stack: string, given: Guarded, options: ActionOptions): Promise<void> {
  let action = { ...given, expected: options.expect };
  if (options.dryRun) return showPreview(client, stack, action, options);
  // An earlier API has no previews, and a refusal may not hold once the changes that wait are decided. The worker judges.
  const preview = await retryBriefly(() => client.preview(stack, action)).catch((error: unknown) => {
    if (!(error instanceof ApiError)) throw error;
  });
  if (preview) {
    if (!preview.unchanged) printPreview(stack, action, preview, "will");
    const expected = options.expect ?? expectationOf(given, preview);
    action = { ...action, expected, ...(preview.restores && { to: preview.restores }) };
  }
  await runChanges(client, options, (submitting) => client.act(stack, action, submitting));
}
