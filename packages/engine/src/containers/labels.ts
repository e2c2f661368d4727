/** The address that routed ports were published on, which tells them from the template's own host ports. */
export const publishedOnLabel = "baton.published-on";
/** On a container that has secrets or configs, and on their volume. Its value is the container's name. */
export const filesLabel = "baton.files";
/** On the container through which that volume is filled, with the same value. */
export const carrierLabel = "baton.files-carrier";

/** A file's own labels cannot pose as these, which decide what is cleared away. */
export const withoutReserved = (labels: Record<string, string>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(labels).filter(([key]) => ![publishedOnLabel, filesLabel, carrierLabel].includes(key)),
  );
