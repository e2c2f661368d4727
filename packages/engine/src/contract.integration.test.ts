import { atEnd, localEngine, uniqueName } from "@baton/infra/bed";
import { openEngine } from "./index.ts";
import { engineContract } from "./testing/contract.ts";
import { shellImage, staying } from "./testing/shell-image.ts";

engineContract(async () => {
  const local = await localEngine();
  const engine = openEngine(local.endpoint);
  atEnd(() => engine.close());
  return {
    engine,
    image: await shellImage(local),
    uniqueName,
    staying,
    exiting: (code) => ["sh", "-c", `exit ${code}`],
    check: (output, code) => ["CMD-SHELL", `echo ${output}; exit ${code}`],
    hangingCheck: ["CMD", "sleep", "600"],
  };
});
