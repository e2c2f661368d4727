import { type Content, type File, limits, ShortName } from "@baton/core";
import type { Project } from "../load/load-project.ts";
import { fileTarget } from "../load/merge.ts";
import { MiB } from "../limits.ts";
import { quote, type Report } from "../problems.ts";
import { own, sortedBy } from "../records.ts";
import type { Definition } from "../schema/file.ts";
import { readBytes } from "../text/read-file.ts";
import type { ServiceContext } from "./context.ts";

type Kind = "secrets" | "configs";

export const fileContent = (path: string, report: Report): Content => ({
  data: readBytes(path, report, limits.contentBytes).toString("base64"),
});

/** The bytes of a secret or config that the model declares, or for an external one its name in `baton secret`. */
function declaredContent(project: Project, kind: Kind, key: string): Content {
  const {
    name = key,
    external,
    file,
    environment,
    content = "",
  }: Definition<"configs"> = own(project.model[kind], key) ?? {};
  const report = project.report.at(kind, key);
  if (external) {
    for (const { message } of ShortName.safeParse(name).error?.issues ?? []) report.at("name").error(message);
    if (file ?? environment) report.warn("it is external, so its file or variable is not read");
    return { secret: name };
  }
  if (file !== undefined) return fileContent(file, report.at("file"));
  const text = environment === undefined ? content : project.fileContextOf(kind, key).lookup(environment);
  if (text === undefined) report.at("environment").error(`the variable ${environment} is not set`);
  const bytes = Buffer.from(text ?? "");
  if (bytes.length > limits.contentBytes) report.error(`larger than the limit of ${limits.contentBytes / MiB} MiB`);
  return { data: bytes.toString("base64") };
}

function ownerId(id: string | undefined, report: Report): number {
  if (id && !/^\d{1,10}$/.test(id)) report.error(`expected a numeric id, not ${quote(id)}`);
  return Number(id ?? 0);
}

function checkedMode(mode: number, report: Report): number {
  // A sticky bit on a file is almost surely a mistake: YAML read a mode such as 644 as decimal.
  if (mode > 0o777 && /^[0-7]{3}$/.test(String(mode))) report.error(`a mode is octal; write 0${mode}`);
  else if (mode > 0o7777) report.error("expected an octal mode such as 0440");
  else if (mode === 400 || mode === 440 || mode === 444 || mode === 500)
    report.warn(`${mode} is read as a decimal number, the mode 0${mode.toString(8)}; you may mean 0${mode}`);
  return mode;
}

export function filesOf({ project, service, report }: ServiceContext): File[] {
  const files = new Map<string, File>();
  for (const kind of ["secrets", "configs"] as const)
    for (const [i, use] of (service[kind] ?? []).entries()) {
      const here = report.at(kind, i);
      const target = fileTarget(kind, use);
      if (files.has(target)) here.error(`a secret is already written to ${quote(target)}`);
      const content = declaredContent(project, kind, use.source);
      project.budget.spendOnCopy(content, here);
      files.set(target, {
        target,
        content,
        uid: ownerId(use.uid, here.at("uid")),
        gid: ownerId(use.gid, here.at("gid")),
        mode: checkedMode(use.mode ?? 0o444, here.at("mode")),
      });
    }
  return sortedBy([...files.values()], ({ target }) => target);
}
