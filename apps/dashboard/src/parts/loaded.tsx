import type { ComponentChildren, JSX } from "preact";
import type { Loadable } from "../data/use-poll.ts";

export const Empty = ({ children }: { children: ComponentChildren }): JSX.Element => <p class="empty">{children}</p>;

interface Props<Value> {
  loadable: Loadable<Value>;
  children: (value: Value) => ComponentChildren;
}

export function Loaded<Value>({ loadable: { value, failure }, children }: Props<Value>): JSX.Element {
  if (value !== undefined) return <>{children(value)}</>;
  if (!failure) return <Empty>Loading…</Empty>;
  if (failure.kind === "outage") return <Empty>Not available for now.</Empty>;
  return (
    <p class="notice bad" role="alert">
      <strong>{failure.title}</strong> {failure.detail}
    </p>
  );
}
