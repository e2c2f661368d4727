import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { connect } from "../data/session.ts";
import { toFailure } from "../data/failure.ts";

interface Props {
  /** Why the last session ended. */
  reason: string | undefined;
  onToken: (token: string) => void;
}

export function SignIn({ reason, onToken }: Props): JSX.Element {
  const [problem, setProblem] = useState(reason);
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    document.title = "Sign in · Baton";
    input.current?.focus();
  }, []);

  const check = async (token: string): Promise<void> => {
    if (!/^[!-~]+$/.test(token)) return setProblem("A token has no spaces, and no characters beyond ASCII.");
    try {
      await connect(token).whoami();
      onToken(token);
    } catch (error) {
      const { kind, title, detail } = toFailure(error);
      setProblem(kind === "outage" ? `${title} ${detail}` : detail);
    }
  };
  return (
    <main class="sign-in">
      <form
        class="panel column"
        onSubmit={(event) => {
          event.preventDefault();
          void check(input.current!.value.trim());
        }}
      >
        <h1 class="brand">
          <img src="assets/icon.svg" alt="" /> Baton
        </h1>
        <label class="column">
          Token
          <input ref={input} type="password" autocomplete="current-password" required />
        </label>
        {problem && (
          <p class="notice bad" role="alert">
            {problem}
          </p>
        )}
        <button class="primary">Sign in</button>
        <p class="muted">
          The first token is in the file <code>token</code> in Baton's data folder. Make others with{" "}
          <code>baton token create</code>.
        </p>
      </form>
    </main>
  );
}
