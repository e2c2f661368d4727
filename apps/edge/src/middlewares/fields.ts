import { type Fields, withoutFields } from "../http/message.ts";

/** Fields hold latin1 strings, so other text is sent as UTF-8. */
export const asFieldValue = (text: string): string => Buffer.from(text).toString("latin1");

/** CGI-style servers treat underscores as hyphens, so a client could forge X-User as X_User. */
export const looseName = (name: string): string => name.toLowerCase().replaceAll("_", "-");

export const onlyFields = (fields: Fields, isKept: (lowerName: string) => boolean): Fields =>
  withoutFields(fields, (name) => !isKept(name));

/** The items of a header that is a list, in lower case, however many fields it is spread over. */
export const listedIn = (fields: Fields, lowerName: string): string[] =>
  onlyFields(fields, (name) => name === lowerName)
    .filter((_, index) => index % 2 === 1)
    .flatMap((list) => list.split(","))
    .map((item) => item.trim().toLowerCase());

export function withVary(fields: Fields, header: string): Fields {
  const isListed = listedIn(fields, "vary").some((item) => item === "*" || item === header.toLowerCase());
  return isListed ? fields : [...fields, "Vary", header];
}
