import type { ComponentChildren, JSX } from "preact";

interface PanelProps {
  title: string;
  /** Makes the title a link. */
  href?: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export const Panel = ({ title, href, tools, children }: PanelProps): JSX.Element => (
  <section class="panel" aria-label={title}>
    <header class="row">
      <h2 class="grow">{href ? <a href={href}>{title}</a> : title}</h2>
      {tools}
    </header>
    {children}
  </section>
);

interface ChoiceProps<Value> {
  label: string;
  options: [Value, string][];
  value: Value;
  onChoose: (value: Value) => void;
}

export const Choice = <Value,>({ label, options, value, onChoose }: ChoiceProps<Value>): JSX.Element => (
  <div class="choice" role="group" aria-label={label}>
    {options.map(([option, text]) => (
      <button key={text} aria-pressed={option === value} onClick={() => onChoose(option)}>
        {text}
      </button>
    ))}
  </div>
);
