import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";

/** Shows `text` in the `Toast` component. */
export const showToast = (text: string): boolean => dispatchEvent(new CustomEvent("toast", { detail: text }));

export function Toast(): VNode {
  const [latest, setLatest] = useState<CustomEvent<string>>();
  useLayoutEffect(() => addEventListener("toast", (event) => setLatest(event as CustomEvent<string>)), []);
  useEffect(() => {
    const timer = setTimeout(() => setLatest(undefined), 6000);
    return () => clearTimeout(timer);
  }, [latest]);
  return (
    <div class="toast" role="status">
      {latest?.detail}
    </div>
  );
}
