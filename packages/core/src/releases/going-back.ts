// What a rollback or an abort does, or cannot undo, that a user would not expect of "going back".
import { contentsOf } from "../contents.ts";
import { isSame } from "../digest.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Template } from "../model/template.ts";
import { isWritableData } from "../placement/data.ts";
import type { Effect } from "./effects.ts";
import { dataVersionOf } from "./roll-back.ts";

const withoutRestarts = (template: Template): Template => ({ ...template, restartCount: undefined });

function dataWarnings({ before, after: { name, target }, backTo, slots }: Effect): string[] {
  const written = before && dataVersionOf(before);
  const { template } = target.spec;
  if (!written || slots === 0 || isSame(withoutRestarts(written.template), withoutRestarts(template))) return [];
  const sources = template.mounts.filter(isWritableData).flatMap((mount) => ("source" in mount && mount.source) || []);
  const data = sources.length > 0 ? `data in ${sources.join(", ")}` : "data";
  return [
    `${name} goes back to its version of release ${backTo}, but its ${data} does not. The version of release ${written.release} has run on that data, and may have left it in a form that this one cannot use.`,
  ];
}

/** The secrets and configs that both versions have, with other contents. */
function revertedSecrets(old: ServiceSpec, now: ServiceSpec): string[] {
  const files = now.template.files.filter(({ target, content }) =>
    old.template.files.some((file) => file.target === target && !isSame(file.content, content)),
  );
  const [had, has] = [old, now].map(({ template, ingress }) =>
    contentsOf({ template: { ...template, files: [] }, ingress }),
  );
  const ofRoutes = had!.length > 0 && has!.some((content) => !had!.some((one) => isSame(one, content)));
  return [...files.map(({ target }) => target), ...(ofRoutes ? ["its routes' certificates or passwords"] : [])];
}

function secretWarnings({ from, after: { name, target }, backTo, isOneShot, starts }: Effect): string[] {
  const reverted = new Set(from.flatMap(({ spec }) => revertedSecrets(spec, target.spec)));
  if (reverted.size === 0 || (isOneShot && starts === 0 && !target.spec.schedule)) return [];
  return [`${name} gets back the value that release ${backTo} had for ${[...reverted].join(", ")}.`];
}

function jobWarnings({ before, after: { name, target }, backTo, isOneShot, starts, finishing }: Effect): string[] {
  if (!isOneShot || target.spec.schedule) return [];
  if (starts > 0) return [`${name} runs again, in its version of release ${backTo}, on the data as it is now.`];
  if (!before || before.target.revision === target.revision) return [];
  const { release, revision } = before.target;
  if (finishing.length > 0) return [`${name} of release ${release} is left to finish, and what it does is not undone.`];
  const hasRun = Object.values(before.slots).some(({ completed }) => completed?.includes(revision));
  return hasRun ? [`${name} has run for release ${release}, and what it did is not undone.`] : [];
}

export const goingBackWarnings = (effects: Effect[]): string[] =>
  effects
    .filter(({ backTo }) => backTo !== undefined)
    .flatMap((effect) => [...dataWarnings(effect), ...secretWarnings(effect), ...jobWarnings(effect)]);
