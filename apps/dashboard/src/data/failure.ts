import { ApiError, NoAnswerError } from "@baton/api/client";

export interface Failure {
  /** An `outage` affects every request, so it is shown once, at the top of the page. */
  kind: "outage" | "unauthorized" | "other";
  title: string;
  detail: string;
}

export function toFailure(error: unknown): Failure {
  if (error instanceof NoAnswerError || (error instanceof ApiError && error.problem.code === "not-baton")) {
    return { kind: "outage", title: "Baton's API does not answer.", detail: "Check that baton serve is running." };
  }
  if (!(error instanceof ApiError))
    return {
      kind: "other",
      title: "Something went wrong.",
      detail: "The page could not read the answer of Baton's API. Reload it.",
    };
  const { code, title, detail } = error.problem;
  if (code === "not-ready") return { kind: "outage", title: "Redis is away.", detail };
  return { kind: code === "unauthorized" ? code : "other", title: `${title}.`, detail };
}
