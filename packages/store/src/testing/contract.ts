import { documentCases, lossCases } from "./document-cases.ts";
import { edgeCases, presenceCases } from "./presence-cases.ts";
import { dueTimeCases } from "./due-time-cases.ts";
import { casesOn, type WithSubject } from "./subject.ts";

/** What the store must do, on a real Redis and on the simulation's. The slow cases come first. */
export function storeContract(withSubject: WithSubject) {
  for (const cases of [edgeCases, presenceCases, dueTimeCases, documentCases, lossCases]) cases(casesOn(withSubject));
}
