/** The address that routed ports were published on, to tell them apart from the template's own host ports. */
export const publishedOnLabel = "baton.published-on";
/** On a container that has secrets or configs, and on their volume. Its value is the container's name. */
export const filesLabel = "baton.files";
/** On a temporary container, such as the one that fills that volume. Abandoned ones are removed by this label. */
export const temporaryLabel = "baton.files-carrier";

/** These labels decide what Baton removes, so a Compose file may not set them. */
export const withoutReserved = (labels: Record<string, string>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(labels).filter(([key]) => ![publishedOnLabel, filesLabel, temporaryLabel].includes(key)),
  );
