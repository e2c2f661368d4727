import { useEffect, useState } from "preact/hooks";

/** The result of `read`, refreshed whenever `source` fires `event`. */
export function useEventValue<Value>(source: EventTarget, event: string, read: () => Value): Value {
  const [value, setValue] = useState(read);
  useEffect(() => {
    const onChange = (): void => setValue(read());
    source.addEventListener(event, onChange);
    return () => source.removeEventListener(event, onChange);
  }, [source, event]);
  return value;
}
