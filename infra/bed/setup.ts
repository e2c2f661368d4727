import { afterAll } from "vitest";
import { cleanUp, logFolder } from "./scope.ts";

logFolder();
afterAll(cleanUp);
