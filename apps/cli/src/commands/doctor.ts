import type { Finding } from "@baton/core";
import type { Command } from "commander";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJson } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";
import { withExamples } from "./usage.ts";

const styles = { ok: undefined, warning: "yellow", problem: "red" } as const;
const COLUMN = 10;

/** A problem makes the command exit 1. */
export function printFindings(findings: Finding[], format: FormatOptions["format"] = "text"): void {
  if (findings.some(({ level }) => level === "problem")) process.exitCode = 1;
  if (format === "json") return printJson(findings);
  for (const { level, subject, message, fix } of findings) {
    print(level.padEnd(COLUMN) + subject.padEnd(COLUMN) + oneLine(message), styles[level]);
    if (fix) print(`${" ".repeat(2 * COLUMN)}Fix: ${oneLine(fix)}`);
  }
}

export function addDoctorCommand(program: Command): void {
  const command = program
    .command("doctor")
    .description("check Docker, Redis, ports, clocks and versions, and say how to fix each");
  addFormatOption(command).action(async ({ format }: FormatOptions) => {
    printFindings(await (await import("../doctor/diagnose.ts")).diagnose(process.env), format);
  });
  withExamples(command, "doctor");
}
