import { type JSX, render } from "preact";
import { useMemo, useState } from "preact/hooks";
import { baseUrl, connect, SessionContext, storedToken } from "./data/session.ts";
import { SignIn } from "./pages/sign-in.tsx";
import { Shell } from "./shell.tsx";

function App(): JSX.Element {
  const [token, setToken] = useState(storedToken.read);
  const [farewell, setFarewell] = useState<string>();
  const change = (next: string | undefined, reason?: string): void => {
    storedToken.write(next);
    setToken(next);
    setFarewell(reason);
  };
  const session = useMemo(
    () => token && { client: connect(token), signOut: (reason?: string): void => change(undefined, reason) },
    [token],
  );
  if (!session) return <SignIn reason={farewell} onToken={change} />;
  return (
    <SessionContext.Provider value={session}>
      <Shell />
    </SessionContext.Provider>
  );
}

// The page's own addresses are relative, so one that was opened as /baton must become /baton/.
history.replaceState(null, "", `${baseUrl.pathname}${location.hash}`);
render(<App />, document.querySelector("#app")!);
