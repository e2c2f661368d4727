import type { Edit } from "./bundle.ts";
export const mutants: { name: string; breaks: string; edits: Edit[] }[] = [];
