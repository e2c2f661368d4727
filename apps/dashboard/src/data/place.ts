import { useEffect, useState } from "preact/hooks";

export type Place = { page: "overview" } | { page: "stacks" | "services"; name: string };

export const linkTo = (page: "stacks" | "services", name: string): string => `#/${page}/${name}`;

/** Names have only letters, digits and `_.-`, so none needs escaping. */
function placeOf(hash: string): Place {
  const [, page, name] = /^#\/(stacks|services)\/(\w[\w.-]*)$/.exec(hash) ?? [];
  return name ? { page: page as "stacks" | "services", name } : { page: "overview" };
}

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const onChange = (): void => setHash(location.hash);
    addEventListener("hashchange", onChange);
    return () => removeEventListener("hashchange", onChange);
  }, []);
  return placeOf(hash);
}
