import type { ComponentChildren, JSX } from "preact";
import type { Reading } from "../data/use-poll.ts";

export const Empty = ({ children }: { children: ComponentChildren }): JSX.Element => <p class="empty">{children}</p>;

interface Props<Value> {
  reading: Reading<Value>;
  children: (value: Value) => ComponentChildren;
}

export function Loaded<Value>({ reading: { value, trouble }, children }: Props<Value>): JSX.Element {
  if (value !== undefined) return <>{children(value)}</>;
  if (!trouble) return <Empty>Loading…</Empty>;
  if (trouble.kind === "outage") return <Empty>Not available for now.</Empty>;
  return (
    <p class="notice bad" role="alert">
      <strong>{trouble.title}</strong> {trouble.detail}
    </p>
  );
}
