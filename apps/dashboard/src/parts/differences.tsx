import type { Differences, PlanEntry, Preview } from "@baton/api/client";
import type { JSX } from "preact";

const Entry = ({
  name,
  word,
  tone,
  details,
}: {
  name: string;
  word: string;
  tone: string;
  details: string[];
}): JSX.Element => (
  <div class={`difference ${tone}`}>
    <strong>{name}</strong> {word}
    {details.map((detail) => (
      <code key={detail}>{detail.replace(" -> ", " → ")}</code>
    ))}
  </div>
);

function describeBasis({ from, recorded, services }: Differences): string {
  if (recorded) return services.length > 0 ? "What it set out to change:" : "It changed nothing that ran.";
  if (from === undefined) return services.length > 0 ? "The first release." : "What it changed was not recorded.";
  const relation = services.length > 0 ? "compared with" : "the same as";
  return `What it changed was not recorded. Its settings are ${relation} those of release ${from}.`;
}

export const DifferenceList = ({ differences }: { differences: Differences }): JSX.Element => (
  <div class="differences">
    <p class="muted">{describeBasis(differences)}</p>
    {differences.services.map(({ name, change, details }) => (
      <Entry key={name} name={name} word={change} tone={change} details={details} />
    ))}
  </div>
);

const actionWords: Record<PlanEntry["action"], string> = {
  create: "is added",
  update: "changes",
  scale: "scales",
  run: "runs",
  keep: "stays as it is",
  remove: "is removed",
};
const actionTones: Partial<Record<PlanEntry["action"], string>> = { create: "added", remove: "removed", keep: "kept" };

export function Plan({ preview: { unchanged, warnings, plan } }: { preview: Preview }): JSX.Element {
  const changing = plan.filter(({ action }) => action !== "keep");
  const entries = [...changing, ...plan.filter(({ action }) => action === "keep")];
  return (
    <>
      {warnings.map((warning) => (
        <p key={warning} class="notice warn">
          {warning}
        </p>
      ))}
      {unchanged && <p>This has nothing to change.{changing.length > 0 && " The following is under way already."}</p>}
      <div class="differences">
        {entries.map(({ service, action, details }) => (
          <Entry
            key={service}
            name={service}
            word={actionWords[action]}
            tone={actionTones[action] ?? ""}
            details={details}
          />
        ))}
      </div>
    </>
  );
}
