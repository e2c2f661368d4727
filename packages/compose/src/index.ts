export { type Build, buildsOf, isAlwaysBuilt, type Recipe } from "./convert/builds.ts";
export { toStackSpec } from "./convert/to-stack-spec.ts";
export { limits as readingLimits } from "./limits.ts";
export { type LoadOptions, loadProject, type Project } from "./load/load-project.ts";
export { modelAsYaml, shownModel } from "./print.ts";
export { ComposeError } from "./problems.ts";
