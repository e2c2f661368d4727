import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

interface Props {
  title: string;
  badge?: ComponentChildren;
  facts?: ComponentChildren;
  children?: ComponentChildren;
}

/** Takes the focus when its page opens, so that a keyboard or a screen reader goes on from there. */
export function Heading({ title, badge, facts, children }: Props): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · Baton`;
    heading.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [title]);
  return (
    <header class="heading">
      <div class="grow">
        <div class="row">
          <h1 ref={heading} tabIndex={-1}>
            {title}
          </h1>
          {badge}
        </div>
        {facts && <p class="facts">{facts}</p>}
      </div>
      <div class="row">{children}</div>
    </header>
  );
}
