import type { Action as Request, Service } from "@baton/api/client";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { shortName } from "../format.ts";
import { Action } from "./action.tsx";

function Count({ wanted }: { wanted: number }): JSX.Element {
  const [text, setText] = useState(`${wanted}`);
  return (
    <>
      <label class="column">
        Replicas
        <input
          name="replicas"
          type="number"
          min={0}
          required
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
      </label>
      {text !== "" && Number(text) === 0 && (
        <p class="notice warn" role="alert">
          With no replica, the service stops answering.
        </p>
      )}
    </>
  );
}

export function Scale({ service }: { service: Service }): JSX.Element | null {
  if (service.mode !== "replicated" || service.autoscale) return null;
  const requestOf = (form: FormData): Request => ({
    kind: "scale",
    replicas: { [shortName(service)]: Number(form.get("replicas")) },
  });
  return (
    <Action
      label="Scale"
      question={`Scale ${service.name}`}
      verb="Scale"
      preview={(client, form) => client.preview(service.stack, requestOf(form))}
      submit={(client, options, form) => client.act(service.stack, requestOf(form), options)}
    >
      <Count wanted={service.replicas.wanted} />
    </Action>
  );
}
